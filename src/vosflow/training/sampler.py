"""Samples images, objects and pairs of frames from the training datasets."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from vosflow.config.training import TrainingDataSettings
from vosflow.data.training_datasets import AnnotatedImage, list_training_sequences
from vosflow.errors import VosflowError
from vosflow.models.augmentation import Augmentation, sample_augmentation
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image, Labels, Mask

type LabeledImage = tuple[Image, Labels]
type ObjectView = tuple[Image, Mask]
type ObjectKey = tuple[int, int]  # the sequence's index and the object's id

MIN_OBJECT_AREA = 30  # pixels
MAX_ATTEMPTS = 200
RETEXTURE_PROBABILITY = 0.25
# A small dataset stays decoded in memory. For a large one, only one sample's images do.
MAX_CACHED_IMAGES, MIN_CACHED_IMAGES = 300, 8


class TrainingSampler:
    def __init__(self, data: TrainingDataSettings) -> None:
        self.sequences = list_training_sequences(data)
        is_small = sum(map(len, self.sequences)) <= MAX_CACHED_IMAGES
        cache_size = MAX_CACHED_IMAGES if is_small else MIN_CACHED_IMAGES
        self._read_image = lru_cache(cache_size)(AnnotatedImage.read)

    def sample_image(self, rng: Generator, sequence_index: int | None = None) -> LabeledImage:
        if sequence_index is None:
            sequence_index = int(rng.integers(len(self.sequences)))
        images = self.sequences[sequence_index]
        return self._read_image(images[rng.integers(len(images))])

    def sample_object(self, rng: Generator, view_count: int) -> tuple[ObjectKey, list[ObjectView]]:
        """Returns a random object, and its mask on `view_count` random frames."""
        for _ in range(MAX_ATTEMPTS):
            sequence_index = int(rng.integers(len(self.sequences)))
            frames = [self.sample_image(rng, sequence_index) for _ in range(view_count)]
            id_sets = [set(list_object_ids(labels).tolist()) for _, labels in frames]
            if common_ids := set.intersection(*id_sets):
                object_id = int(rng.choice(sorted(common_ids)))
                views = [(image, labels == object_id) for image, labels in frames]
                return (sequence_index, object_id), views
        raise VosflowError(
            f"training: the annotations hold no objects of at least {MIN_OBJECT_AREA} pixels"
        )

    def sample_pair(self, rng: Generator, short_side: int, paste_count: int) -> list[LabeledImage]:
        """Returns two augmented frames of one sequence, with `paste_count` objects pasted into both.

        Equal ids are the same object. The frames' short side is `short_side` pixels ± 15%.
        """
        (sequence_index, _), _ = self.sample_object(rng, 1)
        flip, color_seed = rng.random() < 0.5, int(rng.integers(2**31))
        pair = []
        for _ in range(2):
            image, labels = self.sample_image(rng, sequence_index)
            scale = short_side / min(labels.shape) * rng.uniform(0.85, 1.15)
            augmentation = Augmentation(scale, flip, sample_augmentation(rng).gamma)
            if paste_count and color_seed % 2:
                image = recolor_image(image, color_seed)
            pair.append(
                (augmentation.transform_image(image), augmentation.transform_labels(labels))
            )
        for object_id in range(255 - paste_count, 255):
            size = short_side * np.exp(rng.uniform(-2.0, -0.3))
            for frame, view in zip(pair, self._sample_distractor(rng), strict=True):
                _paste_object(frame, view, object_id, size * rng.uniform(0.7, 1.4), rng)
        return pair

    def _sample_distractor(self, rng: Generator) -> list[ObjectView]:
        """Returns two views of a new identity: a recolored object, sometimes with another texture."""
        _, views = self.sample_object(rng, 2)
        if rng.random() < RETEXTURE_PROBABILITY:
            texture, anchor = self.sample_image(rng)[0], rng.uniform(0, 1000, 2)
            views = [(_align_texture(texture, anchor, mask), mask) for _, mask in views]
        color_seed = int(rng.integers(2**31))
        return [(recolor_image(image, color_seed), mask) for image, mask in views]


def list_object_ids(labels: Labels) -> Array:
    """Returns the ids that cover at least MIN_OBJECT_AREA pixels, in ascending order."""
    return np.flatnonzero(np.bincount(labels.ravel())[1:] >= MIN_OBJECT_AREA) + 1


def recolor_image(image: Image, seed: int) -> Image:
    """Permutes and scales the channels. Equal seeds give equal colors, and so one identity."""
    rng = np.random.default_rng(seed)
    # The gains are nearly equal, since a tint on gray pixels would reveal pasted objects.
    gains = rng.uniform(0.7, 1.2) * rng.uniform(0.93, 1.07, (3, 1))
    return cv2.transform(image, np.eye(3)[rng.permutation(3)] * gains)


def _align_texture(texture: Image, anchor: Array, mask: Mask) -> Image:
    """Returns an image of the mask's shape, with the texture's `anchor` at the mask's center."""
    translation = box_ops.get_center(box_ops.mask_to_box(mask)) - anchor
    matrix = np.column_stack([np.eye(2), translation.round()])
    return cv2.warpAffine(texture, matrix, mask.shape[::-1], borderMode=cv2.BORDER_REFLECT)


def _paste_object(
    frame: LabeledImage, view: ObjectView, object_id: int, size: float, rng: Generator
) -> None:
    """Modifies `frame`. The object's longer side becomes `size` pixels."""
    (image, labels), (source, mask) = frame, view
    box, frame_size = box_ops.mask_to_box(mask), labels.shape[::-1]
    center, scale = box_ops.get_center(box), size / box_ops.get_size(box).max()
    matrix = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(-15, 15), scale)
    matrix[:, 2] = matrix[:, 2] + rng.uniform(0.1, 0.9, 2) * frame_size - center
    rgba = cv2.warpAffine(np.dstack([source, mask * np.uint8(255)]), matrix, frame_size)
    opacity = cv2.GaussianBlur(rgba[..., 3] / np.float32(255), (3, 3), 0.6)
    image[:] = cv2.blendLinear(rgba[..., :3].copy(), image, opacity, 1 - opacity)
    labels[opacity > 0.5] = object_id
