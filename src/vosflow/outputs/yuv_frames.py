"""Source frames as BT.709 YUV planes, without a conversion to RGB and back where none is needed."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from vosflow.data.frame_display import DisplayTransform
from vosflow.data.intensity import convert_to_rgb
from vosflow.data.stack_reader import STACK_SUFFIXES
from vosflow.data.tone_mapping import HLG, PQ
from vosflow.data.video_decoder import decode_stored_frames
from vosflow.data.video_reader import VideoReader
from vosflow.outputs.visualization import Color, resize_for_display
from vosflow.structures.types import Array, Image, Shape

NEUTRAL_CHROMA = 128
# Matrix coefficients of ITU-T H.273. FFmpeg reads an unspecified matrix (2) as BT.601.
_BT709_MATRIX, _BT601_MATRICES = 1, (2, 5, 6)
# The weights of BT.601's centered U and V in the change of Y, and in BT.709's U and V.
_BT601_TO_BT709 = (-0.115550, -0.207938), (1.018640, 0.114618), (0.075049, 1.025327)
_RGB_TO_BT709 = np.array(
    [[46.559, 156.629, 15.812], [-25.664, -86.336, 112.0], [112.0, -101.730, -10.270]]
)


def is_video_file(video: VideoReader) -> bool:
    return not video.files and video.path.suffix.lower() not in STACK_SUFFIXES


def select_pixel_format(shape: Shape) -> str:
    """4:2:0 subsampling cannot represent an odd width or height."""
    return "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"


def get_planes(frame: av.VideoFrame) -> list[Array]:
    """Return a (height, width) view of each plane of a planar frame."""
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


def create_frame(shape: Shape, pixel_format: str, values: Sequence[Array | int]) -> av.VideoFrame:
    """Return a new frame whose planes are filled from `values`."""
    frame = av.VideoFrame(shape[1], shape[0], pixel_format)
    for plane, value in zip(get_planes(frame), values, strict=True):
        plane[:] = value
    return frame


def convert_to_frame(pixels: Array, pixel_format: str) -> av.VideoFrame:
    """Convert uint8 RGB or RGBA `pixels` to limited-range BT.709."""
    source_format = "rgba" if pixels.shape[2] == 4 else "rgb24"
    return av.VideoFrame.from_numpy_buffer(pixels, source_format).reformat(
        format=pixel_format,
        dst_colorspace=Colorspace.ITU709,
        src_color_range=ColorRange.JPEG,
        dst_color_range=ColorRange.MPEG,
        threads=1,
    )


@cache
def convert_color(rgb: Color) -> tuple[int, ...]:
    """Return the limited-range BT.709 Y, U and V of an RGB color from 0 to 255."""
    offsets = 16, NEUTRAL_CHROMA, NEUTRAL_CHROMA
    return tuple(round(value) for value in _RGB_TO_BT709 @ rgb / 255 + offsets)


class SourceFrame:
    """A frame as it is displayed."""

    def __init__(self, image: Image) -> None:
        self.image = image

    def copy_to_yuv(self, shape: Shape) -> av.VideoFrame:
        """Return a writable limited-range BT.709 frame of `shape` (height, width)."""
        return convert_to_frame(resize_for_display(self.image, shape), select_pixel_format(shape))


class _DecodedFrame(SourceFrame):
    """A frame of a video file, which is converted to RGB only on demand."""

    def __init__(
        self, frame: av.VideoFrame, transform: DisplayTransform, video: VideoReader
    ) -> None:
        self._frame, self._transform, self._video = frame, transform, video

    @cached_property
    def image(self) -> Image:  # type: ignore[override]
        pixels = self._transform.convert_frame(self._frame)
        return convert_to_rgb(pixels, self._video.intensity_range)

    def copy_to_yuv(self, shape: Shape) -> av.VideoFrame:
        frame, transform = self._frame, self._transform
        if (
            not frame.format.name.startswith("yuv")
            or frame.colorspace not in (_BT709_MATRIX, *_BT601_MATRICES)
            or frame.color_trc in (PQ, HLG)
            or any(transform.crop)
        ):
            return super().copy_to_yuv(shape)
        height, width = shape[::-1] if transform.is_transposed else shape
        pixel_format = select_pixel_format(shape)
        is_full_range = frame.color_range == ColorRange.JPEG
        # This returns the same frame if it already has the size, format and range.
        frame = frame.reformat(
            width,
            height,
            pixel_format,
            interpolation="AREA",
            src_color_range=frame.color_range,
            dst_color_range=ColorRange.MPEG if is_full_range else frame.color_range,
            threads=1,
        )
        # The decoder predicts later frames from its own planes, so they are copied.
        output = create_frame(shape, pixel_format, list(map(self._orient_plane, get_planes(frame))))
        if self._frame.colorspace != _BT709_MATRIX:
            _convert_bt601_planes(*get_planes(output))
        return output

    def _orient_plane(self, plane: Array) -> Array:
        transform = self._transform
        if transform.is_transposed:
            plane = cv2.transpose(plane)
        if transform.column_step < 0:
            plane = cv2.flip(plane, 1)
        return plane[:: transform.row_step]


def read_source_frames(video: VideoReader) -> Iterator[SourceFrame]:
    """Yield every selected frame of `video`."""
    if not is_video_file(video):
        return map(SourceFrame, video.read(range(len(video))))
    frames = decode_stored_frames(video.path, video.seek_points, video.numbers)
    return (_DecodedFrame(frame, transform, video) for frame, transform in frames)


def _convert_bt601_planes(y: Array, u: Array, v: Array) -> None:
    """Convert to BT.709 in place. FFmpeg would go through RGB, which takes several times as long."""
    change, u[:], v[:] = [
        cv2.addWeighted(u, u_weight, v, v_weight, NEUTRAL_CHROMA * (1 - u_weight - v_weight))
        for u_weight, v_weight in _BT601_TO_BT709
    ]
    change = cv2.resize(change, y.shape[::-1], interpolation=cv2.INTER_NEAREST)
    cv2.addWeighted(y, 1, change, 1, -NEUTRAL_CHROMA, y)
