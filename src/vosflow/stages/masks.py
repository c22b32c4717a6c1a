"""The `masks` stage: detections → masks, by a segmenter that is fine-tuned for each object."""

from vosflow.config.masks import MaskSettings
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.propagation.chunks import plan_chunks
from vosflow.propagation.refinement import VideoRefinement, split_detections
from vosflow.stages.scheduling import open_backend, process_videos
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import Detections, FrameStatistics, PromptMasks
from vosflow.utils.progress import revise_step_count


def run_masks(
    shard: ShardWriter,
    settings: MaskSettings,
    runtime: InferenceRuntime,
    detections: ShardReader,
    flow: ShardReader,
) -> None:
    async def segment_video(
        sequence: VideoSequence, output: VideoWriter, stream_count: int
    ) -> None:
        video, candidates = sequence.video, detections[sequence.name].read_table(Detections)
        prompts = candidates[candidates.given]
        prompt_masks = PromptMasks(prompts.object, prompts.frame, prompts.mask)
        chunks = plan_chunks(prompt_masks, len(video), sequence.backward, overlap=True)
        inputs = split_detections(chunks, candidates)
        results = output.open_chunk_cache(Detections)
        pending = (chunk for chunk, item in inputs.items() if item.key not in results)
        revise_step_count(
            len(video) * len(sequence.objects), sum(len(chunk.frames) for chunk in pending)
        )
        shots = flow[sequence.name].read_table(FrameStatistics).shot
        refinement = VideoRefinement(video, inputs, shots, settings, segmenter, results)
        await refinement.run(stream_count, max(limits.batch_size, 4 * limits.worker_count - 3))
        results.write_result([item.key for item in inputs.values()], prompts)

    with open_backend("masks", settings, runtime) as (segmenter, limits):
        process_videos(shard, limits, segment_video)
