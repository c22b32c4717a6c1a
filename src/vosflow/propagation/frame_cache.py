"""Streams a video in segments between keyframes, and caches the detector's features."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import batched
from typing import Any, cast

from vosflow.backends.protocols import ConditionalDetector, SupportsRegions
from vosflow.data.video_reader import VideoReader
from vosflow.structures import box_ops
from vosflow.structures.detection import Detection
from vosflow.structures.mask_ops import REFERENCE_SIZE
from vosflow.structures.schemas import OpticalFlow
from vosflow.structures.types import Image
from vosflow.utils.concurrency import prefetch_items
from vosflow.utils.scheduler import Task, TaskCache, resolve_value

# Consecutive frames in tracking order. The last is also the first of the next segment.
type Segment = dict[int, Image]

MAX_LOOKAHEAD = 4  # segments


@contextmanager
def open_segments(
    video: VideoReader,
    frames: Sequence[int],
    keyframes: Container[int],
    lookahead: int,
    prefetch: Callable[[Segment], object],
) -> Iterator[Iterator[Segment]]:
    """Yields an iterator over `frames`, split at `keyframes` and decoded on another thread.

    `prefetch` is called for `lookahead` segments at a time, before the previous group is yielded,
    so that the network calls that it starts share a batch.
    """
    lookahead = min(max(lookahead, 1), MAX_LOOKAHEAD)

    def read_segments() -> Iterator[Segment]:
        segment = {}
        for frame, image in zip(frames, video.read(frames), strict=True):
            segment[frame] = image
            if len(segment) > 1 and frame in keyframes:
                yield segment
                segment = {frame: image}

    def delay_segments(segments: Iterator[Segment]) -> Iterator[Segment]:
        previous_group: Sequence[Segment] = ()
        for group in batched(segments, lookahead):
            for segment in group:
                prefetch(segment)
            yield from previous_group
            previous_group = group
        yield from previous_group

    with prefetch_items(read_segments(), lookahead) as segments:
        yield delay_segments(segments)


class FrameCache:
    """The images, features and flow fields that the trackers of one video share."""

    def __init__(
        self,
        video: VideoReader,
        flow: OpticalFlow,
        detector: ConditionalDetector,
        margin: float | None,
    ) -> None:
        """`margin`, in pixels at 480p, surrounds the `expected` boxes; None encodes frames whole."""
        self.video, self.detector, self.shots = video, detector, flow.motion.shot
        self.margin = margin if isinstance(detector, SupportsRegions) else None
        self.get_flow_field = lru_cache(32)(flow.field)
        self.expected: list[Detection | None] = []  # None for an object that may be anywhere
        self._prompt_frames: set[int] = set()
        self._images: Segment = {}
        self._features = TaskCache(self._encode_frame)

    def start_pass(self, prompt_frames: set[int]) -> None:
        """Drops all features but those of prompt frames, which do not depend on earlier passes."""
        for frame in self._features.tasks.keys() - (self._prompt_frames & prompt_frames):
            del self._features.tasks[frame]
        self._prompt_frames, self._images = prompt_frames, {}
        for frame in sorted(prompt_frames):
            self.get_features(frame)

    def add_segment(self, segment: Segment) -> None:
        """Keeps the images of `segment`. If frames are encoded whole, starts on its last one."""
        self._images |= segment
        if self.margin is None:
            self.get_features(next(reversed(segment)))

    def get_image(self, frame: int) -> Image:
        image = self._images.get(frame)
        return self.video.read_frame(frame) if image is None else image

    def get_features(self, frame: int) -> Task[Any]:
        return self._features.get_task(frame)

    def evict_frames(self, direction: int, oldest_frame: int) -> None:
        """Drops what precedes `oldest_frame` in `direction`, except the prompts' features."""
        for cache, retained in (self._images, ()), (self._features.tasks, self._prompt_frames):
            for frame in [frame for frame in cache if direction * (frame - oldest_frame) < 0]:
                if frame not in retained:
                    del cache[frame]

    async def _encode_frame(self, frame: int) -> Any:
        image, shape = self.get_image(frame), self.video.shape
        expected = [detection for detection in self.expected if detection]
        if self.margin is None or frame in self._prompt_frames or None in self.expected:
            return await resolve_value(self.detector.encode(image))
        margin = self.margin * min(shape) / REFERENCE_SIZE
        regions = [
            replace(item, box=box_ops.expand_box(item.box, margin, shape)) for item in expected
        ]
        return await resolve_value(
            cast(SupportsRegions, self.detector).encode_regions(image, regions)
        )
