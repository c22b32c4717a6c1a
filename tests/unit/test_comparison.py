"""The comparison of a sweep's runs and of external methods."""

import shutil

import numpy as np
import pytest
from PIL import Image
from support.export_runner import read_csv
from support.finished_runs import (
    FRAME_COUNT,
    OCCLUDED_FRAMES,
    get_clicks,
    write_finished_run,
    write_source,
)
from support.synthetic_data import SHAPE, generate_scene, save_image, write_davis

from vosflow.config.sweeps import expand_sweep
from vosflow.errors import VosflowError
from vosflow.evaluation.aggregation import summarize_metrics
from vosflow.evaluation.scoring import evaluate_masks
from vosflow.outputs.comparison import write_comparison
from vosflow.outputs.external_masks import check_external_masks
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.side_by_side import select_differing_frames
from vosflow.planning.environment import Deployment
from vosflow.planning.input_index import read_inputs
from vosflow.planning.workflow_plan import WorkflowPlan


def read_sequences(settings):
    return list(read_inputs(settings).sequences.values())


def compare_runs(config, has_events=lambda run: True):
    """Return the rows of comparison.csv by run, and the rows of videos.csv."""
    runs = expand_sweep(config | {"outputs.overlay": False})
    for run in runs:
        write_finished_run(run.model_dump(), has_events(run))
    check_external_masks(runs, read_sequences(runs[0]))
    run_directory = runs[0].out / runs[0].name
    write_comparison(runs, read_sequences(runs[0]), OutputManifest(run_directory, "comparison"))
    rows = {row["run"]: row for row in read_csv(run_directory / "comparison.csv")}
    return rows, read_csv(run_directory / "comparison/videos.csv")


def test_each_swept_setting_has_a_column(tmp_path):
    sweep = {
        "grid": {"tracks.min_score": [0.25, 0.75]},
        "variants": {"quick": {"preset": "fast", "frames": {"end": 3}}},
    }
    config = {"input": write_davis(tmp_path / "davis"), "out": tmp_path, "sweep": sweep}
    rows, _ = compare_runs(config)
    assert list(rows["default"])[:8] == ["run", "J&F", "low", "high", "J", "F", "videos", "seconds"]
    assert [list(row.items())[8:] for row in rows.values()] == [
        [("tracks.min_score", score), ("preset", preset), ("frames.end", end)]
        for score, preset, end in [
            ("0.5", "default", "null"),
            ("0.5", "fast", "3"),
            ("0.25", "default", "null"),
            ("0.75", "default", "null"),
        ]
    ]


def test_runs_that_differ_only_in_their_seed_get_a_mean_row(tmp_path):
    config = {"input": write_davis(tmp_path / "davis", length=9), "out": tmp_path}
    config["sweep"] = {"grid": {"onavos.seed": [0, 1]}}
    rows, _ = compare_runs(config, has_events=lambda run: run.onavos.seed == 0)
    first, second, mean = (float(rows[f"default-onavos.seed={s}"]["J&F"]) for s in (0, 1, "mean"))
    assert first < second
    assert mean == pytest.approx((first + second) / 2, abs=1e-5)


def test_external_method_is_scored_and_drawn_where_it_differs(tmp_path):
    dataset = write_davis(tmp_path / "davis", ("first", "second"), FRAME_COUNT)
    masks = shutil.copytree(dataset / "Annotations/480p", tmp_path / "masks")
    save_image(masks / "second/00009.png", np.zeros(SHAPE, np.uint8), indexed=True)
    (masks / "second/00000.png").unlink()
    config = {"input": dataset, "out": tmp_path, "sweep": {"external": {"sam2.1": masks}}}
    rows, videos = compare_runs(config)

    expected = summarize_metrics(evaluate_masks(dataset, masks))["J&F-Mean"]
    assert float(rows["sam2.1"]["J&F"]) == pytest.approx(expected, abs=1e-5)
    assert expected < 1
    first, second = videos
    scored_count = 2 * (FRAME_COUNT - 2)
    assert float(first["difference"]) == pytest.approx(3 / scored_count, abs=1e-5)
    assert float(second["difference"]) == pytest.approx(1 / scored_count, abs=1e-5)
    assert second["frames"].split() == ["00009", "00004", "00006"]
    image = Image.open(tmp_path / "default" / second["image"])
    assert image.width > 3 * SHAPE[1]
    assert image.height > 3 * SHAPE[0]


def test_external_method_is_compared_without_ground_truth(tmp_path):
    config = {"input": write_source(tmp_path / "clip"), "out": tmp_path, "clicks": get_clicks()}
    for frame in range(FRAME_COUNT):
        save_image(tmp_path / f"masks/clip/{frame:05d}.png", generate_scene(frame)[1], indexed=True)
    _, (row,) = compare_runs(config | {"sweep": {"external": {"other": tmp_path / "masks"}}})
    assert row["J&F"] == row["difference"] == ""
    assert float(row["agreement"]) == pytest.approx(1 - 0.5 * len(OCCLUDED_FRAMES) / FRAME_COUNT)
    assert (tmp_path / "default" / row["image"]).is_file()


@pytest.mark.parametrize(
    ("name", "directory", "message"),
    [
        ("other", "nowhere", "is not a directory"),
        ("other", "masks", "00002.png is missing"),
        ("other", "binary", r"values \[255\], but the object IDs are \[1, 2\]"),
        ("../other", "masks", "plain directory name"),
        ("default", "masks", "also the name of a run"),
    ],
)
def test_invalid_external_masks_are_refused(tmp_path, name, directory, message):
    dataset = write_davis(tmp_path / "davis")
    masks = shutil.copytree(dataset / "Annotations/480p", tmp_path / "masks")
    (masks / "first/00002.png").unlink()
    for frame in 1, 2:
        save_image(tmp_path / f"binary/first/{frame:05d}.png", np.full(SHAPE, 255, np.uint8))
    config = {"input": dataset, "out": tmp_path, "sweep.external": {name: tmp_path / directory}}
    with pytest.raises(VosflowError, match=message):
        WorkflowPlan(config, Deployment())


def test_differing_frames_are_distinct_events():
    agreement = np.ones(100)
    agreement[20:26], agreement[70], agreement[90] = 0.1, 0.6, np.nan
    assert select_differing_frames(agreement) == [20, 70]
