"""Converts a video's prompts to masks."""

from collections.abc import Callable
from itertools import groupby

from vosflow.backends.prompts.protocol import ImagePredictor
from vosflow.data.prompt_resolution import check_distinct_objects
from vosflow.data.prompts import Prompt
from vosflow.data.sequences import VideoSequence
from vosflow.errors import VosflowError
from vosflow.structures import rle
from vosflow.structures.schemas import PromptMasks


def convert_prompts_to_masks[Features](
    sequence: VideoSequence, get_predictor: Callable[[], ImagePredictor[Features]]
) -> PromptMasks:
    """Return one mask for each prompt. `get_predictor` is called only if a prompt has clicks."""
    video = sequence.video
    masks: list[Prompt] = []
    by_frame = sorted(sequence.prompts, key=lambda prompt: prompt.frame)
    for frame_index, prompts in groupby(by_frame, key=lambda prompt: prompt.frame):
        features = None
        for prompt in prompts:
            counts = prompt.mask
            if prompt.has_clicks:
                if features is None:
                    features = get_predictor().encode(video.read_frame(frame_index))
                mask = get_predictor().predict_mask(features, prompt)
                if not mask.any():
                    raise VosflowError(
                        f"{video.path}: nothing was found at the prompt for object "
                        f"{sequence.objects[prompt.object]} on frame {video.names[frame_index]}"
                    )
                counts = rle.encode(mask)
            masks.append(Prompt(object=prompt.object, frame=frame_index, mask=counts))
    if not sequence.source.is_dataset:
        check_distinct_objects(masks, sequence.objects, video)
    return PromptMasks.from_rows(
        prompt.model_dump(include={"object", "frame", "mask"}) for prompt in masks
    )
