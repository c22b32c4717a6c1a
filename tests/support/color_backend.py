"""An external detector for the synthetic scenes. It needs no torch, so workflow tests start quickly."""

import os
import time
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from vosflow.structures.detection import Detection


class ColorDetector:
    uses_network = False
    memory_mb = 0

    class Settings(BaseModel):
        margin: int = Field(50, ge=0)
        weights: Path | None = None

    def __init__(self, settings, runtime):
        self.margin = settings.margin

    def encode(self, image):
        """Return, for each channel, the pixels in which it dominates."""
        pause_if_requested()
        pixels = image.astype(int)
        return pixels > np.sort(pixels, axis=2)[..., 1:2] + self.margin

    def create_tracker(self, features, mask):
        return ColorTracker(features[mask].sum(0).argmax())


class ColorTracker:
    def __init__(self, channel):
        self.channel = channel

    def detect(self, features, predicted_box):
        mask = np.ascontiguousarray(features[..., self.channel])
        return [Detection.from_mask(mask, 0.9, 0.9)] if mask.any() else []

    def reset_memory(self, observations):
        pass


def pause_if_requested():
    """While the file in $PAUSE_FILE exists and the job has finished a video, write the PID and wait."""
    path = Path(os.environ.get("PAUSE_FILE", "/nonexistent"))
    if path.exists() and any(path.parent.glob("results/cache/detections/*/*.partial/*.json")):
        path.with_suffix(".pid").write_text(str(os.getpid()))
        while path.exists():
            time.sleep(0.02)
