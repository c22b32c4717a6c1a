"""Upper bounds on a job's threads, memory and run time, from the size of its videos."""

import math
from collections.abc import Collection

from vosflow.backends.registry import BackendSpec
from vosflow.config.detections import SAM2_TINY
from vosflow.data.sequences import VideoSequence
from vosflow.planning.shards import Resources

# Stages without a network that work on several frames or objects at once.
PARALLEL_STAGES = "flow", "masks", "tracklets", "tracks", "scores", "export"
MAX_THREADS_WITHOUT_NETWORK = 4
# The estimated seconds that justify each of their threads. A shorter job is mostly imports.
SECONDS_PER_THREAD = 4
# Added for any SAM 2.1 but the tiny one. A job with the large one has used 6.8 GB.
LARGER_SAM2_MB = 3800


def estimate_resources(
    stage: str,
    sequences: Collection[VideoSequence],
    max_threads: int,
    backend: BackendSpec | None = None,
    model_name: str = "",
) -> Resources:
    memory_mb, seconds = 0.0, 0.0
    for sequence in sequences:
        megapixels = math.prod(sequence.video.shape) / 1e6
        object_count = len(sequence.objects)
        mask_count = len(sequence.video) * object_count
        memory_mb = max(memory_mb, 800 + 150 * megapixels + 20 * object_count + mask_count / 50)
        seconds += mask_count * (0.05 + 0.1 * megapixels)
        # Fine-tuning costs about as much as ten frames.
        seconds += (mask_count + 10 * object_count) * backend.seconds_per_mask if backend else 0
    minutes = 5 + math.ceil(seconds / 60)
    if stage == "prompts":
        # Only clicked frames are encoded. A weight per mask would make the time left far too low.
        seconds = backend.seconds_per_mask * _count_clicked_frames(sequences) if backend else 0
    uses_network = bool(backend and backend.uses_network)
    if not uses_network:
        useful_threads = math.ceil(seconds / SECONDS_PER_THREAD) if stage in PARALLEL_STAGES else 1
        max_threads = min(max_threads, useful_threads, MAX_THREADS_WITHOUT_NETWORK)
    if backend:
        is_larger_sam2 = backend.module_name.endswith(".sam2") and model_name != SAM2_TINY
        memory_mb += backend.memory_mb + LARGER_SAM2_MB * is_larger_sam2
    return Resources(
        environment=backend.environment if backend else "default",
        uses_network=uses_network,
        threads=max_threads,
        memory_mb=int(memory_mb),
        minutes=minutes,
        seconds=1 + seconds,
    )


def _count_clicked_frames(sequences: Collection[VideoSequence]) -> int:
    return sum(
        len({prompt.frame for prompt in sequence.prompts if prompt.has_clicks})
        for sequence in sequences
    )
