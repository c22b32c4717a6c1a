"""Video files, indexed once and then decoded in any order through PyAV."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from vosflow.data.frame_display import DisplayTransform, compute_checksum, is_raw_intensity
from vosflow.data.limits import check_frame_count, check_frame_size, format_size
from vosflow.errors import VosflowError
from vosflow.structures.types import Array, Shape

# A keyframe's number in the file, its presentation timestamp, and its checksum.
type SeekPoint = tuple[int, int, int]

REVERSE_BUFFER_FRAMES = 12
# Decoding this many frames costs about as much as a seek.
MIN_SEEK_DISTANCE = 16
# A seek may land after its target, notably in MPEG-TS and MPEG-PS. The attempts aim this many
# seek points earlier.
_SEEK_BACKOFFS = 0, 1, 4
_MAX_REORDER_DEPTH = 16


class FrameIndex(NamedTuple):
    shape: Shape
    times: list[float]  # seconds since the first frame
    seek_points: list[SeekPoint]
    is_8_bit: bool


class _NumberedFrame(NamedTuple):
    number: int
    frame: av.VideoFrame
    transform: DisplayTransform


def has_video_stream(path: Path) -> bool:
    with suppress(VosflowError), _open_stream(path) as (_, stream):
        return stream.codec_context.width > 0
    return False


def index_frames(path: Path) -> FrameIndex:
    """Decode the whole file, since the header of a damaged one lists frames that it lacks."""
    timestamps: list[int | None] = []
    seek_points: list[SeekPoint] = []
    with _open_stream(path) as (container, stream):
        check_frame_size(path, (stream.codec_context.height, stream.codec_context.width))
        check_frame_count(path, stream.frames)
        transform = DisplayTransform.from_stream(stream)
        end_times: dict[int, float] = {}
        try:
            for number, frame in enumerate(_decode_stream(container, stream, end_times)):
                if number == 0:
                    shape, is_8_bit = transform.compute_shape(frame), not is_raw_intensity(frame)
                    check_frame_size(path, shape)
                check_frame_count(path, number + 1)
                if frame.is_corrupt:
                    raise VosflowError(f"{path}: frame {number} is damaged")
                if (frame_shape := transform.compute_shape(frame)) != shape:
                    sizes = f"{format_size(frame_shape)}, but frame 0 is {format_size(shape)}"
                    raise VosflowError(f"{path}: frame {number} is {sizes}")
                timestamps.append(frame.pts)
                distance = number - (seek_points[-1][0] if seek_points else 0)
                if frame.key_frame and frame.pts is not None and distance >= MIN_SEEK_DISTANCE:
                    seek_points.append((number, frame.pts, compute_checksum(frame)))
        except av.FFmpegError as error:
            number = _find_damaged_frame(path, default=len(timestamps))
            raise VosflowError(
                f"{path}: frame {number} is damaged or truncated ({error.strerror})"
            ) from error
        if not timestamps:
            raise VosflowError(f"{path}: holds no frame that can be decoded")
        times = _compute_times(stream, timestamps)
        _check_complete(path, container, stream, times, end_times)
    return FrameIndex(shape, times, seek_points, is_8_bit)


def decode_frames(
    path: Path, seek_points: Sequence[SeekPoint], numbers: Sequence[int]
) -> Iterator[Array]:
    """Yield the displayed samples of the frames `numbers`, which ascend or descend."""
    if len(numbers) > 1 and numbers[0] > numbers[-1]:
        for start in range(0, len(numbers), REVERSE_BUFFER_FRAMES):
            ascending = numbers[start : start + REVERSE_BUFFER_FRAMES][::-1]
            yield from reversed(list(decode_frames(path, seek_points, ascending)))
        return
    for frame, transform in decode_stored_frames(path, seek_points, numbers):
        yield transform.convert_frame(frame)


def decode_stored_frames(
    path: Path, seek_points: Sequence[SeekPoint], numbers: Sequence[int]
) -> Iterator[tuple[av.VideoFrame, DisplayTransform]]:
    """Yield the frames `numbers`, which ascend, as the file stores them."""
    current = None
    for number in numbers:
        point_count = bisect_right(seek_points, number, key=lambda point: point[0])
        keyframe_number = seek_points[point_count - 1][0] if point_count else 0
        if current is None or keyframe_number - current.number > MIN_SEEK_DISTANCE:
            frames = _decode_from_seek_point(path, seek_points, point_count - 1)
        if current is None or current.number != number:
            current = next((decoded for decoded in frames if decoded.number == number), None)
        if current is None:
            raise VosflowError(f"{path}: has no frame {number}; it changed during the run")
        yield current.frame, current.transform


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        # With a file object and no protocols, FFmpeg opens no URL from the name or the content.
        with (
            path.open("rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
        ):
            if not container.streams.video:
                raise VosflowError(f"{path}: holds no video")
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise VosflowError(f"{path}: FFmpeg has no decoder for its video stream")
            stream.codec_context.thread_type = "AUTO"
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise VosflowError(
            f"{path}: cannot be read as a video; it may be truncated ({error.strerror})"
        ) from error


def _decode_stream(
    container: InputContainer, stream: av.VideoStream, end_times: dict[int, float] | None = None
) -> Iterator[av.VideoFrame]:
    """Decode from the current position, recording each stream's end time (s) in `end_times`."""
    has_keyframe = False
    for packet in container.demux():
        timestamp = packet.dts if packet.pts is None else packet.pts
        if end_times is not None and timestamp is not None and packet.time_base:
            end_time = float((timestamp + (packet.duration or 0)) * packet.time_base)
            end_times[packet.stream_index] = max(end_time, end_times.get(packet.stream_index, 0))
        if packet.stream_index == stream.index:
            has_keyframe = has_keyframe or packet.is_keyframe
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError:
                # A broadcast recording starts, and a seek may land, between two keyframes.
                if has_keyframe:
                    raise


def _decode_from_seek_point(
    path: Path, seek_points: Sequence[SeekPoint], point_index: int
) -> Iterator[_NumberedFrame]:
    """Yield numbered frames, starting at or before `seek_points[point_index]` (-1 for frame 0).

    Timestamps alone do not identify frames after a seek, since some demuxers then guess them.
    Counting starts at a keyframe whose timestamp and checksum both match the index.
    """
    numbers = {(pts, checksum): number for number, pts, checksum in seek_points}
    for backoff in _SEEK_BACKOFFS:
        if backoff > point_index:
            break
        target_number = seek_points[point_index][0]
        with _open_stream(path) as (container, stream), suppress(av.FFmpegError):
            container.seek(seek_points[point_index - backoff][1], stream=stream)
            frames = _decode_stream(container, stream)
            # Searching longer than this would cost more than decoding from frame 0.
            for frame in islice(frames, target_number):
                if frame.key_frame and frame.pts is not None:
                    number = numbers.get((frame.pts, compute_checksum(frame)))
                    if number is not None and number <= target_number:
                        yield from _number_frames(stream, chain([frame], frames), number)
                        return
                    if number is not None:
                        break
    with _open_stream(path) as (container, stream):
        yield from _number_frames(stream, _decode_stream(container, stream), 0)


def _number_frames(
    stream: av.VideoStream, frames: Iterator[av.VideoFrame], first_number: int
) -> Iterator[_NumberedFrame]:
    transform = DisplayTransform.from_stream(stream)
    for number, frame in enumerate(frames, first_number):
        yield _NumberedFrame(number, frame, transform)


def _find_damaged_frame(path: Path, default: int) -> int:
    """Return the display position of the first packet that fails to decode."""
    with suppress(VosflowError), _open_stream(path) as (container, stream):
        # Frame threads report an error several packets late.
        stream.codec_context.thread_type = "SLICE"
        packets = container.demux(stream)
        timestamps: list[int | None] = []
        for packet in packets:
            try:
                stream.decode(packet)
            except av.FFmpegError:
                if packet.pts is None or None in timestamps:
                    return len(timestamps)
                timestamps += [later.pts for later in islice(packets, _MAX_REORDER_DEPTH)]
                return sum(pts is not None and pts < packet.pts for pts in timestamps)
            timestamps.append(packet.pts)
    return default


def _compute_times(stream: av.VideoStream, timestamps: list[int | None]) -> list[float]:
    """Return increasing times in seconds, from the frame rate if timestamps are missing or repeat."""
    # AVI stores timestamps in decoding order, hence the sort.
    ordered = sorted({pts for pts in timestamps if pts is not None})
    if len(ordered) == len(timestamps) and stream.time_base:
        return [float((pts - ordered[0]) * stream.time_base) for pts in ordered]
    frame_rate = stream.guessed_rate or Fraction(25)
    return [float(number / frame_rate) for number in range(len(timestamps))]


def _check_complete(
    path: Path,
    container: InputContainer,
    stream: av.VideoStream,
    times: list[float],
    end_times: dict[int, float],
) -> None:
    """Raise if every stream ends before the duration that the header declares for the video.

    Some containers declare only the longest stream's duration, which may be the audio's.
    """
    time_base = float(stream.time_base or 0)
    if container.format.name == "avi":
        declared_end = stream.frames * time_base
    elif stream.duration:
        declared_end = stream.duration * time_base
        # ASF counts its duration from 0, and other containers from the stream's start.
        if container.format.name != "asf":
            declared_end += (stream.start_time or 0) * time_base
    elif clock := stream.metadata.get("DURATION"):
        fields = reversed(clock.split(":"))
        declared_end = sum(float(field) * 60**power for power, field in enumerate(fields))
    else:
        declared_end = (container.duration or 0) / av.time_base
    end_time = max([times[-1], *end_times.values()])
    longest_period = max((second - first for first, second in pairwise(times)), default=0)
    if declared_end - end_time > max(2 * longest_period, 0.1):
        raise VosflowError(
            f"{path}: truncated after frame {len(times) - 1}: it ends at {end_time:.2f} s "
            f"of {declared_end:.2f} s"
        )
