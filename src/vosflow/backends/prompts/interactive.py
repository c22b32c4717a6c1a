"""Interactive segmentation on top of a promptable network: crops, hypotheses and refinement."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vosflow.backends.prompts.click_ops import (
    Region,
    draw_disk,
    find_anchor,
    find_fragments,
    get_bounding_box,
    is_enclosed,
    normalize_clicks,
    remove_specks,
    select_components,
)
from vosflow.data.prompts import Prompt
from vosflow.data.prompts_file import SparsePrompt
from vosflow.structures import box_ops, rle
from vosflow.structures.mask_ops import contains_point
from vosflow.structures.types import Array, Box, Image, Mask, Shape

CACHED_CROP_COUNT = 8
CACHED_PREDICTION_COUNT = 16


@dataclass(frozen=True)
class InteractionParameters:
    # A crop's input size. The encoder then costs a sixteenth of a whole frame's 1024 × 1024.
    crop_input_size: int = 256
    # A crop's side is at least this many times the object's longer side, and `min_crop_size` pixels.
    crop_context: float = 2.5
    min_crop_size: int = 32
    # A crop is used if it enlarges the object at least this many times more than the whole frame.
    min_crop_gain: float = 1.5
    # The assumed size of an object that the user zoomed in on, as a fraction of the view's size.
    zoomed_object_fraction: float = 0.2
    # Several clicks take the single-mask output, unless another's predicted IoU is this much higher.
    single_mask_margin: float = 0.1
    # The magnitude of the logits that present a prior mask to the network.
    prior_logit: float = 4.0
    # A refinement ignores changes thinner than this fraction of the mask's size.
    min_change_thickness: float = 0.03
    # An exclude point also removes components under this fraction of the area that the network rejects.
    max_fragment_fraction: float = 0.05
    # A predicted component under this fraction of the mask's area is dropped, unless it has a point.
    max_speck_fraction: float = 0.005


class Hypotheses(NamedTuple):
    """The single-mask output, followed by the multimask outputs."""

    logits: Array  # (count, height, width), covering the input image
    predicted_iou: Array  # (count,)


class _FrameHypothesis(NamedTuple):
    mask: Mask  # of the whole frame
    predicted_iou: float


@dataclass(frozen=True)
class FrameFeatures:
    shape: Shape
    # Cached. Takes a region, a SparsePrompt as JSON, and a prior mask as RLE or None.
    decode_region: Callable[[Region, str, str | None], Hypotheses]

    @property
    def whole_frame(self) -> Region:
        return 0, 0, self.shape[1], self.shape[0]


class InteractivePredictor[Embedding](ABC):
    """An ImagePredictor. A subclass provides the network."""

    parameters = InteractionParameters()
    input_size: int  # for a whole frame

    @abstractmethod
    def _encode(self, image: Image) -> Embedding:
        """Encode a square RGB image."""

    @abstractmethod
    def _decode(
        self, embedding: Embedding, clicks: SparsePrompt, prior_logits: Array | None
    ) -> Hypotheses:
        """Coordinates are fractions of the image's size. `prior_logits` has a quarter of that size."""

    def encode(self, image: Image) -> FrameFeatures:
        shape = image.shape[:2]

        def encode_region(region: Region) -> Embedding:
            size = self._get_input_size(region, shape)
            return self._encode(box_ops.crop_image(image, np.array(region), (size, size)))

        whole_frame = 0, 0, image.shape[1], image.shape[0]
        embedding = encode_region(whole_frame)
        encode_crop = lru_cache(CACHED_CROP_COUNT)(encode_region)

        # Each click on a mask repeats the steps of the earlier clicks.
        @lru_cache(CACHED_PREDICTION_COUNT)
        def decode_region(region: Region, clicks_json: str, prior: str | None) -> Hypotheses:
            box, prior_logits = np.array(region), None
            if prior is not None:
                size = self._get_input_size(region, shape) // 4
                soft_mask = box_ops.crop_image(rle.decode(prior, shape), box, (size, size))
                prior_logits = (2 * soft_mask - 1) * self.parameters.prior_logit
            clicks = normalize_clicks(SparsePrompt.model_validate_json(clicks_json), box)
            region_embedding = embedding if region == whole_frame else encode_crop(region)
            return self._decode(region_embedding, clicks, prior_logits)

        return FrameFeatures(shape, decode_region)

    def predict_mask(self, features: FrameFeatures, prompt: Prompt) -> Mask:
        if prompt.box is not None:
            extent = get_bounding_box([prompt.box[:2], prompt.box[2:], *prompt.points])
            return self._segment(features, self._select_region(extent, features), prompt)
        if prompt.mask is not None:
            return self._refine_mask(features, rle.decode(prompt.mask, features.shape), prompt)
        return self._segment_points(features, prompt)

    def _get_input_size(self, region: Region, shape: Shape) -> int:
        is_whole_frame = region == (0, 0, shape[1], shape[0])
        return self.input_size if is_whole_frame else self.parameters.crop_input_size

    def _select_region(self, extent: Box, features: FrameFeatures) -> Region:
        """Return a square crop around `extent`, or the whole frame if that would gain too little."""
        parameters = self.parameters
        min_size = max(
            parameters.crop_context * box_ops.get_size(extent).max(), parameters.min_crop_size
        )
        # Sizes and positions are quantized, so that further clicks usually reuse the embedding.
        size = round(2 ** (np.ceil(2 * np.log2(min_size)) / 2))
        gain = (parameters.crop_input_size / size) / (self.input_size / max(features.shape))
        if gain < parameters.min_crop_gain or size >= min(features.shape):
            return features.whole_frame
        step = size // 4
        corner = np.round((box_ops.get_center(extent) - size / 2) / step) * step
        left, top = corner.clip(0, np.array(features.shape[::-1]) - size).astype(int).tolist()
        return left, top, left + size, top + size

    def _segment_points(self, features: FrameFeatures, prompt: Prompt) -> Mask:
        """Segment the whole frame to estimate the object's box, then a crop if that is small."""
        estimate = self._segment(features, features.whole_frame, prompt)
        extent = get_bounding_box(prompt.points) + np.array([-1, -1, 1, 1])
        if estimate.any():
            extent = box_ops.merge_boxes(extent, box_ops.mask_to_box(estimate))
        region = self._select_region(extent, features)
        if region != features.whole_frame:
            # On a crop, points alone tend to select a part of the object.
            clicks = prompt.model_copy(update={"box": tuple(extent.tolist())})
            mask = self._segment(features, region, clicks)
            return mask if mask.any() else estimate
        if prompt.crop is None:
            return estimate
        # The user zoomed in. An estimate larger than the view probably missed a tiny object.
        view_size = box_ops.get_size(np.array(prompt.crop)).min()
        margin = self.parameters.zoomed_object_fraction * view_size / 2
        search_box = get_bounding_box(prompt.points) + margin * np.array([-1, -1, 1, 1])
        region = self._select_region(search_box, features)
        if region == features.whole_frame or box_ops.get_size(extent).max() <= view_size:
            return estimate
        mask = self._segment(features, region, prompt)
        return mask if is_enclosed(mask, region) else estimate

    def _refine_mask(self, features: FrameFeatures, prior: Mask, prompt: Prompt) -> Mask:
        """Change `prior` only in the regions that its points contradict: first cut, then extend."""
        prior_box = box_ops.mask_to_box(prior)
        extent = get_bounding_box([prior_box[:2], prior_box[2:], *prompt.points])
        region = self._select_region(extent, features)
        thickness = self.parameters.min_change_thickness * np.sqrt(prior.sum())
        mask = prior.copy()
        inside = [point for point in prompt.points if contains_point(prior, point)]
        anchors = inside or [find_anchor(prior, prompt.exclude)]

        if spilled := [point for point in prompt.exclude if contains_point(mask, point)]:
            clicks = SparsePrompt(points=anchors, exclude=prompt.exclude)
            hypotheses = _filter_by_agreement(self._predict(features, region, clicks, mask), clicks)
            # The highest predicted IoU often belongs to a part, which would cut too much.
            kept = max(hypotheses, key=lambda item: np.count_nonzero(item.mask & prior)).mask
            mask &= ~select_components(mask & ~kept, spilled, thickness)
            mask &= ~find_fragments(mask, kept, self.parameters.max_fragment_fraction)

        if missing := [point for point in prompt.points if not contains_point(mask, point)]:
            clicks = SparsePrompt(points=[*anchors, *missing], exclude=prompt.exclude)
            prediction = self._segment(features, region, clicks, mask)
            mask |= select_components(prediction & ~mask, missing, thickness)

        # Where the network ignored a point, the smallest segment under that point is changed.
        for point in [*prompt.exclude, *prompt.points]:
            is_included = point in prompt.points
            if contains_point(mask, point) != is_included:
                opposite_points = prompt.exclude if is_included else anchors
                segments = [
                    segment
                    for segment, _ in self._predict(features, region, SparsePrompt(points=[point]))
                    if contains_point(segment, point)
                    and not any(contains_point(segment, other) for other in opposite_points)
                ]
                disk = draw_disk(point, 2 * thickness, features.shape)
                mask[min(segments, key=np.count_nonzero, default=disk)] = is_included
        return mask if mask.any() else prior

    def _segment(
        self,
        features: FrameFeatures,
        region: Region,
        clicks: SparsePrompt,
        prior: Mask | None = None,
    ) -> Mask:
        """Return the best hypothesis among those that agree with the most points."""
        single, *others = self._predict(features, region, clicks, prior)
        # The single-mask output is trained on unambiguous prompts, which one point never is.
        if clicks.box is not None or len(clicks.points) + len(clicks.exclude) > 1:
            score = single.predicted_iou + self.parameters.single_mask_margin
            others.append(single._replace(predicted_iou=score))
        best = max(_filter_by_agreement(others, clicks), key=lambda item: item.predicted_iou)
        return remove_specks(best.mask, clicks.points, self.parameters.max_speck_fraction)

    def _predict(
        self,
        features: FrameFeatures,
        region: Region,
        clicks: SparsePrompt,
        prior: Mask | None = None,
    ) -> list[_FrameHypothesis]:
        clicks_json = clicks.model_dump_json(include={"box", "points", "exclude"})
        prior_rle = None if prior is None else rle.encode(prior)
        hypotheses, box = features.decode_region(region, clicks_json, prior_rle), np.array(region)
        return [
            _FrameHypothesis(
                box_ops.paste_logits(logits, box, features.shape), float(predicted_iou)
            )
            for logits, predicted_iou in zip(*hypotheses, strict=True)
        ]


def _filter_by_agreement(
    hypotheses: list[_FrameHypothesis], clicks: SparsePrompt
) -> list[_FrameHypothesis]:
    """Keep the hypotheses that agree with the most points."""
    scores = [
        sum(contains_point(mask, point) for point in clicks.points)
        - sum(contains_point(mask, point) for point in clicks.exclude)
        for mask, _ in hypotheses
    ]
    return [item for item, score in zip(hypotheses, scores, strict=True) if score == max(scores)]
