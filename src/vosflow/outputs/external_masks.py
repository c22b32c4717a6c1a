"""Another method's masks, from the setting `sweep.external`, checked and compared with a run's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from vosflow.config.settings import RunSettings
from vosflow.data import image_reader
from vosflow.data.ground_truth import GroundTruth
from vosflow.data.limits import format_size
from vosflow.data.mask_decoding import VOID
from vosflow.data.mask_reader import read_annotation, read_stored_labels, resize_labels
from vosflow.data.sequences import VideoSequence
from vosflow.errors import VosflowError
from vosflow.evaluation.aggregation import ObjectMetrics, aggregate_video_metrics
from vosflow.evaluation.scoring import score_video
from vosflow.structures.result import Result
from vosflow.structures.types import Array, Labels


@dataclass(frozen=True)
class ExternalMasks:
    """One video's label images, `directory`/<video>/<frame>.png."""

    directory: Path
    sequence: VideoSequence

    @cached_property
    def paths(self) -> dict[int, Path]:
        """The existing file of each frame index."""
        video_directory, names = self.directory / self.sequence.name, self.sequence.video.names
        paths = {frame: video_directory / f"{name}.png" for frame, name in enumerate(names)}
        return {frame: path for frame, path in paths.items() if path.is_file()}

    @cached_property
    def _first_values(self) -> set[int]:
        """The nonzero values of the first file that has any."""
        value_sets = (
            set(np.unique(read_stored_labels(path)).tolist()) - {0} for path in self.paths.values()
        )
        return next(filter(None, value_sets), set())

    @cached_property
    def _is_binary(self) -> bool:
        """Whether the values are 0 and 255. Otherwise they are object IDs, and 255 is void."""
        return len(self.sequence.objects) == 1 and (
            self.sequence.source.layout == "davis-2016" or self._first_values == {VOID}
        )

    def check_files(self) -> None:
        """Require a file for each output frame, except those that benchmarks do not score.

        The first file must have the frames' size, and the first nonempty one an object's ID.
        """
        sequence = self.sequence
        first_prompt_frame = min(prompt.frame for prompt in sequence.prompts)
        frames = [frame for frame in sequence.output_frames if frame > first_prompt_frame]
        for frame in frames if sequence.source.layout == "youtube-vos" else frames[:-1]:
            if frame not in self.paths:
                path = self.directory / sequence.name / f"{sequence.video.names[frame]}.png"
                raise VosflowError(f"sweep.external: {path} is missing")
        for path in list(self.paths.values())[:1]:
            shape = image_reader.read_image_shape(path)
            if shape != sequence.video.shape:
                raise VosflowError(
                    f"sweep.external: {path} is {format_size(shape)}, but the frames "
                    f"are {format_size(sequence.video.shape)}"
                )
        values = self._first_values
        if values and not self._is_binary and values.isdisjoint(sequence.objects):
            raise VosflowError(
                f"sweep.external: {self.directory / sequence.name} holds the values "
                f"{sorted(values)[:8]}, but the object IDs are {list(sequence.objects)[:8]}"
            )

    def read_labels(self, frame: int) -> Labels:
        """Return object IDs of shape (height, width): all 0 for a frame that has no file."""
        shape = self.sequence.video.shape
        if frame not in self.paths:
            return np.zeros(shape, np.uint8)
        path = self.paths[frame]
        labels = resize_labels(read_annotation(path, self._is_binary), shape, path)
        return labels * np.uint8(min(self.sequence.objects)) if self._is_binary else labels

    def compute_metrics(self) -> list[ObjectMetrics]:
        """Score the masks on the same frames as the run. Without ground truth, return no item."""
        sequence, source = self.sequence, self.sequence.source
        if sequence.ground_truth_hash is None:
            return []
        metrics = score_video(GroundTruth(source), sequence.video.names, self.read_labels)
        return aggregate_video_metrics(source, metrics)

    def compute_agreement(self, result: Result) -> Array:
        """Return each frame's mean IoU with `result`, over the objects that either one shows.

        The shape is (frames,), with NaN where there is no file.
        """
        agreement = np.full(len(result), np.nan)
        for frame in self.paths:
            labels = self.read_labels(frame)
            # OpenCV finds the labels' box much faster than NumPy counts the background.
            left, top, width, height = cv2.boundingRect(labels)
            crop = labels[top : top + height, left : left + width]
            union = np.bincount(crop[crop > 0], minlength=256)
            intersection = np.zeros_like(union)
            for object_id, region in result.decode_regions(frame).items():
                is_shared = region.pixels & (labels[region.slices] == object_id)
                intersection[object_id] = np.count_nonzero(is_shared)
                union[object_id] += np.count_nonzero(region.pixels) - intersection[object_id]
            is_present = union > 0
            ious = intersection[is_present] / union[is_present]
            agreement[frame] = ious.mean() if len(ious) else 1
        return agreement


def check_external_masks(runs: Sequence[RunSettings], sequences: Sequence[VideoSequence]) -> None:
    """Raise VosflowError unless `sweep.external` covers `sequences`, the videos of `runs[0]`."""
    for name, directory in runs[0].sweep.external.items():
        if not name.isprintable() or Path(name).name != name or not name.strip("."):
            raise VosflowError(f"sweep.external: {name!r} must be a plain directory name")
        if name in {run.name for run in runs}:
            raise VosflowError(f"sweep.external: {name} is also the name of a run")
        if not directory.is_dir():
            raise VosflowError(f"sweep.external: {name}: {directory} is not a directory")
        for sequence in sequences:
            ExternalMasks(directory, sequence).check_files()
