"""The benchmarks' summaries of per-frame J and F."""

from dataclasses import dataclass

import numpy as np

from vosflow.data.video_source import VideoSource
from vosflow.structures.schemas import FrameMetrics
from vosflow.structures.table import group_rows
from vosflow.structures.types import Array

MEASURES = ("J-Mean", "F-Mean", "J-Recall", "F-Recall", "J-Decay", "F-Decay")
# VOST's J_last: the mean J of the last quarter of the frames, after the object has transformed.
LAST_QUARTER_MEASURE = "J-Last"


@dataclass(frozen=True)
class ObjectMetrics:
    video: str
    object: int
    measures: dict[str, float]  # fractions, by the names in MEASURES
    seen: bool | None = None  # whether the object's category is in the training split

    @property
    def jf(self) -> float:
        return (self.measures["J-Mean"] + self.measures["F-Mean"]) / 2


def compute_decay(values: Array) -> float:
    """Return the mean of the first quarter of `values` minus that of the last quarter."""
    edges = np.floor(np.linspace(1, len(values), 5) + 0.5).astype(int) - 1
    return float(values[: edges[1] + 1].mean() - values[edges[3] :].mean())


def aggregate_video_metrics(source: VideoSource, metrics: FrameMetrics) -> list[ObjectMetrics]:
    """Reduce a video's per-frame scores to the measures of each of its objects."""
    objects = []
    for object_id, rows in group_rows(metrics.object).items():
        j, f = metrics.j[rows], metrics.f[rows]
        values = j.mean(), f.mean(), (j > 0.5).mean(), (f > 0.5).mean()
        values_with_decay = *values, compute_decay(j), compute_decay(f)
        measures = dict(zip(MEASURES, map(float, values_with_decay), strict=True))
        if source.layout == "vost":
            measures[LAST_QUARTER_MEASURE] = float(j[len(j) * 3 // 4 :].mean())
        is_seen = None if source.seen is None else object_id in source.seen
        objects.append(ObjectMetrics(source.name, object_id, measures, is_seen))
    return objects


def summarize_metrics(objects: list[ObjectMetrics]) -> dict[str, float]:
    """Average over objects. With seen and unseen categories, add YouTube-VOS's overall score."""

    def compute_mean(name: str, members: list[ObjectMetrics]) -> float:
        return float(np.mean([member.measures[name] for member in members]))

    summary = {"J&F-Mean": float(np.mean([metrics.jf for metrics in objects]))}
    for name in *MEASURES, LAST_QUARTER_MEASURE:
        if all(name in metrics.measures for metrics in objects):
            summary[name] = compute_mean(name, objects)
    group_means = {}
    for group_name, is_seen in ("Seen", True), ("Unseen", False):
        if members := [metrics for metrics in objects if metrics.seen is is_seen]:
            group_means[f"J-{group_name}"] = compute_mean("J-Mean", members)
            group_means[f"F-{group_name}"] = compute_mean("F-Mean", members)
    if group_means:
        summary |= group_means | {"Overall": float(np.mean(list(group_means.values())))}
    return summary


def compute_confidence_interval(
    objects: list[ObjectMetrics], sample_count: int = 2000
) -> tuple[float, float]:
    """Return a 95% bootstrap interval for J&F.

    It resamples videos, since the errors of one video's objects are correlated.
    """
    rows_by_video = group_rows(np.array([metrics.video for metrics in objects])).values()
    sums = np.array([sum(objects[row].jf for row in rows) for rows in rows_by_video])
    counts = np.array([len(rows) for rows in rows_by_video])
    samples = np.random.default_rng(0).integers(len(sums), size=(sample_count, len(sums)))
    means = sums[samples].sum(axis=1) / counts[samples].sum(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
