"""An H.264 video of three textured, rotating objects, with its true masks, for the benchmarks."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from vosflow.outputs.video_encoder import write_video
from vosflow.structures import rle
from vosflow.structures.schemas import Tracks
from vosflow.structures.types import Array, Shape

FRAME_RATE = 30
# The motion repeats after this many frames, so a long video needs no further encoding.
PERIOD = 50
OBJECT_COLORS = {1: (200, 30, 30), 2: (30, 200, 30), 3: (30, 30, 200)}


def parse_shape(size: str) -> Shape:
    width, height = map(int, size.split("x"))
    return height, width


def generate_texture(shape: Shape, seed: int) -> Array:
    random = np.random.default_rng(seed)
    texture = np.zeros((*shape, 3), np.uint8)
    for cell_size, amplitude in (128, 150), (16, 70), (3, 30):
        noise_shape = shape[0] // cell_size + 2, shape[1] // cell_size + 2, 3
        texture += cv2.resize(random.integers(0, amplitude, noise_shape, np.uint8), shape[::-1])
    return texture


def generate_video(
    path: Path, shape: Shape, frame_count: int, object_count: int = 3, pan_speed: int = 2
) -> Tracks:
    """Write the video and return its masks. The background moves `pan_speed` pixels a frame."""
    height, width = shape
    background = generate_texture((height, width + pan_speed * PERIOD), 0)
    texture = generate_texture(shape, 1) // 2
    foregrounds = {
        key: texture + np.array(color, np.uint8) // 2
        for key, color in list(OBJECT_COLORS.items())[:object_count]
    }
    masks = {}

    def generate_frames() -> Iterator[Array]:
        for frame in range(min(frame_count, PERIOD)):
            image = background[:, pan_speed * abs(frame - PERIOD // 2) :][:, :width].copy()
            for key, foreground in foregrounds.items():
                mask, phase = np.zeros(shape, np.uint8), 2 * np.pi * frame / PERIOD
                center = width * key / 4, height * (0.5 + 0.1 * np.sin(phase + key))
                ellipse = center, (width / 5, width / 9), 180 * frame / PERIOD
                cv2.ellipse(mask, ellipse, 1, cv2.FILLED)
                cv2.copyTo(foreground, mask, image)
                masks[frame, key] = rle.encode(mask.view(bool))
            yield image

    period_path = path.with_suffix(".period")
    times = [frame / FRAME_RATE for frame in range(min(frame_count, PERIOD))]
    write_video(period_path, generate_frames(), times, shape)
    repeat_packets(period_path, path, frame_count)
    period_path.unlink()
    return Tracks.from_rows(
        {"object": key, "frame": frame, "confidence": 0.9, "mask": masks[frame % PERIOD, key]}
        for frame in range(frame_count)
        for key in foregrounds
    )


def repeat_packets(source_path: Path, path: Path, frame_count: int) -> None:
    """Loop a video that has no B-frames until it has `frame_count` frames."""
    with av.open(source_path) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for frame in range(frame_count):
            original = packets[frame % len(packets)]
            packet = av.Packet(bytes(original))
            packet.stream, packet.is_keyframe = stream, original.is_keyframe
            packet.time_base, packet.duration = Fraction(1, FRAME_RATE), 1
            packet.pts = packet.dts = frame
            output.mux(packet)
