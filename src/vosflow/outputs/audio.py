"""Copies an interval of a video file's audio into a video that is being written."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

type Packet = av.Packet[Any]

# Interleaving is loose, so one audio stream's packets may come this long after another's.
MAX_STREAM_LAG_SECONDS = 2
AAC_SAMPLE_RATE = 48_000
AAC_BITS_PER_SECOND_PER_CHANNEL = 96_000


class AudioCopier:
    """Interleaves audio packets with the video. Times are seconds from the source's first frame."""

    def __init__(self, output: OutputContainer, start_time: float, end_time: float) -> None:
        self._output, self._start_time, self._end_time = output, start_time, end_time
        self._streams: dict[int, av.AudioStream] = {}
        self._resamplers: dict[tuple[int, str, str, int], av.AudioResampler] = {}
        self._packet_times: Iterator[float] = iter(())
        self._copied_time = -float("inf")

    def add_source(self, source: InputContainer, first_frame_time: float) -> None:
        """Add each decodable audio stream of `source`, whose first frame has the given timestamp."""
        streams = [stream for stream in source.streams.audio if _is_decodable(stream)]
        self._streams = {stream.index: self._add_stream(stream) for stream in streams}
        if streams:
            self._packet_times = self._copy_packets(source.demux(*streams), first_frame_time)

    def copy_until(self, time: float) -> None:
        while self._copied_time < time:
            self._copied_time = next(self._packet_times, float("inf"))

    def finish(self) -> None:
        self.copy_until(self._end_time + MAX_STREAM_LAG_SECONDS)
        for stream in self._streams.values():
            if stream.codec_context.is_open:
                self._output.mux(stream.encode())

    def _add_stream(self, source: av.AudioStream) -> av.AudioStream:
        if _is_copied(source):
            return self._output.add_stream_from_template(source)
        channel_count = source.codec_context.channels
        stream = self._output.add_stream("aac", AAC_SAMPLE_RATE)
        stream.codec_context.layout = {1: "mono", 6: "5.1"}.get(channel_count, "stereo")
        stream.codec_context.bit_rate = AAC_BITS_PER_SECOND_PER_CHANNEL * min(channel_count, 6)
        stream.codec_context.time_base = Fraction(1, AAC_SAMPLE_RATE)
        return stream

    def _copy_packets(self, packets: Iterator[Packet], first_frame_time: float) -> Iterator[float]:
        """Mux each packet that overlaps the interval, and yield every packet's time."""
        last_dts: dict[int, int] = {}
        for packet in packets:
            if packet.pts is None or packet.time_base is None or packet.stream is None:
                continue
            source, time_base = packet.stream, packet.time_base
            time = float(packet.pts * time_base) - first_frame_time
            duration = float((packet.duration or 0) * time_base)
            pts = packet.pts - round((first_frame_time + self._start_time) / time_base)
            # The packet before the interval primes the decoder; its negative timestamp hides it.
            is_selected = self._start_time - 2 * duration <= time < self._end_time
            if is_selected and pts > last_dts.get(source.index, pts - 1):
                packet.pts = packet.dts = last_dts[source.index] = pts
                # A damaged packet, such as the first of a cut recording, must not cost the video.
                with suppress(av.InvalidDataError):
                    self._mux_packet(packet, source)
            yield time

    def _mux_packet(self, packet: Packet, source: av.AudioStream) -> None:
        stream = self._streams[source.index]
        if _is_copied(source):
            packet.stream = stream
            self._output.mux(packet)
            return
        for frame in source.decode(packet):
            # A broadcast can change its channel layout mid-stream, which a resampler cannot follow.
            key = source.index, frame.format.name, frame.layout.name, frame.sample_rate
            if key not in self._resamplers:
                layout = stream.codec_context.layout
                self._resamplers[key] = av.AudioResampler("fltp", layout, AAC_SAMPLE_RATE)
            for resampled in self._resamplers[key].resample(frame):
                self._output.mux(stream.encode(resampled))


@contextmanager
def open_audio_copier(
    path: Path | None, output: OutputContainer, start_time: float, end_time: float
) -> Iterator[AudioCopier]:
    """Add the audio streams of the video file at `path`, if there are any, to `output`."""
    copier = AudioCopier(output, start_time, end_time)
    if path is None:
        yield copier
        return
    with _open_container(path) as source:
        if source.streams.audio:
            copier.add_source(source, _read_first_frame_time(path))
        yield copier


@contextmanager
def _open_container(path: Path) -> Iterator[InputContainer]:
    with (
        path.open("rb") as file,
        av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
    ):
        yield container


def _read_first_frame_time(path: Path) -> float:
    with _open_container(path) as source:
        stream = source.streams.best("video")
        assert isinstance(stream, av.VideoStream)
        return next(source.decode(stream)).time or 0.0


def _is_decodable(stream: av.AudioStream) -> bool:
    return stream.codec_context is not None and stream.codec_context.channels > 0


def _is_copied(stream: av.AudioStream) -> bool:
    """AAC is the only codec that every browser and editor plays from MP4 and QuickTime files."""
    return stream.codec_context.codec.canonical_name == "aac"
