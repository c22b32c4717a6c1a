"""Runs coroutines on one thread pool, and batches the network calls that they await.

Per-track logic is written once, as a coroutine that awaits `call_batched`. With a batch size of 1
each call runs at once on its task's thread. With a larger one, calls wait until every task is
blocked, so that the batches, and hence their rounding, do not depend on thread timing.
"""

import inspect
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched, count
from queue import SimpleQueue
from typing import Any, overload

type MaybeAwaitable[T] = T | Awaitable[T]
type TaskPath = tuple[int, ...]

# Tracks that run at once each buffer frames, so their frames may have this many pixels in total.
MAX_CONCURRENT_PIXELS = 16 * 480 * 854
_thread_state = threading.local()


@dataclass(frozen=True)
class SchedulerLimits:
    worker_count: int = 1
    batch_size: int = 1

    def get_stream_count(self, frame_shape: tuple[int, int]) -> int:
        """Returns how many frame streams keep the workers busy, or a batch full, within memory."""
        saturating_count = self.batch_size if self.batch_size > 1 else 2 * self.worker_count - 1
        affordable_count = MAX_CONCURRENT_PIXELS // (frame_shape[0] * frame_shape[1])
        return max(min(saturating_count, affordable_count), 1)


@dataclass(frozen=True)
class _BatchRequest:
    function: Callable[[list[Any]], Sequence[Any]]
    item: Any
    key: Hashable
    size: int

    def __await__(self) -> Generator["_BatchRequest", Any, Any]:
        return (yield self)


class Task[T]:
    """A running coroutine. Awaiting it returns its result or raises its exception."""

    result: T

    def __init__(self, coroutine: Coroutine[Any, Any, T], path: TaskPath) -> None:
        self.coroutine = coroutine
        self.path = path  # position in the tree of tasks, which orders the items of a batch
        self.child_indices = count()
        self.is_done = False
        self.error: BaseException | None = None
        self.waiters: list[Task[Any]] = []

    def __await__(self) -> Generator["Task[T]", None, T]:
        if not self.is_done:
            yield self
        if self.error is not None:
            raise self.error
        return self.result


class Scheduler:
    """All bookkeeping, and every batch of more than one item, runs on the thread that calls `run`."""

    def __init__(self, limits: SchedulerLimits) -> None:
        self.limits = limits
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._ready: deque[tuple[Task[Any], Any, Exception | None]] = deque()
        self._blocked: list[tuple[Task[Any], _BatchRequest]] = []
        self._unfinished: dict[Task[Any], None] = {}
        self._running_count = 0
        self._is_stopped = False

    def run[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Runs `coroutine` and every task that it spawns to completion."""
        root = self.start_task(coroutine, ())
        pool = ThreadPoolExecutor(self.limits.worker_count)
        try:
            while self._events.qsize() or self._ready or self._running_count or self._blocked:
                self._run_next(pool)
        finally:
            self._is_stopped = True
            pool.shutdown()
            for task in reversed(self._unfinished):
                task.coroutine.close()
        if root.error is not None:
            raise root.error
        return root.result

    def start_task[T](self, coroutine: Coroutine[Any, Any, T], path: TaskPath) -> Task[T]:
        task = Task(coroutine, path)
        self._events.put(partial(self._on_started, task))
        return task

    def _run_next(self, pool: ThreadPoolExecutor) -> None:
        if self._ready and self._running_count < self.limits.worker_count:
            self._running_count += 1
            if self.limits.worker_count == 1:
                self._advance_task(*self._ready.popleft())
            else:
                pool.submit(self._advance_task, *self._ready.popleft())
        elif self._running_count or self._events.qsize():
            self._events.get()()
        else:
            self._run_batches()

    def _advance_task(self, task: Task[Any], value: Any, error: Exception | None) -> None:
        """Resumes `task` until it blocks or ends."""
        _thread_state.scheduler, _thread_state.task = self, task
        try:
            while not self._is_stopped:
                awaited = task.coroutine.throw(error) if error else task.coroutine.send(value)
                if isinstance(awaited, Task) or self.limits.batch_size > 1:
                    self._events.put(partial(self._on_blocked, task, awaited))
                    return
                [value], error = _call_batch_function([awaited])
        except StopIteration as stop:
            task.result = stop.value
        except BaseException as raised:  # re-raised by `_on_finished` or by whoever awaits the task
            task.error = raised
        self._events.put(partial(self._on_finished, task))

    def _on_started(self, task: Task[Any]) -> None:
        self._unfinished[task] = None
        self._ready.append((task, None, None))

    def _on_blocked(self, task: Task[Any], awaited: Task[Any] | _BatchRequest) -> None:
        self._running_count -= 1
        if isinstance(awaited, _BatchRequest):
            self._blocked.append((task, awaited))
        elif awaited.is_done:
            self._ready.append((task, None, None))
        else:
            awaited.waiters.append(task)

    def _on_finished(self, task: Task[Any]) -> None:
        self._running_count -= 1
        if task.error is not None and not isinstance(task.error, Exception):
            raise task.error
        del self._unfinished[task]
        task.is_done = True
        self._ready.extend((waiter, None, None) for waiter in task.waiters)
        task.waiters.clear()

    def _run_batches(self) -> None:
        groups = defaultdict(list)
        for task, request in sorted(self._blocked, key=lambda pair: (pair[1].size, pair[0].path)):
            groups[request.function, request.key].append((task, request))
        self._blocked.clear()
        for group in groups.values():
            for batch in batched(group, self.limits.batch_size):
                tasks, requests = zip(*batch, strict=True)
                values, error = _call_batch_function(requests)
                self._ready.extend((*pair, error) for pair in zip(tasks, values, strict=True))


def _call_batch_function(
    requests: Sequence[_BatchRequest],
) -> tuple[Sequence[Any], Exception | None]:
    try:
        return requests[0].function([request.item for request in requests]), None
    except Exception as error:  # re-raised in each task of the batch
        return [None] * len(requests), error


@overload
def run_coroutine[T](value: Coroutine[Any, Any, T], limits: SchedulerLimits | None = None) -> T: ...
@overload
def run_coroutine[T](value: MaybeAwaitable[T], limits: SchedulerLimits | None = None) -> T: ...
def run_coroutine[T](value: MaybeAwaitable[T], limits: SchedulerLimits | None = None) -> T:
    """Returns the result of a backend method, from synchronous code."""
    return Scheduler(limits or SchedulerLimits()).run(resolve_value(value))


async def resolve_value[T](value: MaybeAwaitable[T]) -> T:
    """Returns the result of a backend method, whether or not it is a coroutine function."""
    return await value if inspect.isawaitable(value) else value


async def call_batched[S, T](
    function: Callable[[list[S]], Sequence[T]], item: S, key: Hashable = None, size: int = 0
) -> T:
    """Returns `function([item])[0]`, computed in one call with other tasks' items of equal `key`.

    Items of similar `size` share a batch, which reduces padding.
    """
    result: T = await _BatchRequest(function, item, key, size)
    return result


def spawn_task[T](coroutine: Coroutine[Any, Any, T]) -> Task[T]:
    """Starts `coroutine` concurrently with the calling task."""
    scheduler: Scheduler = _thread_state.scheduler
    return scheduler.start_task(coroutine, _reserve_child_path())


def _reserve_child_path() -> TaskPath:
    parent: Task[Any] = _thread_state.task
    return (*parent.path, next(parent.child_indices))


class TaskCache[T]:
    """Runs `function(key)` once for each key, whichever task requests it first."""

    def __init__(self, function: Callable[[int], Coroutine[Any, Any, T]]) -> None:
        self._function, self._path, self._lock = function, _reserve_child_path(), threading.Lock()
        self.tasks: dict[int, Task[T]] = {}

    def get_task(self, key: int) -> Task[T]:
        with self._lock:
            if key not in self.tasks:
                scheduler: Scheduler = _thread_state.scheduler
                self.tasks[key] = scheduler.start_task(self._function(key), (*self._path, key))
            return self.tasks[key]


async def map_concurrently[S, T](
    function: Callable[[S], Coroutine[Any, Any, T]], items: Sequence[S], limit: int | None = None
) -> list[T]:
    """Returns `function(item)` for each item, running at most `limit` at once.

    After an exception no further item starts, and it is raised once the running ones have ended.
    """
    if len(items) == 1:
        return [await function(items[0])]
    cache = TaskCache(lambda index: function(items[index]))
    indices, errors = iter(range(len(items))), []

    async def consume_items() -> None:
        for index in indices:
            try:
                await cache.get_task(index)
            except Exception as error:  # raised below
                errors.append(error)
            if errors:
                return

    for consumer in [spawn_task(consume_items()) for _ in items[:limit]]:
        await consumer
    if errors:
        raise errors[0]
    return [cache.tasks[index].result for index in range(len(items))]
