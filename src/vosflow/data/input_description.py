"""Describes how a run's inputs were understood, for the user to check before any model loads."""

from collections.abc import Sequence

from vosflow.data.limits import format_size
from vosflow.data.prompts import Prompt
from vosflow.data.sequences import VideoSequence
from vosflow.structures import rle


def describe_dataset(sequences: Sequence[VideoSequence]) -> list[str]:
    """Return lines with the totals of a dataset's videos."""
    prompts = [prompt for sequence in sequences for prompt in sequence.prompts]
    totals = [
        _format_count(len(sequences), "video"),
        _format_count(sum(len(sequence.video) for sequence in sequences), "frame"),
        _format_count(len(prompts), "object"),
    ]
    if late_count := sum(prompt.frame > 0 for prompt in prompts):
        totals[-1] += f" ({late_count:,} first annotated after the first frame)"
    scorable_count = sum(sequence.ground_truth_hash is not None for sequence in sequences)
    scorable = _format_count(scorable_count, "video")
    layout = sequences[0].source.layout
    lines = [f"Dataset in the {layout} layout: {', '.join(totals)}; {scorable} can be scored"]
    return lines + [f"  {s.name}: {note}" for s in sequences for note in s.video.notes]


def describe_sequence(sequence: VideoSequence) -> list[str]:
    """Return lines with a video's size, and each prompt's object, frame and area."""
    video = sequence.video
    size = f"{_format_count(len(video), 'frame')} of {format_size(video.shape)}"
    origin = f", with prompts from {sequence.prompts_file}" if sequence.prompts_file else ""
    lines = [f"{sequence.name}: {size}, {_format_count(len(sequence.objects), 'object')}{origin}"]
    entries = [(p.object, p.frame, _describe_prompt(p, sequence)) for p in sequence.prompts]
    entries += [(*absence, "absent") for absence in sequence.absences]
    for object_id, frame_index, description in sorted(entries):
        subject = _describe_object(object_id, sequence)
        lines.append(f"  {subject}, frame {video.names[frame_index]}: {description}")
    for swap in sequence.swaps:
        subjects = " and ".join(_describe_object(object_id, sequence) for object_id in swap.objects)
        lines.append(f"  {subjects} are swapped from frame {video.names[swap.frame]}")
    return lines + [f"  Note: {note}" for note in video.notes + sequence.notes]


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _describe_object(object_id: int, sequence: VideoSequence) -> str:
    name, class_name = sequence.objects[object_id], sequence.classes.get(object_id)
    details = [name] if name != str(object_id) else []
    details += [f"class {class_name}"] if class_name not in (None, name) else []
    return f"object {object_id}" + (f" ({', '.join(details)})" if details else "")


def _describe_prompt(prompt: Prompt, sequence: VideoSequence) -> str:
    parts = []
    if prompt.mask is not None:
        height, width = sequence.video.shape
        area = rle.compute_area(prompt.mask, sequence.video.shape)
        parts.append(f"mask of {_format_count(area, 'pixel')} ({area / (height * width):.1%})")
    if prompt.box is not None:
        left, top, right, bottom = prompt.box
        box_area = _format_count(round((right - left) * (bottom - top)), "pixel")
        parts.append(f"box {left:g},{top:g},{right:g},{bottom:g} of {box_area}")
    parts += [f"point {x:g},{y:g}" for x, y in prompt.points]
    parts += [f"excluded point {x:g},{y:g}" for x, y in prompt.exclude]
    return ", ".join(parts)
