import time
from functools import partial
from threading import Barrier

import numpy as np
import pytest

from vosflow.utils.scheduler import (
    SchedulerLimits,
    TaskCache,
    call_batched,
    map_concurrently,
    run_coroutine,
    spawn_task,
)

each_mode = pytest.mark.parametrize(
    "limits",
    [SchedulerLimits(), SchedulerLimits(3), SchedulerLimits(1, 4), SchedulerLimits(3, 4)],
    ids=str,
)


def record_batches(limits, seed):
    """Runs nested tasks with a shared cache and random delays. Returns their results and batches."""
    batches, rng = [], np.random.default_rng(seed)

    def square_items(items):
        batches.append(items)
        return [item**2 for item in items]

    async def run_track(cache, track):
        total = 0
        for step in range(track % 3 + 1):
            time.sleep(rng.random() / 1000)
            total += await cache.get_task(track // 2 + step) + await call_batched(
                square_items, 100 + track
            )
        return total

    async def run_tracks():
        cache = TaskCache(partial(call_batched, square_items))
        return await map_concurrently(partial(run_track, cache), range(9), 6)

    return run_coroutine(run_tracks(), limits), batches


@each_mode
def test_each_task_gets_its_own_result_and_shared_work_runs_once(limits):
    results, batches = record_batches(limits, 0)
    assert results == [
        sum((track // 2 + step) ** 2 + (100 + track) ** 2 for step in range(track % 3 + 1))
        for track in range(9)
    ]
    assert sorted(item for batch in batches for item in batch if item < 100) == list(range(7))
    assert max(map(len, batches)) == limits.batch_size


@pytest.mark.parametrize("seed", range(5))
def test_batches_do_not_depend_on_thread_timing(seed):
    assert record_batches(SchedulerLimits(4, 4), seed) == record_batches(SchedulerLimits(1, 4), 0)


def test_batches_are_grouped_by_key_and_sorted_by_size():
    def report_batch(items):
        return [tuple(items)] * len(items)

    async def request_item(item):
        return await call_batched(report_batch, item, key=item % 2, size=-item)

    batches = run_coroutine(map_concurrently(request_item, range(7)), SchedulerLimits(1, 3))
    assert set(batches) == {(6, 4, 2), (0,), (5, 3, 1)}


def test_workers_run_in_parallel():
    barrier = Barrier(2, timeout=10)

    async def wait_for_other(_):
        return barrier.wait()

    assert sorted(run_coroutine(map_concurrently(wait_for_other, "ab"), SchedulerLimits(2))) == [
        0,
        1,
    ]


@each_mode
def test_batch_error_is_raised_in_the_task(limits):
    async def invert_number(number):
        try:
            return await call_batched(lambda items: [1 / item for item in items], number)
        except ZeroDivisionError:
            return None

    assert run_coroutine(map_concurrently(invert_number, [2, 0, 4]), limits) == [0.5, None, 0.25]


@each_mode
def test_error_stops_further_items(limits):
    started = []

    async def invert_number(number):
        started.append(number)
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        run_coroutine(map_concurrently(invert_number, [1, 0, 2], limit=1), limits)
    assert started == [1, 0]


@each_mode
def test_interrupt_closes_unfinished_tasks(limits):
    closed = []

    async def raise_interrupt():
        raise KeyboardInterrupt

    async def wait_for_child():
        try:
            await spawn_task(raise_interrupt())
        finally:
            closed.append(True)

    with pytest.raises(KeyboardInterrupt):
        run_coroutine(wait_for_child(), limits)
    assert closed == [True]


def test_large_frames_get_fewer_streams():
    shapes = (480, 854), (1080, 1920), (4320, 7680)
    assert [SchedulerLimits(8, 16).get_stream_count(shape) for shape in shapes] == [16, 3, 1]
