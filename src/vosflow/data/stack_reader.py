"""TIFF and .npy files, each of which holds one image or a stack of them."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vosflow.data.limits import check_frame_count, check_frame_size
from vosflow.errors import VosflowError
from vosflow.structures.types import Array, Shape

if TYPE_CHECKING:
    import tifffile

STACK_SUFFIXES = frozenset({".tif", ".tiff", ".npy"})
# An axis with more entries than this is time, whatever the file calls it.
_MAX_CHANNELS = 4
# TIFF 6.0's PhotometricInterpretation values.
_WHITE_IS_ZERO, _CMYK = 0, 5


class Stack:
    """Frames of one shape. Axes have tifffile's letters, with T for the axis of frames."""

    def __init__(self, axes: str, sizes: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.axes, self.sizes, self.dtype = axes, sizes, dtype
        self.palette: Array | None = None  # (values, 3) uint8, if the values index one
        self.orientation = 1  # as EXIF numbers it

    def __len__(self) -> int:
        return self.sizes[self.axes.index("T")] if "T" in self.axes else 1

    @property
    def shape(self) -> Shape:
        height, width = (self.sizes[self.axes.index(axis)] for axis in "YX")
        return (width, height) if self.orientation > 4 else (height, width)

    @property
    def is_projected(self) -> bool:
        """Whether a frame is the maximum over further axes, such as depth."""
        return any(
            size > 1 and axis not in "TYXSC"
            for axis, size in zip(self.axes, self.sizes, strict=True)
        )

    def read_values(self, index: int) -> Array:
        """Return a frame's stored values, as (height, width) or (height, width, channels)."""
        axes = self.axes.replace("T", "")
        order = sorted(range(len(axes)), key=lambda axis: "YXCS".find(axes[axis]))
        values = self._read_frame(index).transpose(order)
        projected_count = sum(axis not in "YXCS" for axis in axes)
        values = values.max(axis=tuple(range(projected_count)))
        values = values.reshape(*values.shape[:2], -1)
        return apply_orientation(
            values[..., 0] if values.shape[2] == 1 else values, self.orientation
        )

    def read_pixels(self, index: int) -> Array:
        """Return a frame as displayed, (height, width) or (height, width, 3), at its bit depth."""
        values = self.read_values(index)
        if self.palette is not None and values.ndim == 2:
            return self.palette[values.astype(np.intp)]
        if values.ndim == 2:
            return values
        if "C" not in self.axes:
            # The sample after gray or RGB is alpha.
            return values[..., :3] if values.shape[2] > 2 else values[..., 0]
        colors = np.zeros((*values.shape[:2], 3), values.dtype)
        colors[..., : values.shape[2]] = values[..., :3]
        return np.maximum(colors, values[..., 3:].max(axis=2, keepdims=True, initial=0))

    def _read_frame(self, index: int) -> Array:
        """Return an array with every axis but T."""
        raise NotImplementedError


class _NumpyStack(Stack):
    def __init__(self, array: Array) -> None:
        has_samples = array.ndim > 2 and array.shape[-1] <= _MAX_CHANNELS
        axes = "YXS" if has_samples else "YX"
        axes = {0: "", 1: "T", 2: "TC"}.get(array.ndim - len(axes), "?") + axes
        if "?" in axes or ("C" in axes and array.shape[1] > _MAX_CHANNELS) or not array.size:
            raise ValueError(f"the shape {array.shape} is not [frames,] height, width[, channels]")
        super().__init__(axes, array.shape, array.dtype)
        self._array = array

    def _read_frame(self, index: int) -> Array:
        return np.array(self._array[index] if "T" in self.axes else self._array)


class _TiffStack(Stack):
    def __init__(self, file: "tifffile.TiffFile") -> None:
        _check_tiff_complete(file)
        first = file.series[0]
        # Each call of TiffWriter.write starts a series, so a loop leaves one for each frame.
        self._series = [series for series in file.series if series.shape == first.shape]
        self._file, self._photometric = file, first.keyframe.photometric
        axes, sizes = first.axes, tuple(first.shape)
        time_axis = _find_time_axis(axes, sizes)
        if time_axis is not None:
            self._series = [first]
            axes = axes[:time_axis] + "T" + axes[time_axis + 1 :]
        elif len(self._series) > 1:
            axes, sizes = "T" + axes, (len(self._series), *sizes)
        super().__init__(axes, sizes, np.dtype(first.dtype))
        self.orientation = int(first.keyframe.tags.valueof("Orientation", 1))
        if (colormap := first.keyframe.colormap) is not None and self.dtype.itemsize == 1:
            self.palette = (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)

    def read_pixels(self, index: int) -> Array:
        if self._photometric == _CMYK:
            inks = 255 - self.read_values(index).astype(np.uint16)
            return (inks[..., :3] * inks[..., 3:4] // 255).astype(np.uint8)
        pixels = super().read_pixels(index)
        if self._photometric == _WHITE_IS_ZERO:
            bit_depth = self._series[0].keyframe.bitspersample
            return (2**bit_depth - 1) - pixels if pixels.dtype.kind in "ub" else -pixels
        return pixels

    def _read_frame(self, index: int) -> Array:
        if len(self._series) > 1 or "T" not in self.axes:
            return self._series[index].asarray()
        series, time_axis = self._series[0], self.axes.index("T")
        if series.is_truncated:
            # ImageJ describes only the first page of a file over 4 GiB; the others follow it.
            values = series.asarray(out="memmap")
            return np.array(values[(slice(None),) * time_axis + (index,)])
        page_grid = np.arange(len(series)).reshape(*self.sizes[: time_axis + 1], -1)
        pages = page_grid.take(index, time_axis).ravel().tolist()
        frame_sizes = self.sizes[:time_axis] + self.sizes[time_axis + 1 :]
        return self._file.asarray(key=pages, series=series).reshape(frame_sizes)


def apply_orientation(pixels: Array, orientation: int) -> Array:
    """Flip and transpose (height, width, ...) pixels as the EXIF orientation, 1 to 8, says."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::row_step, ::column_step]


@contextmanager
def open_stack(path: Path) -> Iterator[Stack]:
    """Open a TIFF or .npy file. Frames are read on demand; a read error becomes VosflowError."""
    try:
        if path.suffix.lower() == ".npy":
            array = np.lib.format.open_memmap(path, "r")
            yield _validate_stack(path, _NumpyStack(array))
        else:
            import tifffile

            # A file object keeps tifffile from following OME metadata to other files.
            with path.open("rb") as file, tifffile.TiffFile(file, _multifile=False) as tiff:
                yield _validate_stack(path, _TiffStack(tiff))
    # The codecs of imagecodecs raise subclasses of RuntimeError.
    except (OSError, ValueError, IndexError, EOFError, RuntimeError, struct.error) as error:
        raise VosflowError(f"{path}: cannot be read ({error})") from error


def _validate_stack(path: Path, stack: Stack) -> Stack:
    if stack.dtype.kind not in "biuf":
        raise ValueError(f"the data type {stack.dtype} is not a real number")
    check_frame_size(path, stack.shape)
    check_frame_count(path, len(stack))
    check_frame_count(path, math.prod(stack.sizes) // math.prod(stack.shape) // _MAX_CHANNELS)
    return stack


def _check_tiff_complete(file: "tifffile.TiffFile") -> None:
    """tifffile only logs a truncation, and then presents the pages that remain as the stack."""
    handle, last_page = file.filehandle, file.pages[-1]
    handle.seek(file.pages.next_page_offset or 0)
    has_next_page = any(handle.read(file.tiff.offsetsize))
    data_end = max(map(sum, zip(last_page.dataoffsets, last_page.databytecounts, strict=True)))
    if len(file.pages) == 1 and last_page.is_contiguous:
        data_end += ((file.imagej_metadata or {}).get("images", 1) - 1) * last_page.nbytes
    if has_next_page or data_end > handle.size:
        raise ValueError("the file is truncated")


def _find_time_axis(axes: str, sizes: tuple[int, ...]) -> int | None:
    if "T" in axes:
        return axes.index("T")
    for index, (axis, size) in enumerate(zip(axes[: axes.index("Y")], sizes, strict=False)):
        if axis != "S" and size > (_MAX_CHANNELS if axis == "C" else 1):
            return index
    return None
