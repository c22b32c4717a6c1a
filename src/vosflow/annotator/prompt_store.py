"""Keeps the document, its undo history and the prompts file in step."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vosflow.annotator.document import PromptDocument
from vosflow.annotator.last_run import ExternalPrompts
from vosflow.annotator.persistent_state import PersistentState
from vosflow.config.yaml_loader import MAX_BYTES
from vosflow.data.prompt_resolution import resolve_prompts
from vosflow.data.prompt_serialization import build_prompts_file
from vosflow.data.prompts_file import PromptsFile, format_prompts_file, read_prompts_file
from vosflow.data.video_reader import VideoReader
from vosflow.errors import VosflowError
from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.hashing import get_stat_signature

MAX_HISTORY_LENGTH = 500


@dataclass(frozen=True)
class Change:
    """What an edit did, and where the page should go to show it."""

    description: str
    object: int
    frame: int | None = None


@dataclass(frozen=True)
class HistoryEntry:
    document: PromptDocument  # the document that undoing or redoing `change` restores
    change: Change


class PromptStore:
    """Every change is written to `path` before it takes effect. Not thread-safe."""

    def __init__(self, path: Path, video: VideoReader, persistent_state: PersistentState) -> None:
        self.path = path
        self.document = PromptDocument(prompts=[], objects={})
        self.undo_stack: deque[HistoryEntry] = deque(maxlen=MAX_HISTORY_LENGTH)
        self.redo_stack: deque[HistoryEntry] = deque()
        self.is_saved = False  # whether the file holds the document
        self._video = video
        self._persistent_state = persistent_state
        self._signature: object = None
        self._run_key: str | None = None
        # The mask files that the prompts file names, by (object id, frame name, RLE).
        self._mask_paths: dict[tuple[int | None, str | None, str | None], Path] = {}

    def is_modified_externally(self) -> bool:
        return self._read_signature() != self._signature

    def load(self, external_prompts: Sequence[ExternalPrompts], run_key: str) -> None:
        """Read the file and merge `external_prompts` into it. The file is written on the next save."""
        signature = self._read_signature()
        masks = [mask for source in external_prompts for mask in source.masks]
        items = [item.model_copy() for source in external_prompts for item in source.items]
        other_files = [source.other_file for source in external_prompts if source.other_file]
        if self.path.exists():
            saved = read_prompts_file(self.path)
        else:
            saved = other_files[0].model_copy(deep=True) if other_files else PromptsFile()
        resolved = resolve_prompts(self._video, masks, items, saved, self.path)
        document = PromptDocument.from_resolved(resolved)
        self._remember_mask_paths(saved, document)
        for object_id, name in self._persistent_state.unprompted_objects.items():
            if object_id not in document.objects and name not in document.objects.values():
                document = document.set_name(object_id, name)
        document = document if document.objects else document.set_name(1, "object 1")
        if document != self.document:
            self.undo_stack.clear()
            self.redo_stack.clear()
        self.document, self._signature, self._run_key = document, signature, run_key
        self.is_saved = self.path.exists() and not (masks or items)

    def commit(self, document: PromptDocument, change: Change) -> None:
        if document != self.document:
            previous = self.document
            self.save(document)
            self.undo_stack.append(HistoryEntry(previous, change))
            self.redo_stack.clear()

    def undo(self) -> Change:
        return self._restore(self.undo_stack, self.redo_stack, "undo", "Undid")

    def redo(self) -> Change:
        return self._restore(self.redo_stack, self.undo_stack, "redo", "Redid")

    def save(self, document: PromptDocument) -> None:
        prompts_file = build_prompts_file(document, self._video.names)
        for item in prompts_file.prompts:
            if mask_path := self._mask_paths.get((item.id, item.frame, item.rle)):
                item.mask, item.rle = mask_path, None
        text = format_prompts_file(prompts_file, self.path.parent)
        if len(text.encode()) > MAX_BYTES:
            raise VosflowError(f"{self.path} would exceed the limit of {MAX_BYTES >> 20} MiB.")
        # An empty sidecar would only be in the way.
        if prompts_file.prompts or self.path.exists():
            try:
                write_text_atomically(self.path, text)
            except OSError as error:
                raise VosflowError(
                    f"The edit was not saved: cannot write {self.path} ({error.strerror}). "
                    "To save elsewhere, restart with --prompts FILE."
                ) from error
        self.document, self._signature = document, self._read_signature()
        self.is_saved = self.path.exists()
        self._persistent_state.unprompted_objects = document.get_unprompted_objects()
        self._persistent_state.imported_run_key = self._run_key
        self._persistent_state.save()

    def _restore(
        self, source: deque[HistoryEntry], target: deque[HistoryEntry], verb: str, past_tense: str
    ) -> Change:
        if not source:
            raise VosflowError(f"There is nothing to {verb}.")
        previous = self.document
        self.save(source[-1].document)
        change = source.pop().change
        target.append(HistoryEntry(previous, change))
        return replace(change, description=f"{past_tense}: {change.description}")

    def _remember_mask_paths(self, saved: PromptsFile, document: PromptDocument) -> None:
        names = self._video.names
        masks = {(prompt.object, names[prompt.frame]): prompt.mask for prompt in document.prompts}
        self._mask_paths = {
            (item.id, item.frame, masks[item.id, item.frame]): item.mask
            for item in saved.prompts
            if item.mask and item.id and item.frame
        }

    def _read_signature(self) -> object:
        return get_stat_signature(self.path) if self.path.exists() else None
