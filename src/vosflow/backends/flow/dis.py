"""OpenCV's dense inverse search."""

import cv2

from vosflow.config.flow import DisSettings
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Array, Image


def compute_dis_flow(source: Image, target: Image) -> Array:
    # A reused instance would keep the scales that it chose for frames of another size.
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, target))
    return estimator.calc(first, second, None)  # type: ignore[call-overload]


class DisFlowEstimator:
    thread_safe = True

    def __init__(self, settings: DisSettings, runtime: InferenceRuntime) -> None:
        pass

    def estimate(self, source: Image, target: Image) -> Array:
        return compute_dis_flow(source, target)
