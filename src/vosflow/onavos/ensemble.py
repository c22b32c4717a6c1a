"""Averages the ensemble's posteriors and merges the objects (section 4 of the paper)."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vosflow.structures import box_ops, rle
from vosflow.structures.schemas import PromptMasks, Tracks
from vosflow.structures.types import Array, Labels, Shape


def merge_posteriors(posteriors: Iterable[tuple[int, Array]], shape: Shape) -> tuple[Labels, Array]:
    """Returns each pixel's most probable object, or 0 if none exceeds 0.5, and that probability.

    An exact tie goes to the object that comes first in `posteriors`.
    """
    labels, max_probability = np.zeros(shape, np.uint8), np.full(shape, 0.5)
    for object_id, probability in posteriors:
        labels[probability > max_probability] = object_id
        max_probability = np.maximum(max_probability, probability)
    return labels, max_probability


def merge_members(
    posteriors: Mapping[int, Sequence[Sequence[Array]]],
    prompts: PromptMasks,
    frame_count: int,
    shape: Shape,
) -> Tracks:
    """`posteriors[object_id][member][frame]` is a probability map of any resolution."""

    def average_members(object_id: int, frame: int) -> Array:
        mean = np.mean([member[frame] for member in posteriors[object_id]], axis=0)
        return box_ops.resize_image(mean, shape)

    # Ties go to the earlier prompt, then to the smaller mask: an order that ignores object ids.
    areas = [rle.decode(mask, shape).sum() for mask in prompts.mask]
    prompts = prompts[np.lexsort((np.array(prompts.mask, str), areas, prompts.frame))]
    object_ids = [i for i in dict.fromkeys(prompts.object.tolist()) if i in posteriors]
    rows = []
    for frame in range(frame_count):
        averages = ((object_id, average_members(object_id, frame)) for object_id in object_ids)
        labels, probability = merge_posteriors(averages, shape)
        for row in np.flatnonzero(prompts.frame == frame)[::-1]:
            prompt_mask = rle.decode(prompts.mask[row], shape)
            labels[prompt_mask], probability[prompt_mask] = prompts.object[row], 1
        for object_id in np.unique(prompts.object):
            if (mask := labels == object_id).any():
                scores = {"confidence": min(probability[mask].mean(), 1), "mask": rle.encode(mask)}
                rows.append({"object": object_id, "frame": frame} | scores)
    return Tracks.from_rows(rows)
