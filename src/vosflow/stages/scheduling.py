"""Runs the videos of a shard together on one scheduler, so that they share the backend's batches."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from vosflow.backends.loader import load_backend
from vosflow.backends.registry import get_backend_spec
from vosflow.config.external import PluggableStageSettings
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import MAX_CPU_WORKER_COUNT, InferenceRuntime
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.utils.scheduler import SchedulerLimits, map_concurrently, run_coroutine


@contextmanager
def open_backend(
    stage: str,
    settings: PluggableStageSettings,
    runtime: InferenceRuntime,
    task_count: int = MAX_CPU_WORKER_COUNT,
) -> Iterator[tuple[Any, SchedulerLimits]]:
    """Yields the stage's backend, and the concurrency with which it may be called."""
    backend = load_backend(stage, settings, runtime)
    thread_safe = getattr(backend, "thread_safe", False)
    uses_network = get_backend_spec(stage, settings).uses_network
    with runtime.allocate_threads(thread_safe, uses_network, task_count) as limits:
        yield backend, limits


def process_videos(
    shard: ShardWriter,
    limits: SchedulerLimits,
    compute: Callable[[VideoSequence, VideoWriter, int], Coroutine[Any, Any, None]],
) -> None:
    """Awaits `compute(sequence, output, stream_count)` for each pending video, longest first.

    `stream_count` is the number of frame streams that the video may use at once.
    """
    sequences = sorted(shard.pending, key=lambda item: -len(item.video) * len(item.objects))
    total_count = min((limits.get_stream_count(item.video.shape) for item in sequences), default=1)

    async def process_video(sequence: VideoSequence) -> None:
        with shard.open(sequence) as output:
            await compute(sequence, output, max(total_count // len(sequences), 1))

    run_coroutine(map_concurrently(process_video, sequences, total_count), limits)
