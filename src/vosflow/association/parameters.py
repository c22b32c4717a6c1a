"""Tuning constants of the association. docs/association.md has the ablation of each mechanism."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AssociationParameters:
    """Utilities are on the scale of an IoU: a mask equal to the predicted one gains 1."""

    # Utility of keeping the previous frame's tracker. Weaker evidence of any kind is disregarded.
    switch_cost: float = 0.3
    # Weight of the appearance contrast, which is between -1 and 1.
    appearance_weight: float = 2.0

    # Frames for which a mask still tells its object's position and area.
    max_coast_frames: int = 20
    # Standard deviation of a measured position, in object sizes.
    position_noise: float = 0.3
    # The number of measurements that a velocity is averaged over. A motion model is confirmed once
    # this many consecutive detections were near its prediction.
    velocity_window: int = 3

    # A template match is verified up to this ratio of its residual to the best displaced pose's.
    max_residual_ratio: float = 0.4
    # A color error of this fraction of the object's contrast has a residual of 0.5.
    error_scale: float = 0.5
    # The size of a sample that stands for an object: of its pixels, or of its earlier views.
    sample_count: int = 192


PARAMETERS = AssociationParameters()
