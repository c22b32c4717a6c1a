"""`vosflow run` from end to end."""

import csv
import os
import signal
import subprocess
from contextlib import contextmanager

import av
import numpy as np
import psutil
import pytest
from PIL import Image
from support.cli_runner import (
    NO_NETWORK,
    ONE_NETWORK,
    TINY,
    build_command,
    build_environment,
    find_computed,
    get_shard_mtimes,
    run_vosflow,
    wait_until,
)
from support.synthetic_data import (
    SHAPE,
    generate_scene,
    read_masks,
    write_davis,
    write_video_file,
)

import vosflow
from vosflow.cli import main

shares_run = pytest.mark.xdist_group("finished_run")
VIDEO_NAME, RUN_NAME, OUTPUT_NAME = "=v {x}", "r {un} <logs>", "o {u} 't\""


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """Every default backend, under names that a shell or Snakemake might misread."""
    directory = tmp_path_factory.mktemp("run")
    root = write_davis(directory / "it's {a} $(set) 日本", (VIDEO_NAME,))
    arguments = root, "--out", OUTPUT_NAME, "--name", RUN_NAME
    run_vosflow(directory, *arguments, settings=TINY)
    return directory, arguments, directory / OUTPUT_NAME / RUN_NAME


@shares_run
def test_masks_and_scores(finished_run):
    *_, run_directory = finished_run
    masks = read_masks(run_directory / "masks" / VIDEO_NAME)
    assert list(masks) == [f"{index:05d}.png" for index in range(4)]
    assert Image.open(run_directory / "masks" / VIDEO_NAME / "00001.png").mode == "P"
    assert np.array_equal(masks["00000.png"], generate_scene(0)[1])
    scores = read_rows(run_directory / "scores.csv")
    assert [row["Sequence"] for row in scores] == [f"'{VIDEO_NAME}_1", f"'{VIDEO_NAME}_2"]
    assert all(float(row["J-Mean"]) > 0.85 for row in scores)
    row = read_rows(run_directory / f"tracks/{VIDEO_NAME}.csv")[1]
    columns = "visible", "area", "centroid_x", "centroid_y", "left", "bottom"
    assert [float(row[column]) for column in columns] == [1, 28 * 28, 103.5, 69.5, 90, 84]


@shares_run
def test_plan_sweep_and_clean(finished_run, capsys):
    directory, arguments, run_directory = finished_run
    output_directory, previous_mtimes = run_directory.parent, get_shard_mtimes(run_directory.parent)
    arguments += "--set", "tracks.similarity_weight=0.7"
    plan = run_vosflow(directory, *arguments, settings=TINY, verb="plan").stdout
    assert f"tracks ({VIDEO_NAME}): tracks.similarity_weight: 0.8 → 0.7" in plan
    assert "masks (" not in plan

    arguments += "--set", "sweep.grid.tracks.min_score=[1]"
    run_vosflow(directory, *arguments, settings=TINY)
    assert {stage for stage, _ in find_computed(output_directory, previous_mtimes)} == {
        "tracks",
        "scores",
    }
    assert [float(row["J&F"]) > 0.8 for row in read_rows(run_directory / "comparison.csv")] == [
        True,
        False,
    ]
    assert Image.open(run_directory / "comparison.png").width > 500

    foreign_file = next(output_directory.glob("cache/tracks/*")) / "0123456789abcdef.h5"
    foreign_file.write_text("another program's")
    renamed = run_directory.rename(run_directory.with_name("renamed"))
    assert main(["clean", "--out", str(output_directory)]) == 0
    renamed.rename(run_directory)
    assert "tracks" in capsys.readouterr().out
    removed = set(previous_mtimes) - set(get_shard_mtimes(output_directory))
    assert {path.parts[-3] for path in removed} == {"tracks", "scores"}
    assert foreign_file.exists()
    assert (
        run_vosflow(directory, *arguments, settings=TINY, verb="plan").stdout == "Nothing to do.\n"
    )


def test_python_api_tracks_a_video_file_both_ways_from_a_box(tmp_path):
    pts = [0, 1, 2, 6, 7]
    video = write_video_file(
        tmp_path / "phone.mp4", [generate_scene(n)[0] for n in range(5)], stamps=pts
    )
    prompts = [{"object": "ball", "frame": 3, "box": [20, 14, 53, 47]}]
    result = vosflow.segment(
        video, prompts=prompts, settings=ONE_NETWORK, out=tmp_path / "out", cores=1
    )
    assert (result.objects, result.shape) == ({1: "ball"}, SHAPE)
    for frame in range(5):
        assert (result.mask(frame, "ball") != (generate_scene(frame)[1] == 1)).sum() < 160
    with av.open(tmp_path / "out/default/overlays/phone.mp4") as overlay:
        assert [frame.time for frame in overlay.decode(video=0)] == pytest.approx(
            np.divide(pts, 25)
        )
        codec = overlay.streams.video[0].codec_context
        assert (codec.name, codec.format.name) == ("h264", "yuv420p")


def test_bad_videos_are_skipped_and_listed(tmp_path):
    root = write_davis(tmp_path / "davis", ("cut", "good", "maskless"), length=3)
    frame = root / "JPEGImages/480p/cut/00001.jpg"
    frame.write_bytes(frame.read_bytes()[:-400])
    for path in (root / "Annotations/480p/maskless").iterdir():
        path.unlink()
    messages = run_vosflow(tmp_path, root, settings=NO_NETWORK, fails=True).stderr
    assert "skipping maskless" in messages
    assert "skipping cut" in messages
    assert "cut/00001.jpg: cannot be read" in messages
    assert "2 of 3 videos failed" in messages
    assert len(read_masks(tmp_path / "results/default/masks")) == 3
    assert (tmp_path / "results/default/report.html").exists()
    assert not (tmp_path / "results/default/scores.csv").exists()


def test_model_that_cannot_be_downloaded_gives_one_message(tmp_path):
    offline = build_environment(
        HF_HOME=tmp_path / "empty", HF_HUB_CACHE=tmp_path / "empty", HF_HUB_OFFLINE=1
    )
    messages = run_vosflow(
        tmp_path, write_davis(tmp_path / "davis"), fails=True, env=offline
    ).stderr
    [line] = [line for line in messages.splitlines() if line.startswith("vosflow: ")]
    assert "facebook/sam2.1-hiera-tiny could not be downloaded" in line


def test_unwritable_home_directory_is_not_needed(tmp_path):
    # A file in place of the directory is unwritable for root too.
    (tmp_path / "home").write_text("")
    environment = build_environment(
        HOME=tmp_path / "home", VOSFLOW_CACHE=tmp_path / "cache", XDG_CACHE_HOME=""
    )
    run_vosflow(
        tmp_path, write_davis(tmp_path / "davis", length=2), settings=NO_NETWORK, env=environment
    )
    assert len(read_masks(tmp_path / "results/default/masks")) == 2


@contextmanager
def start_paused_run(directory, root):
    """Yield the launcher and the PID of its detections job, which waits after one finished video."""
    pause_file = directory / "pause"
    pause_file.write_text("")
    command = build_command(directory, root, settings=NO_NETWORK)
    environment = build_environment(PAUSE_FILE=pause_file)
    with subprocess.Popen(
        command, cwd=directory, env=environment, stderr=subprocess.PIPE, text=True
    ) as launcher:
        try:
            pid_file = pause_file.with_suffix(".pid")
            yield launcher, int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
        finally:
            pause_file.unlink(missing_ok=True)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_second_run_is_refused_and_killed_run_resumes(tmp_path):
    root, output_directory = (
        write_davis(tmp_path / "davis", "abcdefghijkl", length=3),
        tmp_path / "results",
    )
    with start_paused_run(tmp_path, root) as (launcher, job_pid):
        assert (
            "another run is live"
            in run_vosflow(tmp_path, root, settings=NO_NETWORK, fails=True).stderr
        )
        os.kill(launcher.pid, signal.SIGKILL)
        wait_until(lambda: not is_running(job_pid))
    finished_count = len(list(output_directory.glob("cache/detections/*/*.partial/*.json")))
    previous_mtimes = get_shard_mtimes(output_directory)
    run_vosflow(tmp_path, root, settings=NO_NETWORK)
    stages = [stage for stage, _ in find_computed(output_directory, previous_mtimes)]
    assert (stages.count("flow"), stages.count("detections")) == (0, 12 - finished_count)
    scores = read_rows(output_directory / "default/scores.csv")
    assert len(scores) == 24
    assert all(float(row["J-Mean"]) > 0.85 for row in scores)


def test_baseline_runs_beside_the_pipeline_and_ensembles_share_members(tmp_path):
    root, output_directory = write_davis(tmp_path / "davis", length=3), tmp_path / "results"
    settings = NO_NETWORK | {
        "baseline": True,
        "onavos": {"side": 96, "first_steps": 60, "online_steps": 5},
    }
    run_vosflow(tmp_path, root, settings=settings)
    scores = {
        row["run"]: float(row["J"])
        for row in read_rows(output_directory / "default/comparison.csv")
    }
    assert list(scores) == ["default", "default-onavos"]
    assert scores["default-onavos"] > 0.7
    assert np.array_equal(
        read_masks(output_directory / "default-onavos/masks/first")["00000.png"],
        generate_scene(0)[1],
    )
    assert (output_directory / "default-onavos/adaptation/first.png").exists()
    plan = run_vosflow(
        tmp_path, root, "--set", "onavos.members=2", settings=settings, verb="plan"
    ).stdout
    assert "onavos_member (first): not computed yet" in plan
