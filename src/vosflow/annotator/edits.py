"""The edits that the page can request. Each one maps a document to the next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from vosflow.annotator.document import PromptDocument
from vosflow.annotator.mask_geometry import rasterize_stroke
from vosflow.annotator.prompt_store import Change
from vosflow.backends.prompts.click_ops import find_anchor, remove_specks
from vosflow.data.frame_resolution import resolve_frame
from vosflow.data.prompt_resolution import check_distinct_objects, validate_coordinates
from vosflow.data.prompts import Prompt, Swap
from vosflow.data.prompts_file import Point
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.structures import box_ops, rle
from vosflow.structures.types import Mask

# An include point outside the tracked mask's box, expanded by this fraction of its longer side,
# means that the tracker followed something else. It starts a new mask instead of extending that one.
REFINEMENT_MARGIN = 0.25
# That box omits the components under this fraction of the mask's area.
MAX_FRAGMENT_FRACTION = 0.05

type Rectangle = tuple[float, float, float, float]
type EditResult = tuple[PromptDocument, Change]


@dataclass(frozen=True)
class EditContext:
    document: PromptDocument
    video: VideoReader
    free_ids: list[int]
    get_tracked_masks: Callable[[int], dict[int, str]]  # RLE masks on a frame, by object id
    predict_mask: Callable[[Prompt], str]

    def get_name(self, object_id: int) -> str:
        if object_id not in self.document.objects:
            raise VosflowError(f"Object {object_id} no longer exists.")
        return self.document.objects[object_id]


class _Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class HistoryEdit(_Edit):
    kind: Literal["undo", "redo"]


class AddObject(_Edit):
    kind: Literal["add_object"]
    object: int  # the proposed id

    def apply(self, context: EditContext) -> EditResult:
        if not context.free_ids:
            raise VosflowError("This video has the maximum number of objects.")
        object_id = self.object if self.object in context.free_ids else context.free_ids[0]
        name = f"object {object_id}"
        while name in context.document.objects.values():
            name += "'"
        return context.document.set_name(object_id, name), Change(f"Added {name}", object_id)


class DeleteObject(_Edit):
    kind: Literal["delete_object"]
    object: int

    def apply(self, context: EditContext) -> EditResult:
        change = Change(f"Deleted {context.get_name(self.object)}", self.object)
        return context.document.delete_object(self.object), change


class SetText(_Edit):
    kind: Literal["set_name", "set_class"]
    object: int
    text: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]

    def apply(self, context: EditContext) -> EditResult:
        document, name = context.document, context.get_name(self.object)
        if self.kind == "set_class":
            change = Change(f"Set the class of {name} to {self.text or 'none'}", self.object)
            return document.set_class(self.object, self.text), change
        if not self.text:
            raise VosflowError("An object's name cannot be empty.")
        if self.text != name and self.text in document.objects.values():
            raise VosflowError(f"Another object is already named {self.text}.")
        change = Change(f"Renamed {name} to {self.text}", self.object)
        return document.set_name(self.object, self.text), change


class _FrameEdit(_Edit):
    """An edit of one object on one frame."""

    object: int
    frame: str  # a name, which stays valid if the server restarts with another frame selection

    def apply(self, context: EditContext) -> EditResult:
        name = context.get_name(self.object)
        frame = resolve_frame(self.frame, context.video, "edit")
        document, action = self._apply_to_frame(context, frame)
        # The saved file must always be one that a run accepts.
        if prompt := document.get_prompt(self.object, frame):
            validate_coordinates(prompt, context.video, "edit")
        check_distinct_objects(document.list_frame_prompts(frame), document.objects, context.video)
        description = f"{action} ({name}, frame {context.video.names[frame]})"
        return document, Change(description, self.object, frame)

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        """Return the new document and a description of the action."""
        raise NotImplementedError

    def _get_current_mask(self, context: EditContext, frame: int) -> Mask:
        """Return the mask that the page shows for the object."""
        prompt = context.document.get_prompt(self.object, frame)
        if prompt is not None:
            return rle.decode(context.predict_mask(prompt), context.video.shape)
        if tracked_mask := context.get_tracked_masks(frame).get(self.object):
            return rle.decode(tracked_mask, context.video.shape)
        return np.zeros(context.video.shape, bool)

    def _erase_region(
        self, context: EditContext, frame: int, region: Mask
    ) -> tuple[PromptDocument, str]:
        mask = self._get_current_mask(context, frame)
        if not (mask & region).any():
            raise VosflowError(f"{context.get_name(self.object)} has no mask there to erase.")
        if not (mask & ~region).any():
            return context.document.set_absent(self.object, frame), "Erased all, so marked absent"
        return self._set_mask(context, frame, mask & ~region), "Erased part of the mask"

    def _set_mask(self, context: EditContext, frame: int, mask: Mask) -> PromptDocument:
        prompt = Prompt(object=self.object, frame=frame, mask=rle.encode(mask))
        return context.document.set_prompt(prompt)


class AddPoint(_FrameEdit):
    kind: Literal["add_point"]
    point: Point
    exclude: bool = False
    crop: Rectangle | None = None  # the zoomed view

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        prompt = context.document.get_prompt(self.object, frame)
        action = "Excluded a point" if self.exclude else "Included a point"
        if prompt is None:
            tracked_mask = context.get_tracked_masks(frame).get(self.object)
            if tracked_mask is None and self.exclude:
                name = context.get_name(self.object)
                raise VosflowError(f"{name} has no mask on this frame. Click on it first.")
            if tracked_mask and not self.exclude and not self._is_near(tracked_mask, context):
                tracked_mask, action = None, "Replaced the tracked mask"
            crop = None if tracked_mask else self.crop
            prompt = Prompt(object=self.object, frame=frame, mask=tracked_mask, crop=crop)
        prompt = _remove_point(prompt, self.point)
        (prompt.exclude if self.exclude else prompt.points).append(self.point)
        if not (prompt.mask or prompt.box or prompt.points):
            raise VosflowError("That is the only included point. Use Clear prompt to remove it.")
        return context.document.set_prompt(prompt), action

    def _is_near(self, mask: str, context: EditContext) -> bool:
        main_parts = remove_specks(rle.decode(mask, context.video.shape), [], MAX_FRAGMENT_FRACTION)
        box = box_ops.mask_to_box(main_parts)
        (left, top), (width, height) = box[:2].tolist(), box_ops.get_size(box).tolist()
        margin, (x, y) = REFINEMENT_MARGIN * max(width, height), self.point
        return bool(-margin <= x - left <= width + margin and -margin <= y - top <= height + margin)


class RemovePoint(_FrameEdit):
    kind: Literal["remove_point"]
    point: Point

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        prompt = context.document.get_prompt(self.object, frame)
        if prompt is None:
            raise VosflowError("That point no longer exists.")
        prompt = _remove_point(prompt, self.point)
        if prompt.mask or prompt.box or prompt.points:
            return context.document.set_prompt(prompt), "Removed a point"
        return context.document.clear_frame(self.object, frame), "Removed the last included point"


class BoxEdit(_FrameEdit):
    kind: Literal["set_box", "erase_box"]
    box: Rectangle

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        prompt = Prompt(object=self.object, frame=frame, box=self.box)
        if self.kind == "set_box":
            return context.document.set_prompt(prompt), "Drew a box"
        validate_coordinates(prompt, context.video, "edit")
        region = box_ops.box_to_mask(np.array(self.box), context.video.shape)
        return self._erase_region(context, frame, region)


class Paint(_FrameEdit):
    """A brush or eraser stroke. It replaces the prompt's clicks by the resulting mask."""

    kind: Literal["paint"]
    points: Annotated[list[Point], Field(min_length=1, max_length=20_000)]
    radius: Annotated[float, Field(gt=0, le=10_000)]
    erase: bool = False

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        stroke = rasterize_stroke(self.points, self.radius, context.video.shape)
        if not stroke.any():
            raise VosflowError("The stroke is outside the frame.")
        if self.erase:
            return self._erase_region(context, frame, stroke)
        mask = self._get_current_mask(context, frame) | stroke
        return self._set_mask(context, frame, mask), "Painted the mask"


class ClearPrompt(_FrameEdit):
    kind: Literal["clear_prompt"]

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        document = context.document.clear_frame(self.object, frame)
        if document == context.document:
            raise VosflowError(f"{context.get_name(self.object)} has no prompt on this frame.")
        is_absent = (self.object, frame) in context.document.absences
        return document, "Removed the absent mark" if is_absent else "Cleared the prompt"


class MarkAbsent(_FrameEdit):
    kind: Literal["mark_absent"]

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        document = context.document.set_absent(self.object, frame)
        _check_prompted(document, self.object)
        return document, "Marked absent"


class SwapEdit(_FrameEdit):
    kind: Literal["add_swap", "remove_swap"]
    other: int

    def _apply_to_frame(self, context: EditContext, frame: int) -> tuple[PromptDocument, str]:
        other_name, objects = context.get_name(self.other), (self.object, self.other)
        document = context.document.remove_swap(objects, frame)
        if self.kind == "remove_swap":
            return document, f"Removed the swap with {other_name}"
        if document != context.document:
            return context.document, f"Already swapped with {other_name}"
        if self.other == self.object:
            raise VosflowError("An object cannot be swapped with itself.")
        for object_id in objects:
            _check_prompted(context.document, object_id)
            if context.document.get_prompt(object_id, frame):
                raise VosflowError(
                    f"{context.get_name(object_id)} has a prompt on this frame, which fixes its "
                    "identity. Clear that prompt, or swap from the next frame."
                )
        masks, shape = context.get_tracked_masks(frame), context.video.shape
        # Each object is anchored to the mask that the other one has now.
        first, second = (
            find_anchor(rle.decode(masks[key], shape), []) if key in masks else None
            for key in reversed(objects)
        )
        if first is None and second is None:
            raise VosflowError(
                "Neither object has a tracked mask on this frame. Swap from the first frame on "
                "which one has the other's mask."
            )
        swap = Swap(objects, frame, (first, second))
        return document.add_swap(swap), f"Swapped with {other_name} from this frame on"


type Edit = Annotated[
    HistoryEdit
    | AddObject
    | DeleteObject
    | SetText
    | AddPoint
    | RemovePoint
    | BoxEdit
    | Paint
    | ClearPrompt
    | MarkAbsent
    | SwapEdit,
    Field(discriminator="kind"),
]


def _remove_point(prompt: Prompt, point: Point) -> Prompt:
    """Return a copy of `prompt`, with new point lists that omit `point`."""
    points, exclude = (
        [other for other in group if other != point] for group in (prompt.points, prompt.exclude)
    )
    return prompt.model_copy(update={"points": points, "exclude": exclude})


def _check_prompted(document: PromptDocument, object_id: int) -> None:
    if name := document.get_unprompted_objects().get(object_id):
        raise VosflowError(f"{name} first needs a click or a box on a frame where it is visible.")
