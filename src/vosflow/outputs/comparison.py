"""The tables, the plot and the images that compare the runs of a sweep and external methods."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from vosflow.config.merging import flatten_config, merge_configs
from vosflow.config.presets import STUDIES
from vosflow.config.settings import RunSettings
from vosflow.data.sequences import VideoSequence
from vosflow.evaluation.aggregation import (
    ObjectMetrics,
    compute_confidence_interval,
    summarize_metrics,
)
from vosflow.outputs.csv_writer import write_csv
from vosflow.outputs.external_masks import ExternalMasks
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.side_by_side import draw_side_by_side, select_differing_frames
from vosflow.outputs.summary import get_latest_summary, read_summary
from vosflow.outputs.video_record import get_result_path, read_record
from vosflow.outputs.visualization import encode_jpeg
from vosflow.storage.result_file import read_result

RUN_COLUMNS = "run", "J&F", "low", "high", "J", "F", "videos", "seconds"
VIDEO_COLUMNS = "run", "video", "J&F", "main J&F", "difference", "agreement", "frames", "image"
SEED_KEY = "onavos.seed"


@dataclass
class _Method:
    """A row of comparison.csv: a run, the mean over several seeds, or an external method."""

    name: str
    videos: list[str]
    object_metrics: list[ObjectMetrics]
    seconds: float | None = None  # counts shared stages in every run
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted key
    # By video: the values of the columns `agreement`, `frames` and `image`.
    mask_differences: dict[str, list[object]] = field(default_factory=dict)

    def compute_video_scores(self) -> dict[str, float]:
        scores: dict[str, list[float]] = {}
        for metrics in self.object_metrics:
            scores.setdefault(metrics.video, []).append(metrics.jf)
        return {video: fmean(values) for video, values in scores.items()}

    def compute_scores(self) -> list[float | None]:
        """Return J&F, the bounds of its 95% interval over videos, J and F."""
        if not self.object_metrics:
            return [None] * 5
        means = summarize_metrics(self.object_metrics)
        interval = compute_confidence_interval(self.object_metrics)
        return [means["J&F-Mean"], *interval, means["J-Mean"], means["F-Mean"]]


def write_comparison(
    runs: Sequence[RunSettings], sequences: Sequence[VideoSequence], manifest: OutputManifest
) -> None:
    """Compare finished runs. `runs[0]` is the main run, and `sequences` are its videos."""
    main_run = runs[0]
    methods = [_read_run(run) for run in runs]
    methods += _average_seeds(methods[1:])
    methods += [
        _compare_external(name, directory, main_run, sequences, manifest)
        for name, directory in main_run.sweep.external.items()
    ]
    swept_keys = _list_swept_keys(main_run)
    rows: list[list[Any]] = [
        [method.name, *method.compute_scores(), len(method.videos), method.seconds]
        + [_format_setting(method.settings, key) for key in swept_keys]
        for method in methods
    ]
    with manifest.open_output("comparison.csv") as path:
        # The setting `videos` has the name of a column.
        titles = [f"{key} (setting)" if key in RUN_COLUMNS else key for key in swept_keys]
        write_csv(path, [*RUN_COLUMNS, *titles], rows)
    with manifest.open_output("comparison/videos.csv") as path:
        write_csv(path, VIDEO_COLUMNS, _list_video_differences(methods))
    if scored_rows := [row for row in rows if row[1] is not None]:
        with manifest.open_output("comparison.png") as path:
            _plot_scores(path, scored_rows)


def _read_run(run: RunSettings) -> _Method:
    run_directory = run.out / run.name
    summary = read_summary(run_directory)
    videos = get_latest_summary(summary)["videos"]
    records = filter(None, (read_record(run_directory, video) for video in videos))
    return _Method(
        run.name,
        videos,
        [metrics for record in records for metrics in record.object_metrics],
        round(sum(summary["seconds"].values()), 1),
        flatten_config(run.model_dump(mode="json", exclude={"name"})),
    )


def _average_seeds(variants: list[_Method]) -> list[_Method]:
    """Return one method for each group of variants that differ only in their seed."""
    groups: dict[str, list[_Method]] = {}
    for method in variants:
        settings = {key: value for key, value in method.settings.items() if key != SEED_KEY}
        groups.setdefault(json.dumps(settings), []).append(method)
    return [
        _Method(
            _name_seed_mean(group[0].name),
            group[0].videos,
            [metrics for method in group for metrics in method.object_metrics],
            round(fmean(method.seconds or 0 for method in group), 1),
            json.loads(settings),
        )
        for settings, group in groups.items()
        if len({method.settings.get(SEED_KEY) for method in group}) > 1
    ]


def _name_seed_mean(variant_name: str) -> str:
    name, count = re.subn(r"seed=?\d+", "seed=mean", variant_name)
    return name if count else f"{variant_name},seed=mean"


def _compare_external(
    name: str,
    directory: Path,
    main_run: RunSettings,
    sequences: Sequence[VideoSequence],
    manifest: OutputManifest,
) -> _Method:
    """Score the method, and write its side-by-side image for each video where it differs."""
    method = _Method(name, [sequence.name for sequence in sequences], [])
    for sequence in sequences:
        external = ExternalMasks(directory, sequence)
        result = read_result(get_result_path(main_run.out / main_run.name, sequence.name))
        method.object_metrics += external.compute_metrics()
        agreement = external.compute_agreement(result)
        frames = select_differing_frames(agreement)
        image_name = f"comparison/{name}/{sequence.name}.jpg" if frames else None
        if image_name:
            image = draw_side_by_side(result, external, (main_run.name, name), frames)
            with manifest.open_output(image_name) as path:
                path.write_bytes(encode_jpeg(image))
        method.mask_differences[sequence.name] = [
            float(np.nanmean(agreement)) if external.paths else None,
            " ".join(result.frame_names[frame] for frame in frames),
            image_name,
        ]
    return method


def _list_swept_keys(main_run: RunSettings) -> list[str]:
    """Return the dotted keys that a variant sets itself, as opposed to through a preset."""
    sweep = main_run.sweep
    variants = [*STUDIES.get(sweep.study or "", {}).values(), *sweep.variants.values()]
    keys = [key.removeprefix("sweep.grid.") for key in sweep.grid]
    keys += [key for changes in variants for key in flatten_config(merge_configs(changes))]
    return list(dict.fromkeys(keys + ["method"] * main_run.baseline))


def _format_setting(settings: Mapping[str, Any], key: str) -> object:
    """Return the cell for a setting: null, booleans, lists and sections are spelled as in JSON."""
    prefix = f"{key}."
    section = {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}
    if key not in settings and not section:
        return None
    value = settings.get(key, section)
    return value if type(value) in (str, int) else json.dumps(value, ensure_ascii=False)


def _list_video_differences(methods: list[_Method]) -> list[list[object]]:
    """Return the rows of videos.csv. Each method's largest differences in J&F come first."""
    main_scores = methods[0].compute_video_scores()
    rows: list[list[object]] = []
    for method in methods[1:]:
        scores = method.compute_video_scores()
        differences = {
            video: scores[video] - main_scores[video] for video in scores.keys() & main_scores
        }
        for video in sorted(method.videos, key=lambda video: -abs(differences.get(video, 0))):
            score_cells = [scores.get(video), main_scores.get(video), differences.get(video)]
            mask_cells = method.mask_differences.get(video, [None] * 3)
            rows.append([method.name, video, *score_cells, *mask_cells])
    return rows


def _plot_scores(path: Path, rows: list[list[Any]]) -> None:
    """`rows` start with the name, J&F, and the bounds of its interval."""
    from matplotlib.figure import Figure

    figure = Figure((8, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for index, (_, score, low, high, *_) in enumerate(rows):
        axes.plot([100 * low, 100 * high], [index, index], color="#9db7d5", linewidth=4)
        axes.plot(100 * score, index, "o", color="#1f4e86")
        axes.annotate(
            f"{100 * score:.1f}", (100 * score, index), (6, 4), textcoords="offset points"
        )
    axes.set_yticks(range(len(rows)), [row[0] for row in rows], parse_math=False)
    axes.set(xlabel="J&F, with its 95% interval over videos", ylim=(len(rows) - 0.5, -0.7))
    figure.savefig(path, format="png", dpi=110)
