"""The `onavos_member` stage: prompts → the posteriors of one member of the OnAVOS ensemble."""

from vosflow.backends.loader import instantiate_backend
from vosflow.backends.onavos.protocol import OnavosBackend
from vosflow.backends.registry import get_backend_spec
from vosflow.config.onavos import OnavosSettings
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.onavos.member import run_member
from vosflow.onavos.online_adaptation import AdaptationResult
from vosflow.onavos.views import ViewEncoder
from vosflow.storage.adaptation_arrays import write_adaptation_step
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import PromptMasks


def run_onavos_member(
    shard: ShardWriter, settings: OnavosSettings, runtime: InferenceRuntime, prompts: ShardReader
) -> None:
    backend: OnavosBackend[object] = instantiate_backend(
        get_backend_spec("onavos", settings), settings, runtime
    )

    def adapt_video(sequence: VideoSequence, output: VideoWriter) -> None:
        video, prompt_masks = sequence.video, prompts[sequence.name].read_table(PromptMasks)
        with output.open_resumable_writer() as (writer, _):

            def write_step(object_id: int, frame_index: int, step: AdaptationResult) -> None:
                write_adaptation_step(writer.file, object_id, frame_index, len(video), *step)

            encoder = ViewEncoder(backend, settings, video.shape)
            run_member(video, prompt_masks, sequence.backward, encoder, runtime, write_step, writer)

    shard.process(adapt_video)
