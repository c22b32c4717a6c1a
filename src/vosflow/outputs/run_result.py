"""The result that the Python API returns, which can draw itself on the run's source frames."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image as PillowImage

from vosflow.data.frame_source import FrameSource
from vosflow.data.video_reader import open_video
from vosflow.outputs.measurements import compute_track_columns
from vosflow.outputs.video_record import VideoRecord, get_result_path, read_record
from vosflow.outputs.visualization import compute_display_size, draw_masks
from vosflow.storage.result_file import read_result
from vosflow.structures import box_ops
from vosflow.structures import result as stored_result
from vosflow.structures.types import Image, Shape

if TYPE_CHECKING:
    from pandas import DataFrame

PREVIEW_FRAME_COUNT = 3
PREVIEW_FRAME_SIZE = 400
BACKGROUND_GRAY = 96
FRAME_CACHE_BYTES = 32 << 20


@dataclass(frozen=True, repr=False)
class Result(stored_result.Result):
    """One video's masks. Frame indices start at 0, and follow the order of `frame_names`."""

    _record: VideoRecord | None = field(default=None, compare=False)
    _overlay_path: Path | None = field(default=None, compare=False)

    def to_dataframe(self) -> "DataFrame":
        """Return the table of tracks/<video>.csv: a row for each frame and object."""
        from pandas import DataFrame

        units_per_pixel = self._record.units_per_pixel if self._record else None
        return DataFrame(compute_track_columns(self, units_per_pixel))

    def render_frame(self, index: int) -> Image:
        """Return the frame with its masks drawn, as RGB uint8 of shape (height, width, 3).

        If the source has moved or changed, the frame comes from the run's overlay video. Without
        that either, the masks are drawn on gray.
        """
        return self._render_frame(self._normalize_index(index), self.shape)

    def __getstate__(self) -> dict[str, object]:
        """Omit the open decoders, which cannot be pickled or copied."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def _repr_png_(self) -> bytes:
        """Notebooks show the first, middle and last frames."""
        frames = np.unique(np.linspace(0, len(self) - 1, PREVIEW_FRAME_COUNT).astype(int)).tolist()
        shape = compute_display_size(self.shape, PREVIEW_FRAME_SIZE)
        images, buffer = [self._render_frame(frame, shape) for frame in frames], BytesIO()
        PillowImage.fromarray(np.hstack(images)).save(buffer, "PNG")
        return buffer.getvalue()

    @cached_property
    def _source(self) -> FrameSource | None:
        video = self._record.open_video() if self._record else None
        return FrameSource(video, FRAME_CACHE_BYTES) if video else None

    @cached_property
    def _overlay(self) -> FrameSource | None:
        path = self._overlay_path
        return FrameSource(open_video(path), FRAME_CACHE_BYTES) if path and path.is_file() else None

    def _render_frame(self, frame: int, shape: Shape) -> Image:
        if self._source is not None:
            image = self._source.read_frame(frame)
        elif self._overlay is not None:
            return box_ops.resize_image(self._overlay.read_frame(frame), shape)
        else:
            image = np.full((*shape, 3), BACKGROUND_GRAY, np.uint8)
        return draw_masks(image, self.labels(frame), self.objects, shape)


def read_run_result(run_directory: Path, video: str) -> Result:
    return Result(
        **vars(read_result(get_result_path(run_directory, video))),
        _record=read_record(run_directory, video),
        _overlay_path=(run_directory / "overlays" / f"{video}.mp4").absolute(),
    )
