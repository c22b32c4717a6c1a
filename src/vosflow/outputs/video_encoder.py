"""Encodes frames at their source's timestamps, as tagged BT.709 video with the source's audio."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from vosflow.structures.types import Image, Shape

if TYPE_CHECKING:
    import av

MIN_TIMESCALE = 90_000  # ticks per second
DEFAULT_FRAME_PERIOD = 1 / 24  # seconds, for a video of one frame


@dataclass(frozen=True)
class VideoFormat:
    container: str
    codec: str
    options: Mapping[str, str]
    pixel_format: str | None = None  # by default, 8-bit 4:2:0, or 4:4:4 for an odd size
    is_full_range: bool = False


PREVIEW_FORMAT = VideoFormat("mp4", "libx264", {"preset": "superfast", "crf": "23", "bf": "0"})


def write_video(
    path: Path,
    images: Iterable[Image],
    times: Sequence[float],
    shape: Shape,
    audio_source: Path | None = None,
) -> None:
    """Encode RGB `images` in PREVIEW_FORMAT. The other parameters are `open_video_writer`'s."""
    from vosflow.outputs.yuv_frames import SourceFrame

    with open_video_writer(path, times, shape, PREVIEW_FORMAT, audio_source) as write_frame:
        for image in images:
            write_frame(SourceFrame(image).copy_to_yuv(shape))


@contextmanager
def open_video_writer(
    path: Path,
    times: Sequence[float],
    shape: Shape,
    video_format: VideoFormat,
    audio_source: Path | None = None,
) -> Iterator[Callable[["av.VideoFrame"], None]]:
    """Yield a function that encodes the next frame, of `shape` (height, width), in the format's pixels.

    `times` are seconds from the source's first frame; the output starts at `times[0]`.
    The audio of the video file `audio_source` is included for the same interval.
    """
    import av

    from vosflow.outputs.audio import open_audio_copier

    frame_rate = _estimate_frame_rate(times)
    # Each frame of a constant rate lasts a whole number of ticks, or editors report a variable rate.
    time_base = Fraction(1, frame_rate.numerator * math.ceil(MIN_TIMESCALE / frame_rate.numerator))
    end_time = times[-1] + float(1 / frame_rate)
    intervals, pts = pairwise([*times, end_time]), -1

    def write_frame(frame: av.VideoFrame) -> None:
        nonlocal pts
        time, next_time = next(intervals)
        frame.pts = pts = max(round((time - times[0]) / time_base), pts + 1)
        frame.duration = max(round((next_time - time) / time_base), 1)
        frame.time_base = time_base
        # ProRes takes its tags from each frame.
        codec = stream.codec_context
        frame.colorspace, frame.color_range = codec.colorspace, codec.color_range
        frame.color_primaries, frame.color_trc = codec.color_primaries, codec.color_trc
        container.mux(stream.encode(frame))
        audio.copy_until(time)

    with path.open("wb") as file, av.open(file, "w", format=video_format.container) as container:
        stream = _add_video_stream(container, video_format, shape, frame_rate, time_base)
        with open_audio_copier(audio_source, container, times[0], end_time) as audio:
            yield write_frame
            container.mux(stream.encode())
            audio.finish()


def _estimate_frame_rate(times: Sequence[float]) -> Fraction:
    period = float(np.median(np.diff(times))) if len(times) > 1 else DEFAULT_FRAME_PERIOD
    return 1 / Fraction(max(period, 1e-5)).limit_denominator(120_000)


def _add_video_stream(
    container: "av.container.OutputContainer",
    video_format: VideoFormat,
    shape: Shape,
    frame_rate: Fraction,
    time_base: Fraction,
) -> "av.VideoStream":
    import av
    from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

    from vosflow.outputs.yuv_frames import select_pixel_format

    stream = container.add_stream(video_format.codec, frame_rate, dict(video_format.options))
    assert isinstance(stream, av.VideoStream)
    codec = stream.codec_context
    codec.height, codec.width = shape
    codec.pix_fmt = video_format.pixel_format or select_pixel_format(shape)
    codec.thread_count = cv2.getNumThreads()
    codec.colorspace = Colorspace.ITU709
    codec.color_range = ColorRange.JPEG if video_format.is_full_range else ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    stream.time_base = codec.time_base = time_base
    return stream
