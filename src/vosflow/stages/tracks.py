"""The `tracks` stage: tracklets and embeddings → one mask for each object and frame."""

from vosflow.association.pipeline import associate_masks
from vosflow.config.tracks import TrackSettings
from vosflow.data.sequences import VideoSequence
from vosflow.storage.frame_arrays import open_flow
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import Detections, Embeddings, Tracklets


def run_tracks(
    shard: ShardWriter,
    settings: TrackSettings,
    masks: ShardReader,
    tracklets: ShardReader,
    reid: ShardReader,
    flow: ShardReader,
) -> None:
    def associate_video(sequence: VideoSequence, output: VideoWriter) -> None:
        with open_flow(flow[sequence.name]) as optical_flow:
            tables = associate_masks(
                sequence,
                masks[sequence.name].read_table(Detections),
                tracklets[sequence.name].read_table(Tracklets),
                reid[sequence.name].read_table(Embeddings),
                optical_flow,
                settings,
            )
        output.write_tables(*tables)

    shard.process(associate_video, thread_safe=True)
