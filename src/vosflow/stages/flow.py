"""The `flow` stage: frames → optical flow and shot boundaries."""

from vosflow.config.flow import FlowSettings
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.propagation.flow_estimation import estimate_flow
from vosflow.stages.scheduling import open_backend
from vosflow.storage import hdf5
from vosflow.storage.frame_arrays import write_flow_pair
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.types import Array


def run_flow(shard: ShardWriter, settings: FlowSettings, runtime: InferenceRuntime) -> None:
    def estimate_video(sequence: VideoSequence, output: VideoWriter) -> None:
        video, thread_count = sequence.video, limits.worker_count
        with output.open_resumable_writer() as (writer, result_file):

            def write_pair(pair_index: int, *fields: Array) -> None:
                write_flow_pair(writer.file, len(video) - 1, pair_index, *fields)

            statistics = estimate_flow(video, settings, estimator, write_pair, writer, thread_count)
            hdf5.add_table(result_file, statistics)

    with open_backend("flow", settings, runtime) as (estimator, limits):
        shard.process(estimate_video)
