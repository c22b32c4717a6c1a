"""Assigns another detector's proposals to the prompted objects, by color and motion."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from vosflow.backends.reid.color_histogram import compute_histogram
from vosflow.config.detections import PrecomputedSettings
from vosflow.data.proposals import VideoProposals
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.structures.types import Array, Box, Image, Mask


@dataclass(frozen=True)
class Appearance:
    """An object's color histograms: of its mask, and of its box for proposals that have no mask."""

    mask_histogram: Array
    box_histogram: Array


class ProposalMatcher:
    def __init__(self, settings: PrecomputedSettings, runtime: InferenceRuntime) -> None:
        self._settings = settings

    def open_proposals(self, sequence: VideoSequence) -> VideoProposals:
        assert self._settings.path is not None
        return VideoProposals(self._settings.path, sequence.video, sequence.name)

    def describe_object(self, image: Image, mask: Mask) -> Appearance:
        filled_box = box_ops.box_to_mask(box_ops.mask_to_box(mask), mask.shape)
        return Appearance(compute_histogram(image, mask), compute_histogram(image, filled_box))

    def match_frame(
        self,
        image: Image,
        proposals: VideoProposals,
        frame_index: int,
        objects: list[tuple[Appearance, Box | None]],
    ) -> list[Detection | None]:
        """Return each object's proposal, given its appearance and the box that flow predicts.

        A proposal goes to at most one object. Its score becomes the affinity of the two.
        """
        candidates = proposals.decode_frame(frame_index, self._settings.min_score)
        weight = self._settings.appearance_weight
        affinities = np.zeros((len(objects), len(candidates)))
        for column, candidate in enumerate(candidates):
            histogram = compute_histogram(image, candidate.get_region(image.shape[:2]))
            for row, (appearance, predicted_box) in enumerate(objects):
                expected = (
                    appearance.box_histogram
                    if candidate.mask is None
                    else appearance.mask_histogram
                )
                iou = (
                    0
                    if predicted_box is None
                    else box_ops.compute_iou(predicted_box, candidate.box)
                )
                affinities[row, column] = weight * (expected @ histogram) + (1 - weight) * iou
        matches: list[Detection | None] = [None] * len(objects)
        for row, column in zip(*linear_sum_assignment(affinities, maximize=True), strict=True):
            matches[row] = replace(candidates[column], score=min(float(affinities[row, column]), 1))
        return matches
