"""Merges mask files, command-line prompts and a prompts file into one video's prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from vosflow.data.annotation_files import validate_rle
from vosflow.data.frame_resolution import MaskFrameResolver, resolve_frame
from vosflow.data.limits import format_size
from vosflow.data.mask_prompts import read_item_mask, read_mask_prompts
from vosflow.data.object_registry import ObjectRegistry
from vosflow.data.prompts import Absence, Prompt, Swap
from vosflow.data.prompts_file import PromptsFile, PromptSpec, SparsePrompt, SwapSpec
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.structures import rle
from vosflow.structures.types import Shape

# Two prompt masks with a higher IoU cover one object, so one of the two tracks would stay empty.
MAX_PROMPT_IOU = 0.9
_COMMAND_LINE = "command line"


class ResolvedPrompts(BaseModel):
    """A video's prompts, validated against its frames."""

    prompts: list[Prompt]  # sorted by object and frame
    objects: dict[int, str]  # names by id
    classes: dict[int, str] = {}  # only for objects that were given a class
    absences: list[Absence] = []
    swaps: list[Swap] = []
    # The (object id, frame index) pairs to which --mask, --box or --point contributed.
    command_line_prompts: list[tuple[int, int]] = []
    notes: list[str] = []  # interpretations to show to the user, such as remapped ids


def resolve_prompts(
    video: VideoReader,
    masks: Sequence[Path] = (),
    clicks: Sequence[PromptSpec] = (),
    saved: PromptsFile | None = None,
    origin: object = "prompts file",
) -> ResolvedPrompts:
    """Merge --mask paths, command-line `clicks` and the prompts file `saved`, named by `origin`.

    A mask, box or absence in `saved` replaces what `masks` holds for that object and frame. As a
    side effect, each item of `clicks` and `saved` gets its resolved `id`, `object` and `frame` name.
    """
    saved = saved or PromptsFile()
    items = [(_COMMAND_LINE, item) for item in clicks]
    items += [(str(origin), item) for item in saved.prompts]
    from_masks = read_mask_prompts(masks, video)
    item_masks = _read_item_masks(items, video, from_masks.notes)
    for item_origin, item in items:
        if item.has_clicks or item.rle or item.frame is not None:
            item.frame = video.names[resolve_frame(item.frame, video, item_origin)]

    registry = ObjectRegistry(from_masks.names, from_masks.classes)
    registry.assign_ids(items[: len(clicks)], items[len(clicks) :])
    merger = _PromptMerger(video, registry.names, notes=from_masks.notes)
    for (object_id, frame), mask in from_masks.masks.items():
        merger.prompts[object_id, frame] = Prompt(object=object_id, frame=frame, mask=mask)
    merger.replaceable = set(from_masks.masks)
    for item, item_mask in zip(clicks, item_masks, strict=False):
        merger.add_item(item, item_mask, _COMMAND_LINE)
    command_line_prompts = sorted(merger.prompts)
    for item, item_mask in zip(saved.prompts, item_masks[len(clicks) :], strict=True):
        merger.add_item(item, item_mask, str(origin))

    prompts = [merger.prompts[key] for key in sorted(merger.prompts)]
    if unprompted := sorted(set(registry.names) - {prompt.object for prompt in prompts}):
        name = registry.names[unprompted[0]]
        raise VosflowError(f"{origin}: object {name} has no mask, box or point on any frame")
    check_distinct_objects(prompts, registry.names, video)
    return ResolvedPrompts(
        prompts=prompts,
        objects=dict(sorted(registry.names.items())),
        classes=registry.classes,
        absences=sorted(merger.absences),
        swaps=[_resolve_swap(swap, registry, video, origin) for swap in saved.swaps],
        command_line_prompts=command_line_prompts,
        notes=merger.notes,
    )


def check_distinct_objects(
    prompts: Sequence[Prompt], names: dict[int, str], video: VideoReader
) -> None:
    """Raise if two objects have the same points and box, or nearly the same mask, on one frame."""
    prompts_by_frame: dict[int, list[Prompt]] = {}
    for prompt in prompts:
        prompts_by_frame.setdefault(prompt.frame, []).append(prompt)
    for frame, group in prompts_by_frame.items():
        if pair := _find_duplicate_pair(group, video.shape):
            first, second = (names[prompt.object] for prompt in pair)
            raise VosflowError(
                f"{video.path}: the prompts of objects {first} and {second} on frame "
                f"{video.names[frame]} select the same region. Give them one name if they are one "
                "object; otherwise separate them with boxes or `exclude` points."
            )


def validate_coordinates(prompt: SparsePrompt, video: VideoReader, origin: object) -> None:
    """Raise if a point or box corner is outside the frame, or the box is empty."""
    height, width = video.shape
    corners = [prompt.box[:2], prompt.box[2:]] if prompt.box else []
    for x, y in [*corners, *prompt.points, *prompt.exclude]:
        if not (0 <= x <= width and 0 <= y <= height):
            size = format_size(video.shape)
            raise VosflowError(
                f"{origin}: ({x:g}, {y:g}) is outside the {size} frame of {video.path}"
            )
    for box in prompt.box, prompt.crop:
        if box and (box[2] <= box[0] or box[3] <= box[1]):
            raise VosflowError(f"{origin}: a box is left, top, right, bottom, but {box} is empty")


@dataclass
class _PromptMerger:
    """Accumulates at most one prompt for each (object id, frame index)."""

    video: VideoReader
    names: dict[int, str]
    notes: list[str]
    prompts: dict[tuple[int, int], Prompt] = field(default_factory=dict)
    absences: set[Absence] = field(default_factory=set)
    replaceable: set[tuple[int, int]] = field(default_factory=set)

    def add_item(self, item: PromptSpec, mask: str | None, origin: str) -> None:
        if item.id is None or item.frame is None:
            return
        key = item.id, resolve_frame(item.frame, self.video, origin)
        subject = f"object {self.names[item.id]} on frame {item.frame}"
        if (
            key in self.replaceable
            and origin != _COMMAND_LINE
            and (mask or item.box or item.absent)
        ):
            self.replaceable.remove(key)
            if self.prompts.pop(key).mask != mask:
                self.notes.append(f"{origin} replaces the mask of {subject}")
        if item.absent:
            self.absences.add(Absence(*key))
        else:
            validate_coordinates(item, self.video, origin)
            prompt = self.prompts.setdefault(key, Prompt(object=key[0], frame=key[1], mask=mask))
            has_two_masks = mask and prompt.mask not in (None, mask)
            has_two_boxes = item.box and prompt.box not in (None, item.box)
            if has_two_masks or has_two_boxes or (item.box and key in self.replaceable):
                raise VosflowError(
                    f"{origin}: there are two masks or boxes for {subject}; remove one of them"
                )
            prompt.mask, prompt.box = prompt.mask or mask, prompt.box or item.box
            prompt.crop = prompt.crop or item.crop
            prompt.points = list(dict.fromkeys(prompt.points + item.points))
            prompt.exclude = list(dict.fromkeys(prompt.exclude + item.exclude))
        if key in self.prompts and key in self.absences:
            raise VosflowError(f"{origin}: {subject} is both prompted and absent")


def _read_item_masks(
    items: list[tuple[str, PromptSpec]], video: VideoReader, notes: list[str]
) -> list[str | None]:
    """Return each item's RLE mask, and set the `frame` of items that have one."""
    masks: list[str | None] = []
    resolver = None
    for origin, item in items:
        mask = item.rle
        if mask is not None:
            validate_rle(mask, video.shape, origin)
        if item.mask is not None:
            resolver = resolver or MaskFrameResolver(video)
            frame, mask = read_item_mask(item, video, resolver, notes)
            item.frame = video.names[frame]
        masks.append(mask)
    return masks


def _find_duplicate_pair(prompts: list[Prompt], shape: Shape) -> tuple[Prompt, Prompt] | None:
    by_geometry: dict[object, Prompt] = {}
    for prompt in prompts:
        if prompt.mask is None:
            geometry = prompt.box, frozenset(prompt.points), frozenset(prompt.exclude)
            if (other := by_geometry.setdefault(geometry, prompt)) is not prompt:
                return other, prompt
    masked = [prompt for prompt in prompts if not prompt.has_clicks]
    if len(masked) > 1:
        masks = [str(prompt.mask) for prompt in masked]
        rows, columns = (rle.compute_iou(masks, masks, shape) > MAX_PROMPT_IOU).nonzero()
        for row, column in zip(rows, columns, strict=True):
            if row < column:
                return masked[row], masked[column]
    return None


def _resolve_swap(
    swap: SwapSpec, registry: ObjectRegistry, video: VideoReader, origin: object
) -> Swap:
    first, second = (registry.get_id(name, f"{origin}: swaps") for name in swap.objects)
    if first == second:
        raise VosflowError(f"{origin}: swaps: object {swap.objects[0]} is listed twice")
    points = [point for point in swap.points or () if point]
    validate_coordinates(SparsePrompt(points=points), video, f"{origin}: swaps")
    return Swap((first, second), resolve_frame(swap.frame, video, f"{origin}: swaps"), swap.points)
