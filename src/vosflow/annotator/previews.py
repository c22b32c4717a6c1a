"""Computes and caches the mask of a prompt, with the predictor that the `prompts` stage uses."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from vosflow.backends.prompts.protocol import ImagePredictor
from vosflow.data.frame_source import FrameSource
from vosflow.data.prompts import Prompt
from vosflow.structures import rle

CACHED_FRAME_COUNT = 4
CACHED_MASK_COUNT = 2000

type PredictorFactory = Callable[[], ImagePredictor[Any]]


class MaskPreviewer:
    """Loads the predictor on first use, and runs it on one thread at a time."""

    def __init__(self, frames: FrameSource, create_predictor: PredictorFactory) -> None:
        self._get_predictor = cache(create_predictor)
        self._get_features = lru_cache(CACHED_FRAME_COUNT)(
            lambda frame: self._get_predictor().encode(frames.read_frame(frame))
        )
        self._masks: OrderedDict[str, str] = OrderedDict()
        self._lock = threading.Lock()

    def precompute_features(self, frame: int) -> None:
        with self._lock:
            self._get_features(frame)

    def get_cached_mask(self, prompt: Prompt) -> str | None:
        """Return the prompt's RLE mask if that needs no inference."""
        return self._masks.get(prompt.model_dump_json()) if prompt.has_clicks else prompt.mask

    def predict_mask(self, prompt: Prompt) -> str:
        """Return the prompt's RLE mask."""
        with self._lock:
            mask = self.get_cached_mask(prompt)
            if mask is None:
                features = self._get_features(prompt.frame)
                mask = rle.encode(self._get_predictor().predict_mask(features, prompt))
                self._masks[prompt.model_dump_json()] = mask
                if len(self._masks) > CACHED_MASK_COUNT:
                    self._masks.popitem(last=False)
            return mask
