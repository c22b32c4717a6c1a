"""Overlaps the production of items, such as decoded frames, with their consumption."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cv2

_END: Any = object()
# More threads would contend for the interpreter lock, and each holds a frame.
MAX_THREADS = 4


def get_thread_count() -> int:
    """Returns the number of Python threads that suits the job's thread limit."""
    return min(cv2.getNumThreads(), MAX_THREADS)


@contextmanager
def prefetch_items[T](items: Iterable[T], depth: int) -> Iterator[Iterator[T]]:
    """Starts to iterate over `items` on another thread, up to `depth` ahead of the consumer."""
    source = iter(items)
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, source, _END) for _ in range(depth))

        def iter_results() -> Iterator[T]:
            while (item := futures.popleft().result()) is not _END:
                futures.append(executor.submit(next, source, _END))
                yield item

        yield iter_results()


def map_ordered[S, T](
    function: Callable[[S], T], items: Iterable[S], thread_count: int | None = None
) -> Iterator[T]:
    """Like `map`, but up to `thread_count` items ahead. The default follows the job's threads."""
    thread_count = thread_count or get_thread_count()
    if thread_count == 1:
        yield from map(function, items)
        return
    futures: deque[Future[T]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for item in items:
            futures.append(executor.submit(function, item))
            if len(futures) > thread_count:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)
