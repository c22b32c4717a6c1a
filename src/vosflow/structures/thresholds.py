"""The tuning constants that several stages share. docs/inference.md lists all of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SharedThresholds:
    """Lengths are in pixels of a frame whose short side is `mask_ops.REFERENCE_SIZE`."""

    # The least IoU, or contained fraction, at which two masks show the same object.
    min_agreement: float = 0.7
    # A mask that grows or shrinks by more than this factor may have gained or lost an object.
    max_area_ratio: float = 1.3
    # Above these, an object score and a predicted IoU need no further evidence.
    confident_score: float = 0.9
    confident_iou: float = 0.85
    # How far a boundary may be from its expected position: the margin of crops and flow windows.
    position_tolerance: float = 32
    # The width from which an object counts as thick. Below half of it, an object is thin.
    thick_width: float = 28
    # A region up to this wide is a boundary error, not a part of an object.
    thin_region_width: float = 4

    @property
    def min_overlap(self) -> float:
        """The IoU, or contained fraction, up to which two masks or boxes are unrelated."""
        return 1 - self.min_agreement

    @property
    def absent_score(self) -> float:
        """The object score below which the object is absent, without further evidence."""
        return 1 - self.confident_score


THRESHOLDS = SharedThresholds()
