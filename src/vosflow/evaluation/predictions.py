"""Another method's PNG masks for one video."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import numpy as np

from vosflow.data import image_reader
from vosflow.data.file_names import format_names
from vosflow.data.ground_truth import GroundTruth, ScoredFrame
from vosflow.data.limits import format_size
from vosflow.data.mask_decoding import VOID
from vosflow.data.mask_reader import read_stored_labels
from vosflow.errors import VosflowError
from vosflow.structures.types import Array, Mask, Shape

_FULL_SCALE_VALUES = VOID, 65535
# More values than this that are no object's id make a soft mask or a JPEG, not a label image.
_MAX_UNKNOWN_IDS = 8


class PredictionDirectory:
    """Holds <frame>.png with object ids or, as SA-V's toolkit expects, <object>/<frame>.png."""

    def __init__(self, directory: Path, ground_truth: GroundTruth) -> None:
        self._directory, self._ground_truth = directory, ground_truth
        self._predicted_values: set[int] = set()
        self._object_ids: set[int] = set()

    def read_masks(self, frame: ScoredFrame) -> dict[int, Mask]:
        """Read the predicted mask of each object that is scored on `frame`."""
        shape = image_reader.read_image_shape(self._ground_truth.files[frame.name])
        names = self._ground_truth.object_names
        if any((self._directory / name).is_dir() for name in names.values()):
            return {key: self._read(f"{names[key]}/{frame.name}", shape) > 0 for key in frame.masks}
        values = self._read(frame.name, shape)
        self._object_ids.update(frame.masks)
        if self._is_binary:
            if len(self._object_ids) > 1:
                raise VosflowError(
                    f"{self._directory}: the masks hold only 0 and 255, which cannot tell "
                    f"{len(self._object_ids)} objects apart; save each object's id as its value"
                )
            return dict.fromkeys(frame.masks, values > 0)
        self._predicted_values.update(_list_values(values))
        return {object_id: values == object_id for object_id in frame.masks}

    def check_values(self) -> None:
        """Raise if the values that `read_masks` has read so far are evidently not object ids."""
        predicted_ids = self._predicted_values - {VOID}
        unknown_ids = predicted_ids - self._object_ids
        if unknown_ids and (unknown_ids == predicted_ids or len(unknown_ids) > _MAX_UNKNOWN_IDS):
            raise VosflowError(
                f"{self._directory}: the masks hold the values {_format_ids(unknown_ids)}, but the "
                f"ground truth's object ids are {_format_ids(self._object_ids)}"
            )

    @cached_property
    def _is_binary(self) -> bool:
        """Whether any nonzero value is the one object. Beside other values, 255 is void."""
        if self._ground_truth.is_binary and not self._ground_truth.object_names:
            return True
        has_object = False
        for path in image_reader.list_files(self._directory, frozenset({".png"})):
            values = _list_values(read_stored_labels(path))
            if not values.issubset(_FULL_SCALE_VALUES):
                return False
            has_object = has_object or bool(values)
        return has_object

    def _read(self, stem: str, shape: Shape) -> Array:
        path = self._directory / f"{stem}.png"
        if not path.is_file():
            raise VosflowError(f"{path}: missing")
        values = read_stored_labels(path)
        if values.shape != shape:
            raise VosflowError(
                f"{path}: is {format_size(values.shape)}, but the ground truth is {format_size(shape)}"
            )
        return values


def _list_values(labels: Array) -> set[int]:
    return set(np.flatnonzero(np.bincount(labels.ravel())).tolist()) - {0}


def _format_ids(ids: Collection[int]) -> str:
    return format_names(map(str, ids))
