"""The `prompts` stage: masks, boxes and clicks → masks."""

from functools import cache

from pydantic import BaseModel

from vosflow.backends.loader import instantiate_backend
from vosflow.backends.registry import BACKENDS
from vosflow.config.detections import Sam2ModelSettings
from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.propagation.prompt_masks import convert_prompts_to_masks
from vosflow.storage.shard_writer import ShardWriter, VideoWriter
from vosflow.structures.schemas import PromptMasks
from vosflow.utils.hashing import hash_values


class PromptSettings(BaseModel):
    sam2: Sam2ModelSettings = Sam2ModelSettings()
    model_hash: str = ""  # of the predictor's weights, code and environment, which the key omits


def run_prompts(shard: ShardWriter, settings: PromptSettings, runtime: InferenceRuntime) -> None:
    get_predictor = cache(
        lambda: instantiate_backend(BACKENDS["prompts"]["sam2"], settings.sam2, runtime)
    )

    def convert_video(sequence: VideoSequence, output: VideoWriter) -> None:
        if not any(prompt.has_clicks for prompt in sequence.prompts):
            output.write_tables(convert_prompts_to_masks(sequence, get_predictor))
            return
        # Each frame is cached, so that a correction encodes only the frame that it changes.
        results, keys = output.open_chunk_cache(PromptMasks), []
        for frame in sorted({prompt.frame for prompt in sequence.prompts}):
            prompts = [prompt for prompt in sequence.prompts if prompt.frame == frame]
            key = hash_values(settings.model_hash, [prompt.model_dump() for prompt in prompts])
            if key not in results:
                frame_sequence = sequence.model_copy(update={"prompts": prompts})
                results[key] = convert_prompts_to_masks(frame_sequence, get_predictor)
            keys.append(key)
        results.write_result(keys, PromptMasks.from_rows([]))

    shard.process(convert_video)
