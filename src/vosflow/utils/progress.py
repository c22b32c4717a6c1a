"""The progress of the current job, which stages advance as they finish frames."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any, TextIO

from vosflow.utils.events import has_launcher, send_event

EVENT_INTERVAL_SECONDS = 0.5
_listeners: list[Callable[[int, int], object]] = []


def advance_progress(step_count: int = 1) -> None:
    for listener in _listeners:
        listener(step_count, 0)


def revise_step_count(planned_count: int, pending_count: int) -> None:
    """Replace `planned_count` of the job's total steps by the `pending_count` that it will run."""
    for listener in _listeners:
        listener(0, pending_count - planned_count)


def create_progress_bar(label: str, total: float, console: TextIO) -> Any:
    """Return a tqdm bar that stays hidden in short runs, and prints once a minute to a file."""
    from tqdm import tqdm

    # tqdm's default lock is a named semaphore, which a job's os._exit would leak.
    tqdm.set_lock(RLock())
    delay, interval = (2, 0.5) if console.isatty() else (20, 60)
    return tqdm(
        desc=label,
        total=total,
        file=console,
        delay=delay,
        mininterval=interval,
        maxinterval=interval,
        miniters=0,
        smoothing=0,
        bar_format="{desc:<14}{percentage:3.0f}%|{bar:30}| {elapsed} elapsed, {remaining} left",
    )


@contextmanager
def report_progress(stage: str, job_id: str, total_steps: int, console: TextIO) -> Iterator[None]:
    """Report `advance_progress` calls to the launcher if there is one, else on `console`."""
    bar = None if has_launcher() else create_progress_bar(stage, 1, console)
    finished_steps, last_event_time = 0, -EVENT_INTERVAL_SECONDS

    def update(step_count: int, total_delta: int = 0) -> None:
        nonlocal finished_steps, total_steps, last_event_time
        finished_steps += step_count
        total_steps += total_delta
        fraction = min(finished_steps / max(total_steps, 1), 1)
        if bar is not None:
            bar.update(fraction - bar.n)
        elif fraction == 1 or time.monotonic() - last_event_time >= EVENT_INTERVAL_SECONDS:
            last_event_time = time.monotonic()
            send_event("progress", stage=stage, job=job_id, fraction=fraction)

    _listeners.append(update)
    try:
        update(0)
        yield
        update(total_steps + 1)
    finally:
        _listeners.remove(update)
        if bar is not None:
            bar.close()
