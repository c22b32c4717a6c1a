"""One candidate, as backends take and return it."""

from collections.abc import Iterable
from dataclasses import dataclass

from vosflow.structures import box_ops, rle
from vosflow.structures.schemas import Detections
from vosflow.structures.types import Box, Mask, Shape

# A detection with a higher score counts as the object being visible.
VISIBLE_SCORE = 0.5


@dataclass(frozen=True, eq=False)
class Detection:
    box: Box
    score: float  # the probability that this is the object
    quality: float = 1.0  # the predicted IoU of `mask`
    mask: Mask | None = None
    interpolated: bool = False

    @staticmethod
    def from_mask(
        mask: Mask, score: float, quality: float, interpolated: bool = False
    ) -> "Detection":
        return Detection(box_ops.mask_to_box(mask), score, quality, mask, interpolated)

    @property
    def is_visible(self) -> bool:
        return self.score > VISIBLE_SCORE and not box_ops.is_empty(self.box)

    def get_region(self, shape: Shape) -> Mask:
        """Returns the mask, or the filled box if there is none."""
        return box_ops.box_to_mask(self.box, shape) if self.mask is None else self.mask


def detections_to_table(
    detections: Iterable[Detection], object_id: int, frame: int, given: bool = False
) -> Detections:
    """Omits empty detections. `given` marks the rows as prompts."""
    return Detections.from_rows(
        vars(detection)
        | {"object": object_id, "frame": frame, "given": given}
        | {"mask": "" if detection.mask is None else rle.encode(detection.mask)}
        for detection in detections
        if not box_ops.is_empty(detection.box)
    )


def table_to_detections(table: Detections, shape: Shape) -> list[Detection]:
    return [
        Detection(
            table.box[row],
            float(table.score[row]),
            float(table.quality[row]),
            rle.decode(table.mask[row], shape) if table.mask[row] else None,
            bool(table.interpolated[row]),
        )
        for row in range(len(table))
    ]
