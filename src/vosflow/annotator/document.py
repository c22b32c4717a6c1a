"""The editable prompts of one video. Each method returns a new document, which makes undo cheap."""

from typing import Self

from vosflow.data.prompt_resolution import ResolvedPrompts
from vosflow.data.prompts import Absence, Prompt, Swap


class PromptDocument(ResolvedPrompts):
    """Unlike a run's prompts, it may hold objects that have no prompt yet."""

    @classmethod
    def from_resolved(cls, resolved: ResolvedPrompts) -> Self:
        return cls(
            prompts=resolved.prompts,
            objects=resolved.objects,
            classes=resolved.classes,
            absences=resolved.absences,
            swaps=resolved.swaps,
        )

    def get_prompt(self, object_id: int, frame: int) -> Prompt | None:
        prompts = self.list_frame_prompts(frame)
        return next((prompt for prompt in prompts if prompt.object == object_id), None)

    def list_frame_prompts(self, frame: int) -> list[Prompt]:
        return [prompt for prompt in self.prompts if prompt.frame == frame]

    def get_unprompted_objects(self) -> dict[int, str]:
        prompted_ids = {prompt.object for prompt in self.prompts}
        return {key: name for key, name in self.objects.items() if key not in prompted_ids}

    def set_name(self, object_id: int, name: str) -> Self:
        """Rename an object, or add it."""
        return self._replace(objects=dict(sorted((self.objects | {object_id: name}).items())))

    def set_class(self, object_id: int, class_name: str | None) -> Self:
        classes = {key: name for key, name in self.classes.items() if key != object_id}
        return self._replace(classes=classes | ({object_id: class_name} if class_name else {}))

    def delete_object(self, object_id: int) -> Self:
        return self.set_class(object_id, None)._replace(
            objects={key: name for key, name in self.objects.items() if key != object_id},
            prompts=[prompt for prompt in self.prompts if prompt.object != object_id],
            absences=[absence for absence in self.absences if absence.object != object_id],
            swaps=[swap for swap in self.swaps if object_id not in swap.objects],
        )

    def clear_frame(self, object_id: int, frame: int) -> Self:
        """Remove the object's prompt or absence on `frame`."""
        key = object_id, frame
        return self._replace(
            prompts=[prompt for prompt in self.prompts if (prompt.object, prompt.frame) != key],
            absences=[absence for absence in self.absences if absence != key],
        )

    def set_prompt(self, prompt: Prompt) -> Self:
        cleared = self.clear_frame(prompt.object, prompt.frame)
        prompts = sorted([*cleared.prompts, prompt], key=lambda item: (item.object, item.frame))
        return cleared._replace(prompts=prompts)

    def set_absent(self, object_id: int, frame: int) -> Self:
        cleared = self.clear_frame(object_id, frame)
        return cleared._replace(absences=sorted([*cleared.absences, Absence(object_id, frame)]))

    def remove_swap(self, objects: tuple[int, int], frame: int) -> Self:
        """Remove the swap of `objects`, in either order, on `frame`."""
        key = set(objects), frame
        return self._replace(
            swaps=[swap for swap in self.swaps if (set(swap.objects), swap.frame) != key]
        )

    def add_swap(self, swap: Swap) -> Self:
        return self._replace(swaps=sorted([*self.swaps, swap], key=lambda item: item.frame))

    def _replace(self, **fields: object) -> Self:
        return self.model_copy(update=fields)
