"""One video's annotation session: the single source of truth for every open tab."""

import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vosflow.annotator.document import PromptDocument
from vosflow.annotator.edits import Edit, EditContext, HistoryEdit
from vosflow.annotator.last_run import ExternalPrompts, LastRun, compute_run_key, read_last_run
from vosflow.annotator.persistent_state import PersistentState
from vosflow.annotator.previews import MaskPreviewer, PredictorFactory
from vosflow.annotator.prompt_store import Change, PromptStore
from vosflow.annotator.run_controller import RunController
from vosflow.annotator.track_view import TrackView
from vosflow.backends.loader import instantiate_backend
from vosflow.backends.prompts.protocol import ImagePredictor
from vosflow.backends.registry import BACKENDS
from vosflow.cli.launcher import launch_workflow
from vosflow.cli.run_monitor import RunProgress
from vosflow.config import yaml_loader
from vosflow.config.merging import load_settings
from vosflow.data.dataset_discovery import discover_videos
from vosflow.data.frame_source import FrameSource
from vosflow.data.limits import MAX_OBJECT_ID
from vosflow.data.prompts import Prompt
from vosflow.data.prompts_file import PromptsFile, get_sidecar_path, read_prompts_file
from vosflow.data.sequences import VideoSequence
from vosflow.data.video_reader import open_video
from vosflow.errors import VosflowError
from vosflow.models.runtime import InferenceRuntime


@dataclass(frozen=True)
class Snapshot:
    """The session's state at one revision. Readers use it without a lock."""

    document: PromptDocument
    last_run: LastRun
    tracks: TrackView
    undo_change: Change | None
    redo_change: Change | None
    is_saved: bool
    file_error: str | None
    revision: str = field(default_factory=lambda: uuid.uuid4().hex)

    def list_free_ids(self) -> list[int]:
        """List the unused ids, best first. An id that the last result holds comes last."""
        used_ids = self.document.objects
        result_ids = self.last_run.result.objects if self.last_run.result else {}
        free_ids = [key for key in range(1, MAX_OBJECT_ID + 1) if key not in used_ids]
        return sorted(free_ids, key=lambda key: key in result_ids)


class AnnotationSession:
    def __init__(
        self,
        raw_config: Mapping[str, Any],
        create_predictor: PredictorFactory | None = None,
        launch: Callable[..., object] = launch_workflow,
    ) -> None:
        """`create_predictor` defaults to the `prompts` stage's; `launch` is as `launch_workflow`."""
        self._settings = settings = load_settings(raw_config)
        source, *other_sources = discover_videos(Path(str(settings.input)))
        if other_sources or source.is_dataset:
            raise VosflowError(
                f"{settings.input}: annotate takes one video file or one directory of frames"
            )
        self.name = source.name
        self.prompts_path = settings.prompts or get_sidecar_path(source.frames)
        self.run_directory = settings.out / settings.name
        self.video = open_video(
            source.frames, settings.frames.selection, settings.frames.fps, self._list_mask_files()
        )
        self.frames = FrameSource(self.video)
        self.previewer = MaskPreviewer(self.frames, create_predictor or self._create_predictor)
        self.run_controller = RunController(self._run_workflow)
        self.persistent_state = PersistentState.load(source.frames, self.prompts_path)
        self.notice: str | None = None  # shown when a page opens

        # The prompts file holds everything, including what the command line contributed.
        overrides: dict[str, Any] = {"prompts": self.prompts_path, "mask": None, "clicks": []}
        self._run_config = {**raw_config, **overrides}
        self._launch = launch
        self._sequence = VideoSequence(
            source=source, video=self.video, output_frames=[], prompts=[], objects={}
        )
        self._store = PromptStore(self.prompts_path, self.video, self.persistent_state)
        self._lock = threading.Lock()
        self._file_error: str | None = None
        self._last_run = self._read_last_run()
        self._load_prompts(self._get_config_prompts())
        self.snapshot = self._build_snapshot(None)

    def apply_edit(self, edit: Edit) -> Change:
        """Apply `edit` to the latest document, whichever tab it comes from, and save."""
        with self._lock:
            self._reload_if_changed()
            self._check_file()
            if isinstance(edit, HistoryEdit):
                change = self._store.undo() if edit.kind == "undo" else self._store.redo()
            else:
                context = EditContext(
                    self.snapshot.document,
                    self.video,
                    self.snapshot.list_free_ids(),
                    self.snapshot.tracks.get_masks,
                    self._predict_mask,
                )
                document, change = edit.apply(context)
                self._store.commit(document, change)
            self.notice = None
            self._publish_snapshot()
            return change

    def refresh(self) -> None:
        """Pick up changes that other programs made to the prompts file or the run directory."""
        if self._lock.acquire(blocking=False):
            try:
                self._reload_if_changed()
            finally:
                self._lock.release()

    def start_run(self) -> None:
        with self._lock:
            self._reload_if_changed()
            self._check_file()
            if not self._store.document.prompts:
                raise VosflowError("There is no prompt yet. Click on an object first.")
            if not self._store.is_saved:
                self._store.save(self._store.document)
                self._publish_snapshot()
            self.run_controller.start()

    def get_masks(self, frame: int, should_predict: bool) -> tuple[dict[int, str], list[int]]:
        """Return the RLE masks on `frame` by object id, and the ids that still await inference."""
        snapshot = self.snapshot
        masks, pending_ids = snapshot.tracks.get_masks(frame), []
        for prompt in snapshot.document.list_frame_prompts(frame):
            mask = self._predict_mask(prompt) if should_predict else self._get_known_mask(prompt)
            if mask is None:
                pending_ids.append(prompt.object)
            else:
                masks[prompt.object] = mask
        return masks, pending_ids

    def _get_known_mask(self, prompt: Prompt) -> str | None:
        cached_mask = self.previewer.get_cached_mask(prompt)
        return cached_mask or self.snapshot.tracks.get_prompt_mask(prompt)

    def _predict_mask(self, prompt: Prompt) -> str:
        return self._get_known_mask(prompt) or self.previewer.predict_mask(prompt)

    def _run_workflow(
        self, on_progress: Callable[[RunProgress], None], cancel: threading.Event
    ) -> None:
        try:
            self._launch(self._run_config, on_progress=on_progress, cancel=cancel)
        finally:
            with self._lock:
                self._last_run = self._read_last_run()
                self._publish_snapshot()

    def _reload_if_changed(self) -> None:
        has_new_run = (
            not self.run_controller.status.is_active
            and compute_run_key(self.run_directory, self.name) != self._last_run.key
        )
        if not has_new_run and not self._store.is_modified_externally() and not self._file_error:
            return
        previous_error = self._file_error
        if has_new_run:
            self._last_run = self._read_last_run()
        try:
            self._load_prompts(ExternalPrompts())
            self._file_error = None
        except VosflowError as error:
            self._file_error = str(error)
        if has_new_run or self._file_error is None or self._file_error != previous_error:
            self._publish_snapshot()

    def _load_prompts(self, config_prompts: ExternalPrompts) -> None:
        """Load the prompts file, with the last run's command-line prompts unless it has had them."""
        run_key, run_prompts = self._last_run.key, self._last_run.external_prompts
        is_imported = (
            self.prompts_path.exists() and self.persistent_state.imported_run_key == run_key
        )
        if run_prompts != ExternalPrompts() and not is_imported:
            try:
                self._store.load([config_prompts, run_prompts], run_key)
                self.notice = "The prompts of the last run are included."
                return
            except VosflowError as error:
                self.notice = f"The prompts of the last run could not be included: {error}"
        self._store.load([config_prompts], run_key)

    def _check_file(self) -> None:
        if self._file_error:
            raise VosflowError(f"The prompts file must be corrected first. {self._file_error}")

    def _publish_snapshot(self) -> None:
        self.snapshot = self._build_snapshot(self.snapshot.tracks)

    def _build_snapshot(self, tracks: TrackView | None) -> Snapshot:
        store = self._store
        if tracks is None or not tracks.is_valid_for(self._last_run, store.document):
            tracks = TrackView(self._sequence, self._last_run, store.document)
        return Snapshot(
            store.document,
            self._last_run,
            tracks,
            undo_change=store.undo_stack[-1].change if store.undo_stack else None,
            redo_change=store.redo_stack[-1].change if store.redo_stack else None,
            is_saved=store.is_saved,
            file_error=self._file_error,
        )

    def _read_last_run(self) -> LastRun:
        return read_last_run(self.run_directory, self.name, self.video, self.prompts_path)

    def _get_config_prompts(self) -> ExternalPrompts:
        settings = self._settings
        clicks = yaml_loader.validate_document(PromptsFile, {"prompts": settings.clicks}, "clicks")
        return ExternalPrompts(settings.mask_paths, clicks.prompts)

    def _list_mask_files(self) -> list[Path]:
        """List the mask files that may lie among a directory's frames."""
        items = read_prompts_file(self.prompts_path).prompts if self.prompts_path.exists() else []
        return [item.mask for item in items if item.mask]

    def _create_predictor(self) -> ImagePredictor[Any]:
        compute = self._settings.compute
        runtime = InferenceRuntime(compute.device, compute.precision)
        predictor: ImagePredictor[Any] = instantiate_backend(
            BACKENDS["prompts"]["sam2"], self._settings.detections.sam2, runtime
        )
        return predictor
