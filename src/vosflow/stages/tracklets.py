"""The `tracklets` stage: masks and flow → a tracklet id for each mask."""

from vosflow.association.tracklet_linking import link_tracklets
from vosflow.config.tracks import TrackletSettings
from vosflow.data.sequences import VideoSequence
from vosflow.storage.frame_arrays import open_flow
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import Detections


def run_tracklets(
    shard: ShardWriter, settings: TrackletSettings, masks: ShardReader, flow: ShardReader
) -> None:
    def link_video(sequence: VideoSequence, output: VideoWriter) -> None:
        candidates = masks[sequence.name].read_table(Detections)
        with open_flow(flow[sequence.name]) as optical_flow:
            output.write_tables(
                link_tracklets(candidates, optical_flow, sequence.video.shape, settings)
            )

    shard.process(link_video, thread_safe=True)
