"""J and F of a predicted mask against the ground truth, as DAVIS defines them."""

import math

import numpy as np

from vosflow.structures.mask_ops import BOUNDARY_TOLERANCE, compute_boundary_f_measure
from vosflow.structures.types import Mask


def compute_region_similarity(prediction: Mask, ground_truth: Mask) -> float:
    """Return J, the IoU of two (height, width) masks; 1 if both are empty."""
    union = np.count_nonzero(prediction | ground_truth)
    return float(np.count_nonzero(prediction & ground_truth) / union) if union else 1.0


def compute_boundary_accuracy(prediction: Mask, ground_truth: Mask) -> float:
    """Return F, the F-measure of the boundaries of two (height, width) masks."""
    radius = math.ceil(BOUNDARY_TOLERANCE * math.hypot(*prediction.shape))
    return compute_boundary_f_measure(prediction, ground_truth, radius)
