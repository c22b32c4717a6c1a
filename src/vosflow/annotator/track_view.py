"""The last result as the page shows it: with later swaps, absences and deletions applied."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from vosflow.annotator.document import PromptDocument
from vosflow.annotator.last_run import LastRun
from vosflow.association.pipeline import correct_tracks
from vosflow.data.prompts import Prompt, Swap
from vosflow.data.sequences import VideoSequence
from vosflow.outputs.track_states import TrackEvent, TrackState, compute_track_states, find_events
from vosflow.structures.result import Result
from vosflow.structures.schemas import Tracks


@dataclass(frozen=True)
class Segment:
    """A range of frame indices, both ends included, with one status."""

    first_frame: int
    last_frame: int
    status: TrackState


class TrackView:
    def __init__(
        self, sequence: VideoSequence, last_run: LastRun, document: PromptDocument
    ) -> None:
        """`sequence` has the video, and no prompts or corrections."""
        self._sequence = sequence
        self._last_run = last_run
        self._run_document = last_run.document or PromptDocument(prompts=[], objects={})
        self._document = document
        self._result = last_run.result and self._correct_result(last_run.result)

    def is_valid_for(self, last_run: LastRun, document: PromptDocument) -> bool:
        """Return whether a view of these arguments would equal this one."""
        return last_run is self._last_run and _get_view_key(document) == _get_view_key(
            self._document
        )

    def get_masks(self, frame: int) -> dict[int, str]:
        """Return the RLE mask of each object that is tracked on `frame`."""
        if self._result is None:
            return {}
        tracks = self._result.get_frame_tracks(frame)
        return dict(zip(tracks.object.tolist(), tracks.mask, strict=True))

    def get_prompt_mask(self, prompt: Prompt) -> str | None:
        """Return the mask that the run made of `prompt`, if it had exactly this prompt."""
        result = self._last_run.result
        if result is None or self._run_document.get_prompt(prompt.object, prompt.frame) != prompt:
            return None
        tracks = result.get_frame_tracks(prompt.frame)
        return next(iter(tracks.mask[tracks.object == prompt.object]), None)

    def is_corrected(self, event: TrackEvent, document: PromptDocument) -> bool:
        """Return whether `document` has a prompt or swap within `event` that the run lacked."""
        run_document, frames = self._run_document, range(event.first_frame, event.last_frame + 1)
        has_new_prompt = self._last_run.document is not None and any(
            prompt.object == event.object
            and prompt.frame in frames
            and prompt not in run_document.prompts
            for prompt in document.prompts
        )
        return has_new_prompt or any(
            event.object in swap.objects and swap.frame in frames and swap not in run_document.swaps
            for swap in document.swaps
        )

    @cached_property
    def events(self) -> list[TrackEvent]:
        return find_events(self._result, self._document.absences) if self._result else []

    @cached_property
    def segments(self) -> dict[int, list[Segment]]:
        """Each tracked object's timeline."""
        result, absences = self._result, self._document.absences
        if result is None:
            return {}
        return {
            key: _group_states(compute_track_states(result, key, absences=absences))
            for key in result.objects
        }

    def _correct_result(self, result: Result) -> Result:
        document, run_document, tracks = self._document, self._run_document, result.tracks
        if document.swaps != run_document.swaps:
            # Revert the run's swaps, latest first. An anchored one is safe to apply again instead.
            for swap in sorted(run_document.swaps, key=lambda swap: swap.frame)[::-1]:
                if not (swap.points and swap in document.swaps):
                    swaps = [Swap(swap.objects, swap.frame)]
                    tracks = self._correct_tracks(tracks, prompts=run_document.prompts, swaps=swaps)
            # The tracks follow only the run's prompts, so only those end a swap.
            tracks = self._correct_tracks(
                tracks, prompts=run_document.prompts, swaps=document.swaps
            )
        if document.absences:
            tracks = self._correct_tracks(
                tracks, prompts=document.prompts, absences=document.absences
            )
        objects = {key: name for key, name in result.objects.items() if key in document.objects}
        return replace(
            result, objects=objects, tracks=tracks[np.isin(tracks.object, list(objects))]
        )

    def _correct_tracks(self, tracks: Tracks, **fields: object) -> Tracks:
        """Apply corrections as the `tracks` stage does. `fields` are those of VideoSequence."""
        return correct_tracks(self._sequence.model_copy(update=fields), tracks)


def _get_view_key(document: PromptDocument) -> object:
    """Return what a view depends on. A prompt matters only because it limits an absence."""
    absent_ids = {absence.object for absence in document.absences}
    prompt_keys = [
        (prompt.object, prompt.frame) for prompt in document.prompts if prompt.object in absent_ids
    ]
    return list(document.objects), document.swaps, document.absences, prompt_keys


def _group_states(states: list[TrackState]) -> list[Segment]:
    segments: list[Segment] = []
    for state, group in groupby(states):
        first_frame = segments[-1].last_frame + 1 if segments else 0
        segments.append(Segment(first_frame, first_frame + len(list(group)) - 1, state))
    return segments
