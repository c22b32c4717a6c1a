"""The papers' networks through the workflow with conda, and their own tests in that environment."""

import json
import shutil
import subprocess

import pytest
from support.cli_runner import build_environment, find_computed, get_shard_mtimes, run_vosflow
from support.synthetic_data import read_masks, write_coco, write_davis

from vosflow.utils.paths import WORKFLOW_DIRECTORY, get_user_cache

pytestmark = pytest.mark.xdist_group("openmmlab")
SHORT_PAIR_SCHEDULE = {"steps": 2, "side": 96, "pool": 2}


def read_checkpoint_paths(run_directory):
    return json.loads((run_directory / "training/checkpoints.json").read_text())


def test_paper_small_trains_and_runs(tmp_path):
    root = write_davis(tmp_path / "davis", ("a", "b"), length=3)
    output_directory, run_directory = tmp_path / "results", tmp_path / "results/default"
    settings = {
        "preset": "paper-small",
        "training": {
            "videos": root,
            "rpn": SHORT_PAIR_SCHEDULE,
            "detector": SHORT_PAIR_SCHEDULE,
            "box2seg": {"steps": 2, "side": 49},
            "reid": {"steps": 2, "side": 32},
        },
        "detections.rcnn.side": 96,
        "masks.deeplab.steps": 2,
    }
    assert "Add --use-conda" in run_vosflow(tmp_path, root, settings=settings, fails=True).stderr
    run_vosflow(tmp_path, root, "--use-conda", settings=settings)
    assert len(read_masks(run_directory / "masks")) == 6
    loss_plots = {path.stem for path in (run_directory / "training").glob("*.png")}
    assert loss_plots == {"rpn", "detector", "box2seg", "reid"}

    shutil.copyfile(read_checkpoint_paths(run_directory)["reid"], tmp_path / "reid.pt")
    mtimes = get_shard_mtimes(output_directory)
    settings["reid.triplet.checkpoint"] = "reid.pt"
    run_vosflow(tmp_path, root, "--use-conda", settings=settings)
    computed_stages = {stage for stage, _ in find_computed(output_directory, mtimes)}
    assert computed_stages == {"reid", "tracks", "scores"}
    (tmp_path / "reid.pt").write_bytes(b"not a checkpoint")
    process = run_vosflow(tmp_path, root, "--use-conda", settings=settings, fails=True)
    assert "reid.pt: not a checkpoint" in process.stderr


def test_onavos_paper_pretrains_and_runs(tmp_path):
    root, run_directory = write_davis(tmp_path / "davis", length=2), tmp_path / "results/default"
    settings = {
        "preset": "onavos-paper",
        "onavos": {"side": 32, "first_steps": 2, "online_steps": 2, "test_views": 2, "members": 1},
        "training": {
            "videos": root,
            "coco": write_coco(tmp_path / "coco"),
            "objectness.steps": 1,
            "domain_objectness.steps": 1,
        },
    }
    run_vosflow(tmp_path, root, "--use-conda", settings=settings)
    assert list(read_checkpoint_paths(run_directory)) == ["objectness", "domain_objectness"]
    assert len(read_masks(run_directory / "masks")) == 2
    assert (run_directory / "adaptation/first.png").is_file()


def test_networks_pass_their_tests_in_the_openmmlab_environment():
    specification = (WORKFLOW_DIRECTORY / "envs/openmmlab.yaml").read_bytes()
    prefixes = [
        path.with_suffix("")
        for path in (get_user_cache() / "envs").glob("*.yaml")
        if path.read_bytes() == specification
    ]
    assert prefixes, "test_paper_small_trains_and_runs builds the environment"
    python = prefixes[0] / "bin/python"
    process = subprocess.run(
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/openmmlab"],
        cwd=WORKFLOW_DIRECTORY,
        env=build_environment(PYTHONPATH=WORKFLOW_DIRECTORY / "src"),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stdout
