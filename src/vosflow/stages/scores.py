"""The `scores` stage: tracks and ground truth → J and F for each object and frame."""

from vosflow.data.ground_truth import GroundTruth
from vosflow.data.sequences import VideoSequence
from vosflow.evaluation.scoring import score_video
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import Tracks


def run_scores(shard: ShardWriter, tracks: ShardReader) -> None:
    def score_sequence(sequence: VideoSequence, output: VideoWriter) -> None:
        result = sequence.build_result(tracks[sequence.name].read_table(Tracks))
        output.write_tables(
            score_video(GroundTruth(sequence.source), sequence.video.names, result.labels)
        )

    shard.process(score_sequence, thread_safe=True)
