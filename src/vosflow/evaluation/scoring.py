"""Scores predicted masks against a dataset's ground truth."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from vosflow.data.dataset_discovery import discover_videos
from vosflow.data.ground_truth import GroundTruth, ScoredFrame
from vosflow.data.mask_reader import resize_labels
from vosflow.data.video_source import VideoSource
from vosflow.errors import VosflowError
from vosflow.evaluation.aggregation import ObjectMetrics, aggregate_video_metrics
from vosflow.evaluation.metrics import compute_boundary_accuracy, compute_region_similarity
from vosflow.evaluation.predictions import PredictionDirectory
from vosflow.structures.schemas import FrameMetrics
from vosflow.structures.types import Labels, Mask

logger = logging.getLogger(__name__)


def score_video(
    ground_truth: GroundTruth, frame_names: Sequence[str], read_labels: Callable[[int], Labels]
) -> FrameMetrics:
    """Score the (height, width) ids that `read_labels` returns for an index into `frame_names`."""

    def read_masks(frame: ScoredFrame) -> dict[int, Mask]:
        labels = read_labels(frame.frame_index)
        return {object_id: labels == object_id for object_id in frame.masks}

    return _score_frames(ground_truth, frame_names, read_masks)


def score_directory(source: VideoSource, masks: Path) -> list[ObjectMetrics]:
    """Score the PNG files in `masks`/<video>. The list is empty if the video cannot be scored."""
    ground_truth = GroundTruth(source)
    frame_names = list(ground_truth)
    if not ground_truth.is_scorable(frame_names):
        return []
    predictions = PredictionDirectory(masks / source.name, ground_truth)
    metrics = _score_frames(ground_truth, frame_names, predictions.read_masks)
    predictions.check_values()
    return aggregate_video_metrics(source, metrics)


def evaluate_masks(
    dataset: Path,
    masks: Path,
    split: str | None = None,
    videos: Iterable[str] = (),
    year: int | None = None,
) -> list[ObjectMetrics]:
    """Score the predictions in `masks`/<video>/ against `dataset`.

    As in a run, a video with no ground truth beyond its prompts is reported and left out.
    """
    sources = discover_videos(dataset, split, videos, year)
    if not sources[0].is_dataset:
        raise VosflowError(f"{dataset}: not a DAVIS, YouTube-VOS, MOSE, LVOS, VOST or SA-V dataset")
    metrics_by_video = {source.name: score_directory(source, masks) for source in sources}
    objects = [metrics for video_metrics in metrics_by_video.values() for metrics in video_metrics]
    if not objects:
        raise VosflowError(f"{dataset}: no video has ground truth beyond its prompts")
    if unscored := [name for name, video_metrics in metrics_by_video.items() if not video_metrics]:
        logger.warning("Not scored, for lack of ground truth: %s", ", ".join(unscored))
    return objects


def _score_frames(
    ground_truth: GroundTruth,
    frame_names: Sequence[str],
    read_masks: Callable[[ScoredFrame], Mapping[int, Mask]],
) -> FrameMetrics:
    rows = []
    started_ids: set[int] = set()
    for frame in ground_truth.iter_scored_frames(frame_names):
        for object_id, prediction in read_masks(frame).items():
            origin = ground_truth.files[frame.name]
            expected = resize_labels(
                frame.masks[object_id].view(np.uint8), prediction.shape[:2], origin
            )
            if prediction.any() or expected.any():
                started_ids.add(object_id)
            # SA-V's toolkit starts to score an object once either of its masks is nonempty.
            if object_id in started_ids or ground_truth.source.layout != "sa-v":
                masks = prediction, expected.view(bool)
                j, f = compute_region_similarity(*masks), compute_boundary_accuracy(*masks)
                rows.append({"object": object_id, "frame": frame.frame_index, "j": j, "f": f})
    return FrameMetrics.from_rows(rows)
