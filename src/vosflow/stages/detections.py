"""The `detections` stage: prompts and flow → each object's scored candidates on each frame."""

import math

from vosflow.config.detections import DetectionSettings
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.propagation.chunks import plan_chunks
from vosflow.propagation.detection import SupportsWholeVideo, compute_detection_keys, detect_objects
from vosflow.propagation.memory_selection import prompts_to_detections
from vosflow.stages.scheduling import open_backend, process_videos
from vosflow.storage.frame_arrays import open_flow
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import Detections, PromptMasks
from vosflow.utils.progress import revise_step_count


def run_detections(
    shard: ShardWriter,
    settings: DetectionSettings,
    runtime: InferenceRuntime,
    prompts: ShardReader,
    flow: ShardReader,
) -> None:
    async def detect_video(sequence: VideoSequence, output: VideoWriter, stream_count: int) -> None:
        video, prompt_masks = sequence.video, prompts[sequence.name].read_table(PromptMasks)
        chunks = plan_chunks(prompt_masks, len(video), sequence.backward, overlap=True)
        prompt_rows = prompts_to_detections(prompt_masks, video.shape)
        with open_flow(flow[sequence.name]) as fields:
            if isinstance(detector, SupportsWholeVideo):
                rows = detector.track_objects(sequence, chunks, fields)
                output.write_tables(Detections.concatenate([rows, prompt_rows]))
                return
            keys = compute_detection_keys(chunks)
            results = output.open_chunk_cache(Detections)
            pending_count = sum(
                len(chunk.frames) for chunk, key in keys.items() if key not in results
            )
            revise_step_count(len(video) * len(sequence.objects), pending_count)
            await detect_objects(video, keys, fields, settings, detector, results, stream_count)
        results.write_result(list(keys.values()), prompt_rows)

    # A video encodes one frame at a time, which takes about as long as tracking three objects.
    task_count = sum(math.ceil(len(sequence.objects) / 3) for sequence in shard.sequences)
    with open_backend("detections", settings, runtime, task_count) as (detector, limits):
        process_videos(shard, limits, detect_video)
