"""Converts a decoded video frame to the pixels that a player shows."""

import struct
from dataclasses import dataclass
from typing import Self

import av
import cv2
import numpy as np

from vosflow.data.tone_mapping import HLG, PQ, tone_map
from vosflow.structures.types import Array, Shape

_BT2020_PRIMARIES = 9  # ITU-T H.273


@dataclass(frozen=True)
class DisplayTransform:
    """The container's crop, then the pixel aspect ratio, then the display matrix."""

    crop: tuple[int, ...]  # pixels removed at the top, bottom, left and right
    pixel_aspect_ratio: float
    is_transposed: bool
    row_step: int
    column_step: int

    @classmethod
    def from_stream(cls, stream: av.VideoStream) -> Self:
        context = stream.codec_context
        cropping = context.coded_side_data.get("frame_cropping", bytes(16))
        crop = struct.unpack("<4I", cropping[:16])
        if crop[0] + crop[1] >= context.height or crop[2] + crop[3] >= context.width:
            crop = 0, 0, 0, 0
        # The matrix maps a stored (x, y) to (a x + c y, b x + d y).
        matrix = context.coded_side_data.get("display_matrix")
        a, b, _, c, d = struct.unpack("=5i", matrix[:20]) if matrix else (1, 0, 0, 0, 1)
        is_transposed = abs(b) + abs(c) > abs(a) + abs(d)
        x_scale, y_scale = (c, b) if is_transposed else (a, d)
        return cls(
            crop=crop,
            pixel_aspect_ratio=float(stream.sample_aspect_ratio or 1),
            is_transposed=is_transposed,
            row_step=-1 if y_scale < 0 else 1,
            column_step=-1 if x_scale < 0 else 1,
        )

    def compute_shape(self, frame: av.VideoFrame) -> Shape:
        height, width = self._compute_scaled_shape(frame)
        return (width, height) if self.is_transposed else (height, width)

    def convert_frame(self, frame: av.VideoFrame) -> Array:
        """Return (height, width[, 3]) samples: uint16 if `is_raw_intensity(frame)`, else uint8."""
        pixels: Array
        if is_raw_intensity(frame):
            pixels = frame.to_ndarray(format="rgb48le" if frame.format.is_rgb else "gray16le")
        elif frame.color_trc in (PQ, HLG):
            is_bt2020 = frame.color_primaries == _BT2020_PRIMARIES
            pixels = tone_map(frame.to_ndarray(format="rgb48le"), frame.color_trc, is_bt2020)
        else:
            pixels = frame.to_ndarray(format="rgb24")
        top, bottom, left, right = self.crop
        pixels = pixels[top : frame.height - bottom, left : frame.width - right]
        height, width = self._compute_scaled_shape(frame)
        if width != pixels.shape[1]:
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        if self.is_transposed:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: self.row_step, :: self.column_step]

    def _compute_scaled_shape(self, frame: av.VideoFrame) -> Shape:
        top, bottom, left, right = self.crop
        width = round((frame.width - left - right) * self.pixel_aspect_ratio)
        return frame.height - top - bottom, max(width, 1)


def is_raw_intensity(frame: av.VideoFrame) -> bool:
    """Whether the samples are a sensor's 16-bit counts, which may use only part of that range."""
    components = frame.format.components
    is_gray_or_rgb = len(components) == 1 or frame.format.is_rgb
    return is_gray_or_rgb and components[0].bits == 16 and frame.color_trc not in (PQ, HLG)


def compute_checksum(frame: av.VideoFrame) -> int:
    """Sum a sparse grid of the first plane's bytes, which excludes the padding of its rows."""
    plane = frame.planes[0]
    rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
    return int(rows[::4, : plane.width // 8 * 8 : 3].sum(dtype=np.uint64))
