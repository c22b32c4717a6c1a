"""The `onavos` stage: the ensemble's posteriors → one mask for each object and frame."""

from collections.abc import Sequence
from contextlib import ExitStack
from io import BytesIO

from vosflow.association.pipeline import correct_tracks
from vosflow.data.sequences import VideoSequence
from vosflow.onavos.ensemble import merge_members
from vosflow.outputs.adaptation_figure import draw_adaptation_figure
from vosflow.storage import hdf5
from vosflow.storage.adaptation_arrays import add_adaptation_figure, open_adaptation_arrays
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import PromptMasks, SelectionResults


def run_onavos(shard: ShardWriter, prompts: ShardReader, members: Sequence[ShardReader]) -> None:
    def merge_video(sequence: VideoSequence, output: VideoWriter) -> None:
        video, prompt_masks = sequence.video, prompts[sequence.name].read_table(PromptMasks)
        with ExitStack() as open_files:
            arrays = [
                open_files.enter_context(open_adaptation_arrays(member[sequence.name]))
                for member in members
            ]
            posteriors = {
                object_id: [member[object_id].posteriors for member in arrays]
                for object_id in arrays[0]
            }
            merged = merge_members(posteriors, prompt_masks, len(video), video.shape)
            tracks = correct_tracks(sequence, merged)
            targets = {object_id: steps.targets for object_id, steps in arrays[0].items()}
            figure = draw_adaptation_figure(video, targets, sequence.build_result(tracks))
        figure.save(png := BytesIO(), "PNG")
        with output.create_file() as file:
            hdf5.add_table(file, tracks)
            hdf5.add_table(file, SelectionResults.from_rows([]))
            add_adaptation_figure(file, png.getvalue())

    shard.process(merge_video)
