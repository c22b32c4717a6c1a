"""Random access to a video's frames, fast for playback and for stepping in either direction."""

import threading
from collections import OrderedDict
from collections.abc import Iterator

from vosflow.data.video_reader import VideoReader
from vosflow.structures.types import Image

CACHE_BYTES = 400 << 20
# Decoding this many frames ahead is cheaper than seeking. Stepping backward decodes as many.
WINDOW_LENGTH = 24


class FrameSource:
    """An LRU cache in front of one open decoder. Thread-safe."""

    def __init__(self, video: VideoReader, cache_bytes: int = CACHE_BYTES) -> None:
        self._video = video
        self._capacity = max(cache_bytes // (3 * video.shape[0] * video.shape[1]), 2)
        self._cache: OrderedDict[int, Image] = OrderedDict()
        self._decoder: Iterator[Image] | None = None
        self._next_frame = 0
        self._lock = threading.Lock()

    def read_frame(self, frame: int) -> Image:
        """Return the (height, width, 3) RGB image at an index among the selected frames."""
        with self._lock:
            if frame not in self._cache:
                self._decode_until(frame)
            self._cache.move_to_end(frame)
            return self._cache[frame]

    def _decode_until(self, frame: int) -> None:
        # Detached while in use, so that a decoder that raised is not used again.
        decoder, self._decoder = self._decoder, None
        if decoder is None or not 0 <= frame - self._next_frame <= WINDOW_LENGTH:
            is_stepping_back = frame + 1 in self._cache and not self._video.files
            self._next_frame = max(frame - WINDOW_LENGTH, 0) if is_stepping_back else frame
            decoder = self._video.read(range(self._next_frame, len(self._video)))
        for index in range(self._next_frame, frame + 1):
            self._cache[index] = next(decoder)
            self._cache.move_to_end(index)
            if len(self._cache) > self._capacity:
                self._cache.popitem(last=False)
        self._decoder, self._next_frame = decoder, frame + 1
