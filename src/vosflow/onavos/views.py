"""Views of a frame: the window that the network sees, its augmentation and its frozen features.

The paper's network sees whole frames. With `onavos.crop` it sees a window around the object, at a
fixed number of pixels, so the object has a similar size on every frame.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vosflow.backends.onavos.protocol import OnavosBackend
from vosflow.config.onavos import OnavosSettings
from vosflow.models.augmentation import Augmentation, sample_augmentation
from vosflow.onavos.online_adaptation import REFERENCE_SHORT_SIDE
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Box, Image, Labels, Mask, Shape


class WindowMargin(NamedTuple):
    """The margin on each side of a mask's box, as the sum of two terms."""

    pixels: float  # at REFERENCE_SHORT_SIDE
    fraction: float  # of the box's geometric mean side


# A search window covers the motion since the last mask; a detail window only the boundary's error.
SEARCH_MARGIN, DETAIL_MARGIN = WindowMargin(70, 0.5), WindowMargin(12, 0.15)
# The prompt frame's views cycle through these. None is the whole frame, which has the distractors.
TRAINING_MARGINS = (
    *(SEARCH_MARGIN, SEARCH_MARGIN, DETAIL_MARGIN, DETAIL_MARGIN),
    *(SEARCH_MARGIN, SEARCH_MARGIN, DETAIL_MARGIN, None),
)
WINDOW_JITTER = 0.12  # standard deviation of each edge, as a fraction of the window's size
MAX_ZOOM = 3
SIZE_DIVISOR = 16  # the coarsest stride of any backend


class View[Features](NamedTuple):
    window: Box
    augmentation: Augmentation
    features: Features

    def transform_labels(self, labels: Array) -> Labels:
        return self.augmentation.transform_labels(labels[box_ops.box_to_slices(self.window)])


type ViewGetter[Features] = Callable[[int], View[Features]]


class ViewEncoder[Features]:
    """Encodes views of frames of `shape`, the resolution of the masks and the posteriors."""

    def __init__(
        self, backend: OnavosBackend[Features], settings: OnavosSettings, video_shape: Shape
    ) -> None:
        self.backend, self.settings = backend, settings
        cropped_side = min(*video_shape, max(REFERENCE_SHORT_SIDE, settings.side))
        short_side = cropped_side if settings.crop else settings.side
        self.shape = box_ops.scale_to_short_side(video_shape, short_side)
        self._scale = short_side / REFERENCE_SHORT_SIDE
        self._whole_frame = np.array([0, 0, *self.shape[::-1]])

    def select_window(self, mask: Mask, margin: WindowMargin | None) -> Box:
        """Returns the whole frame if cropping is off, `margin` is None or `mask` is empty."""
        if not (self.settings.crop and margin and mask.any()):
            return self._whole_frame
        box = box_ops.mask_to_box(mask)
        size = math.sqrt(box_ops.get_size(box).prod())
        pixels = margin.pixels * self._scale + margin.fraction * size
        # Pixels beyond `negative_distance` are background in any case.
        max_pixels = self.settings.negative_distance * self._scale
        return box_ops.expand_box(box, min(pixels, max_pixels), self.shape)

    def encode_view(self, image: Image, window: Box, augmentation: Augmentation) -> View[Features]:
        if self.settings.crop:
            augmentation = replace(augmentation, scale=1)
            image = box_ops.crop_image(image, window, self._compute_input_shape(window))
        return View(window, augmentation, self.backend.encode(augmentation.transform_image(image)))

    def cache_prompt_views(self, image: Image, mask: Mask, seed: list[int]) -> ViewGetter[Features]:
        """Returns a function of the view index. Each window contains all of `mask`."""

        def sample_window(view_index: int, rng: np.random.Generator) -> Box:
            margin = TRAINING_MARGINS[view_index % len(TRAINING_MARGINS)]
            window = self.select_window(mask, margin)
            if not (self.settings.crop and margin and view_index):
                return window
            offsets = np.tile(box_ops.get_size(window), 2) * rng.normal(0, WINDOW_JITTER, 4)
            window = box_ops.merge_boxes(window + offsets, box_ops.mask_to_box(mask))
            return box_ops.expand_box(window, 0, self.shape)

        return self._cache_views(image, sample_window, seed, self.settings.bank or 1)

    def cache_search_views(
        self, image: Image, last_mask: Mask, seed: list[int]
    ) -> ViewGetter[Features]:
        """Returns a function of the view index. All views have the same window."""
        window = self.select_window(last_mask, SEARCH_MARGIN)
        return self._cache_views(image, lambda *_: window, seed, self.settings.test_views)

    def _cache_views(
        self,
        image: Image,
        sample_window: Callable[[int, np.random.Generator], Box],
        seed: list[int],
        cache_size: int,
    ) -> ViewGetter[Features]:
        """View 0 is not augmented."""

        @lru_cache(cache_size)
        def get_view(view_index: int) -> View[Features]:
            rng, augmentation = np.random.default_rng([*seed, view_index]), Augmentation()
            if view_index:
                # Flips alternate, so that even a few views include both orientations.
                augmentation = replace(sample_augmentation(rng), flip=view_index % 2 == 1)
            return self.encode_view(image, sample_window(view_index, rng), augmentation)

        return get_view

    def _compute_input_shape(self, window: Box) -> Shape:
        size = box_ops.get_size(window)[::-1]
        zoom = min(self.settings.side / math.sqrt(size.prod()), MAX_ZOOM)
        height, width = SIZE_DIVISOR * np.maximum(np.round(zoom * size / SIZE_DIVISOR), 2)
        return int(height), int(width)
