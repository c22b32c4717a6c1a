"""No result is lost when a run's directory is used again."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from pycocotools.coco import COCO
from support.export_runner import CLICKS, get_scene_labels, read_csv, run_exports, write_frames
from support.synthetic_data import generate_scene, save_image, write_davis, write_video_file

from vosflow.data.video_reader import open_video
from vosflow.errors import VosflowError
from vosflow.outputs.manifest import OutputManifest
from vosflow.planning.environment import Deployment
from vosflow.planning.workflow_plan import WorkflowPlan

RUN_WIDE_EXPORTS = {"exports": ["coco", "davis", "yolo"]}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def convert_to_legacy(run_directory):
    """Remove what vosflow 0.1 did not write."""
    shutil.rmtree(run_directory / ".vosflow/records")
    (run_directory / ".vosflow/exports.json").unlink()


def assert_files_cover(run_directory, videos):
    scores = read_csv(run_directory / "scores.csv")
    assert [row["Sequence"] for row in scores] == [f"{v}_{i}" for v in videos for i in (1, 2)]
    summary = json.loads((run_directory / "summary.json").read_text())
    assert (summary["videos"], summary["scores"]["J&F-Mean"]) == (list(videos), 0.75)
    with zipfile.ZipFile(run_directory / "exports/davis-submission.zip") as archive:
        assert {name.split("/")[0] for name in archive.namelist()} == set(videos)
    images = COCO(run_directory / "exports/coco.json").imgs.values()
    assert {image["file_name"].split("/")[0] for image in images} == set(videos)
    assert len(images) == 3 * len(videos)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def dataset(tmp_path):
    return write_davis(tmp_path / "davis", "ab", 3)


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("tuesday", [{"seed": 5}, {"length": 3}])
def test_different_source_is_refused_unless_overwrite_is_set(tmp_path, out, tuesday, is_legacy):
    run_exports(write_frames(tmp_path / "monday/frames"), out)
    if is_legacy:
        convert_to_legacy(out / "default")
    before = read_files(out / "default")
    other = write_frames(tmp_path / "tuesday/frames", **tuesday)
    with pytest.raises(VosflowError, match=r"monday/frames, which .*tuesday/frames would replace"):
        run_exports(other, out)
    assert read_files(out / "default") == before
    run_exports(other, out, {"overwrite": True})
    run_exports(other, out)
    with pytest.raises(VosflowError, match="already holds a result"):
        run_exports(tmp_path / "monday/frames", out)


def test_planning_checks_sources_and_exports(tmp_path, out):
    run_exports(write_frames(tmp_path / "monday/frames"), out)
    other = write_frames(tmp_path / "tuesday/frames", seed=5)
    config = {"input": other, "out": out, "clicks": CLICKS}
    with pytest.raises(VosflowError, match="already holds a result"):
        WorkflowPlan(config, Deployment())
    with pytest.raises(VosflowError, match="cocoa is not one of"):
        WorkflowPlan(config | {"name": "new", "outputs": {"exports": ["cocoa"]}}, Deployment())


def test_different_source_is_refused_after_the_first_is_deleted(tmp_path, out):
    run_exports(write_frames(tmp_path / "monday/frames"), out)
    shutil.rmtree(tmp_path / "monday")
    other = write_frames(tmp_path / "tuesday/frames", seed=5)
    with pytest.raises(VosflowError, match="already holds a result"):
        run_exports(other, out)
    shutil.rmtree(out / "default/masks")
    shutil.rmtree(out / "default/tracks")
    assert run_exports(other, out)["videos"] == ["frames"]


def test_retargeted_symlink_is_a_different_source(tmp_path, out):
    link = tmp_path / "latest"
    link.symlink_to(write_frames(tmp_path / "monday/frames").parent)
    run_exports(link / "frames", out)
    link.unlink()
    link.symlink_to(write_frames(tmp_path / "tuesday/frames", seed=5).parent)
    with pytest.raises(VosflowError, match="already holds a result"):
        run_exports(link / "frames", out)


def test_edited_or_moved_source_is_the_same_source(tmp_path, out):
    frames = write_frames(tmp_path / "monday/frames")
    run_exports(frames, out)
    run_exports(write_frames(frames, length=5, seed=5), out)
    assert len(list((out / "default/masks/frames").iterdir())) == 5
    moved = (tmp_path / "monday").rename(tmp_path / "archive") / "frames"
    run_exports(moved, out, frames={"end": 2})
    assert len(list((out / "default/masks/frames").iterdir())) == 2


def test_legacy_cache_identifies_a_moved_source_and_restores_its_images(tmp_path, out):
    frames = write_frames(tmp_path / "monday/frames")
    run_exports(frames, out)
    convert_to_legacy(out / "default")
    tasks = {"flow/frames": {"ingredients": {"frames": open_video(frames).content_hash}}}
    (out / "cache/workflow/runs").mkdir(parents=True)
    (out / "cache/workflow/runs/default.json").write_text(json.dumps(tasks))
    summary = run_exports(write_frames(tmp_path / "other", seed=5), out, {"exports": ["coco"]})
    assert not summary["warnings"]
    assert len(list((out / "default/exports/images/frames").iterdir())) == 4
    convert_to_legacy(out / "default")
    moved = (tmp_path / "monday").rename(tmp_path / "archive") / "frames"
    assert run_exports(moved, out)["videos"] == ["frames", "other"]


def test_copied_video_file_is_the_same_source(tmp_path, out):
    clip = write_video_file(tmp_path / "clip.mp4", [generate_scene(n)[0] for n in range(4)])
    run_exports(clip, out)
    (tmp_path / "copy").mkdir()
    run_exports(tmp_path / shutil.copy(clip, tmp_path / "copy"), out, frames={"stride": 2})
    assert len(list((out / "default/masks/clip").iterdir())) == 2


@pytest.mark.parametrize("is_legacy", [False, True])
def test_source_that_moved_with_its_results_may_be_edited(tmp_path, is_legacy):
    run_exports(write_frames(tmp_path / "old/frames"), tmp_path / "old/results")
    project = (tmp_path / "old").rename(tmp_path / "new")
    if is_legacy:
        convert_to_legacy(project / "results/default")
    run_exports(write_frames(project / "frames", length=5, seed=5), project / "results")
    assert len(list((project / "results/default/masks/frames").iterdir())) == 5


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("outputs", [RUN_WIDE_EXPORTS, {}])
def test_rerun_of_one_video_keeps_the_others_in_run_wide_files(dataset, out, outputs, is_legacy):
    run_exports(dataset, out, RUN_WIDE_EXPORTS)
    shutil.rmtree(out / "cache")
    if is_legacy:
        convert_to_legacy(out / "default")
    for _ in range(2):
        assert run_exports(dataset, out, outputs, videos=["a"])["latest"]["videos"] == ["a"]
        assert_files_cover(out / "default", "ab")


def test_edited_mask_stops_its_video_and_changes_none_of_its_files(dataset, out):
    run_exports(dataset, out, RUN_WIDE_EXPORTS)
    save_image(out / "default/masks/a/00002.png", np.zeros((4, 4), np.uint8))
    before = read_files(out / "default/masks/a")
    summary = run_exports(dataset, out, RUN_WIDE_EXPORTS, lambda n: get_scene_labels(n + 1))
    assert "a/00002.png: vosflow did not write this file" in summary["failed"]["a"]
    assert read_files(out / "default/masks/a") == before
    assert_files_cover(out / "default", "ab")


def test_edited_run_wide_file_is_kept_and_costs_no_other(dataset, out):
    run_exports(dataset, out, videos=["a"])
    (out / "default/scores.csv").write_text("edited")
    summary = run_exports(dataset, out, RUN_WIDE_EXPORTS)
    assert ["scores.csv" in error for error in summary["output_errors"]] == [True]
    assert (out / "default/scores.csv").read_text() == "edited"
    (out / "default/scores.csv").unlink()
    run_exports(dataset, out, RUN_WIDE_EXPORTS)
    assert_files_cover(out / "default", "ab")


def test_failed_video_prevents_a_new_score_but_deletes_no_previous_one(tmp_path, out):
    dataset = write_davis(tmp_path / "davis", "abc", 3)
    (dataset / "JPEGImages/480p/c").rename(tmp_path / "removed")
    assert "scores" not in run_exports(dataset, out, RUN_WIDE_EXPORTS)
    assert not (out / "default/scores.csv").exists()
    assert not (out / "default/exports/davis-submission.zip").exists()
    assert len(COCO(out / "default/exports/coco.json").imgs) == 6
    run_exports(dataset, out, videos=["a"])
    assert "scores" not in run_exports(dataset, out)
    assert len(read_csv(out / "default/scores.csv")) == 4


def test_complete_run_removes_the_exports_that_it_does_not_request(dataset, out):
    run_exports(dataset, out, {"exports": ["coco", "mots"]})
    run_exports(dataset, out)
    assert not (out / "default/exports").exists()


def test_images_outlive_their_source_and_follow_an_edited_one(tmp_path, out):
    outputs, images = {"exports": ["coco"]}, out / "default/exports/images"
    run_exports(write_frames(tmp_path / "first"), out, outputs)
    shutil.rmtree(tmp_path / "first")
    for seed in 3, 5:
        second = write_frames(tmp_path / "second", seed=seed)
        assert not run_exports(second, out, outputs)["warnings"]
        assert (images / "second/00001.jpg").read_bytes() == (second / "00001.jpg").read_bytes()
    assert len(list((images / "first").iterdir())) == 4
    [warning] = run_exports(second, out, {"exports": ["yolo"]})["warnings"]
    assert "lack images of first" in warning


def test_new_export_rewrites_only_files_whose_inputs_changed(tmp_path, out, monkeypatch):
    frames, written = write_frames(tmp_path / "frames"), set()
    open_output = OutputManifest.open_output

    def record_output(manifest, name, *arguments):
        written.add(name.removeprefix("exports/").split("/")[0])
        return open_output(manifest, name, *arguments)

    def find_written(outputs, input_key="key", get_labels=get_scene_labels):
        written.clear()
        run_exports(frames, out, outputs | {"overlay": True}, get_labels, input_key)
        assert len(list((out / "default/masks/frames").iterdir())) == 4
        return written & {"masks", "overlays", "binary", "mots"}

    monkeypatch.setattr(OutputManifest, "open_output", record_output)
    assert find_written({"exports": ["binary"]}) == {"masks", "overlays", "binary"}
    assert find_written({"exports": ["binary", "mots"]}) == {"mots"}
    assert find_written({"exports": ["binary"], "union": True}) == {"binary"}
    (out / "default/masks/frames/00002.png").unlink()
    assert find_written({}) == {"masks"}
    assert find_written({"overlay_side": 64}) == {"overlays"}
    assert find_written({}, "new code") == {"masks", "overlays"}
    assert find_written({}, "new code", lambda n: get_scene_labels(n + 1)) == {"masks", "overlays"}


def test_manifest_transaction_replaces_nothing_after_an_error(tmp_path):
    first = OutputManifest(tmp_path, "part")
    first.write_text("file", "old")
    second = OutputManifest(tmp_path, "part")

    def write_and_fail():
        with second.open_transaction():
            second.write_text("file", "new")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_and_fail()
    assert (tmp_path / "file").read_text() == "old"
    assert [path.name for path in (tmp_path / ".vosflow").iterdir()] == ["part.jsonl"]
