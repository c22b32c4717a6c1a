"""One video's finished result."""

import operator
import reprlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from vosflow.structures.mask_spans import MaskRegion, parse_spans
from vosflow.structures.schemas import Tracks
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array, Labels, Mask, Shape

MAX_REPR_OBJECTS = 6


@dataclass(frozen=True, repr=False)
class Result:
    """Frame indices start at 0, and follow the order of `frame_names`."""

    video: str
    shape: Shape
    frame_names: list[str]
    times: list[float]  # in seconds
    objects: dict[int, str]  # ID → name
    tracks: Tracks

    def __len__(self) -> int:
        return len(self.frame_names)

    def __repr__(self) -> str:
        objects = [f"{object_id}: {reprlib.repr(name)}" for object_id, name in self.objects.items()]
        if len(objects) > MAX_REPR_OBJECTS:
            objects[MAX_REPR_OBJECTS:] = [f"... {len(objects) - MAX_REPR_OBJECTS} more"]
        return (
            f"Result(video={self.video!r}, frames={len(self)}, shape={self.shape}, "
            f"objects={{{', '.join(objects)}}})"
        )

    @cached_property
    def _rows_by_frame(self) -> dict[int, Array]:
        return group_rows(self.tracks.frame)

    def get_frame_tracks(self, frame: int) -> Tracks:
        """Return the rows of the objects that are visible on a frame."""
        return self.tracks[self._rows_by_frame.get(self._normalize_index(frame), slice(0))]

    def decode_regions(
        self, frame: int, object_ids: Collection[int] | None = None
    ) -> dict[int, MaskRegion]:
        """Return the mask of each visible object inside its box; by default, of all objects."""
        rows = self._rows_by_frame.get(self._normalize_index(frame), np.array([], int))
        if object_ids is not None:
            rows = rows[[key in object_ids for key in self.tracks.object[rows].tolist()]]
        spans = parse_spans(self.tracks.mask[rows], self.shape)
        visible_ids = self.tracks.object[rows[spans.mask_indices]].tolist()
        return dict(zip(visible_ids, spans.decode_regions(), strict=True))

    def labels(self, frame: int) -> Labels:
        """Return each pixel's object ID, or 0, as uint8 of shape (height, width)."""
        labels = np.zeros(self.shape, np.uint8)
        for object_id, region in self.decode_regions(frame).items():
            cv2.copyTo(region.pixels * np.uint8(object_id), region.pixels, labels[region.slices])
        return labels

    def mask(self, frame: int, name_or_id: str | int) -> Mask:
        """Return an object's mask as bool of shape (height, width): empty where it is absent."""
        mask = np.zeros(self.shape, bool)
        for region in self.decode_regions(frame, [self._get_object_id(name_or_id)]).values():
            mask[region.slices] = region.pixels.view(bool)
        return mask

    def _normalize_index(self, frame: int) -> int:
        """Resolve a negative index as a list does."""
        if not -len(self) <= frame < len(self):
            raise IndexError(f"frame {frame} is out of range for {len(self)} frames")
        return operator.index(frame) % len(self)

    def _get_object_id(self, name_or_id: str | int) -> int:
        for object_id, name in self.objects.items():
            if name_or_id in (object_id, name):
                return object_id
        raise KeyError(f"no object has the name or ID {name_or_id!r}; objects are {self.objects}")
