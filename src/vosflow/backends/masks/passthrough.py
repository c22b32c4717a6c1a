"""No network: returns the detector's own mask, or its filled box."""

from collections.abc import Sequence
from dataclasses import replace

from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.detection import Detection
from vosflow.structures.types import Image, Mask


class PassthroughSegmenter:
    thread_safe = True

    def __init__(self, settings: None, runtime: InferenceRuntime) -> None:
        pass

    def create_refiner(self, image: Image, prompt_mask: Mask, seed: int) -> "PassthroughSegmenter":
        return self

    def refine(self, image: Image, detections: Sequence[Detection]) -> list[Detection]:
        shape = image.shape[0], image.shape[1]
        return [replace(detection, mask=detection.get_region(shape)) for detection in detections]

    def reset_memory(self, observations: Sequence[tuple[Image, Mask]]) -> None:
        pass
