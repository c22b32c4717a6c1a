"""Divides a job's threads among its videos, where one video cannot keep them all busy."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from vosflow.data.sequences import VideoSequence
from vosflow.utils.concurrency import get_thread_count

# Concurrent videos together have no more pixels in a frame than this, which bounds their memory.
MAX_CONCURRENT_PIXELS = 1920 * 1080


def process_sequences(
    process: Callable[[VideoSequence], None], sequences: Sequence[VideoSequence], thread_safe: bool
) -> None:
    """Call `process` on each sequence. If it is `thread_safe`, the longest sequences start first."""
    pixel_count = max((math.prod(sequence.video.shape) for sequence in sequences), default=1)
    thread_count = min(get_thread_count(), len(sequences), MAX_CONCURRENT_PIXELS // pixel_count)
    if not thread_safe or thread_count < 2:
        for sequence in sequences:
            process(sequence)
        return
    longest_first = sorted(sequences, key=lambda item: -len(item.video) * len(item.objects))
    with ThreadPoolExecutor(thread_count) as executor:
        list(executor.map(process, longest_first))
