"""The `reid` stage: masks → an appearance embedding for each mask."""

from vosflow.config.reid import ReidSettings
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.propagation.embedding import compute_embeddings, split_mask_chunks
from vosflow.stages.scheduling import open_backend, process_videos
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import Detections, Embeddings


def run_reid(
    shard: ShardWriter, settings: ReidSettings, runtime: InferenceRuntime, masks: ShardReader
) -> None:
    async def embed_video(sequence: VideoSequence, output: VideoWriter, stream_count: int) -> None:
        candidates = masks[sequence.name].read_table(Detections)
        chunks, results = split_mask_chunks(candidates), output.open_chunk_cache(Embeddings)
        pending = [chunk for chunk in chunks if chunk.key not in results]
        await compute_embeddings(
            sequence.video, candidates, pending, embedder, results, stream_count
        )
        results.write_result([chunk.key for chunk in chunks], Embeddings.from_rows([]))

    with open_backend("reid", settings, runtime) as (embedder, limits):
        process_videos(shard, limits, embed_video)
