"""Runs the real workflow, with backends at sizes that suit the synthetic scenes."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

TINY = {
    "detections": {"sam2": {"side": 160}},
    "masks": {"sam2": {"side": 96, "min_zoom": 0, "steps": 2}},
    "reid": {"dinov2": {"patches": 3}},
}
ONE_NETWORK = TINY | {"masks": {"backend": "coarse"}, "reid": {"backend": "colour"}}
NO_NETWORK = ONE_NETWORK | {"detections": {"backend": "support.color_backend:ColorDetector"}}
STAGES = "flow", "detections", "masks", "tracklets", "reid", "tracks"
TESTS_DIRECTORY = Path(__file__).parents[1]


def build_command(directory, *arguments, settings=ONE_NETWORK, verb="run"):
    (directory / "settings.json").write_text(json.dumps(settings, default=str))
    options = ["--config", "settings.json", "--cores", "1"]
    return [sys.executable, "-m", "vosflow", verb, *map(str, arguments), *options]


def build_environment(**variables):
    """Return an environment in which `support` can be imported."""
    entries = filter(None, [os.environ.get("PYTHONPATH"), str(TESTS_DIRECTORY)])
    return (
        os.environ
        | {"PYTHONPATH": os.pathsep.join(entries)}
        | {k: str(v) for k, v in variables.items()}
    )


def run_vosflow(directory, *arguments, fails=False, env=None, **options):
    process = subprocess.run(
        build_command(directory, *arguments, **options),
        cwd=directory,
        env=env or build_environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    assert bool(process.returncode) == fails, process.stderr
    assert "Traceback" not in process.stderr
    return process


def get_shard_mtimes(output_directory):
    return {path: path.stat().st_mtime_ns for path in output_directory.glob("cache/*/*/*.h5")}


def find_computed(output_directory, previous_mtimes):
    """Return the (stage, video) pairs that new or rewritten shards computed, and did not copy."""
    pairs = set()
    for path, mtime in get_shard_mtimes(output_directory).items():
        if previous_mtimes.get(path) != mtime:
            relative_path = path.relative_to(output_directory / "cache").with_suffix(".log")
            log = (output_directory / "cache/workflow/logs" / relative_path).read_text()
            pairs |= {
                (relative_path.parts[0], video)
                for video in re.findall(r"(?m)^(.+): computed in", log)
            }
    return pairs


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value
