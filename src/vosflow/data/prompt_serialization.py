"""Converts resolved prompts back to the items of a prompts file."""

from collections.abc import Sequence

from vosflow.data.prompt_resolution import ResolvedPrompts
from vosflow.data.prompts_file import PromptsFile, PromptSpec, SparsePrompt, SwapSpec


def build_prompts_file(resolved: ResolvedPrompts, frame_names: Sequence[str]) -> PromptsFile:
    """Return a self-contained prompts file: every item has its id and name, and masks are inline.

    Objects without a prompt are omitted, with their absences and swaps, since a run refuses them.
    """
    prompted_ids = {prompt.object for prompt in resolved.prompts}

    def build_item(object_id: int, frame: int, location: dict[str, object]) -> PromptSpec:
        identity = {
            "id": object_id,
            "object": resolved.objects[object_id],
            "class": resolved.classes.get(object_id),
        }
        return PromptSpec.model_validate({**identity, "frame": frame_names[frame], **location})

    items = [
        build_item(
            prompt.object,
            prompt.frame,
            {"rle": prompt.mask, **prompt.model_dump(include=set(SparsePrompt.model_fields))},
        )
        for prompt in resolved.prompts
    ]
    items += [
        build_item(absence.object, absence.frame, {"absent": True})
        for absence in resolved.absences
        if absence.object in prompted_ids
    ]
    swaps = [
        SwapSpec(
            objects=(resolved.objects[first], resolved.objects[second]),
            frame=frame_names[frame],
            points=points,
        )
        for (first, second), frame, points in resolved.swaps
        if {first, second} <= prompted_ids
    ]
    return PromptsFile(prompts=items, swaps=swaps)
