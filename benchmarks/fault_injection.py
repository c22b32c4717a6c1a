"""Kills runs at random moments, or cancels a SLURM job, and compares with an uninterrupted run.

Arguments after the mode go to `vosflow run`.
"""

import argparse
import contextlib
import random
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from timing import VOSFLOW_COMMAND, time_command

KILL_COUNT = 20


def read_masks(output_directory: Path) -> dict[Path, bytes]:
    paths = output_directory.glob("default/masks/*/*.png")
    return {path.relative_to(output_directory): path.read_bytes() for path in paths}


def list_finished_shards(output_directory: Path) -> dict[Path, int]:
    """Return each finished shard's inode, which changes if it is written again."""
    paths = output_directory.glob("cache/*/*/*.h5")
    return {path: path.stat().st_ino for path in paths if not path.with_suffix(".partial").exists()}


def inject_kills(command: list[str], output_directory: Path, reference_seconds: float) -> None:
    rng, kill_count, finished = random.Random(0), 0, {}
    while kill_count < KILL_COUNT:
        with subprocess.Popen(
            [*command, "--out", output_directory], stdout=subprocess.DEVNULL
        ) as launcher:
            with contextlib.suppress(subprocess.TimeoutExpired):
                launcher.wait(rng.uniform(0.5, reference_seconds / 2))
            if launcher.poll() is None:
                # Alternately kill the whole process tree, and only its root.
                descendants = psutil.Process(launcher.pid).children(recursive=True) * (
                    kill_count % 2
                )
                for process in launcher, *descendants:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
                kill_count += 1
        assert launcher.returncode in (0, -9)
        assert finished.items() <= list_finished_shards(output_directory).items(), (
            "a finished shard was recomputed"
        )
        finished = list_finished_shards(output_directory)
        if launcher.returncode == 0:
            assert read_masks(output_directory) == read_masks(
                output_directory.with_name("reference")
            )
            output_directory.rename(output_directory.with_name(f"finished-{time.time_ns()}"))
            finished = {}
    time_command(*command, "--out", output_directory)


def cancel_slurm_job(command: list[str], output_directory: Path, _: float) -> None:
    """Cancel the job that runs `detections`. This needs the cluster of local_slurm.sh."""
    with subprocess.Popen([*command, "--out", output_directory, "--profile", "slurm"]) as launcher:
        job_ids = []
        while not job_ids and launcher.poll() is None:
            queue = subprocess.check_output(
                ["squeue", "--me", "-h", "-t", "R", "-o", "%i %k %Z"], text=True
            )
            job_ids = [
                line.split()[0]
                for line in queue.splitlines()
                if "detections" in line and str(output_directory) in line
            ]
            time.sleep(0.5)
        subprocess.run(["scancel", *job_ids], check=True)
        print(f"cancelled job {job_ids[0]}")
    assert launcher.returncode == 0


def main() -> None:
    modes = {"kills": inject_kills, "slurm": cancel_slurm_job}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as directory:
        # The test cluster's only node is this machine, and a larger request would stay pending.
        threads = f"compute.threads={psutil.cpu_count()}"
        command = [*VOSFLOW_COMMAND, "run", "--set", threads, *options]
        reference_directory, output_directory = Path(directory, "reference"), Path(directory, "out")
        modes[arguments.mode](
            command, output_directory, time_command(*command, "--out", reference_directory)
        )
        expected = read_masks(reference_directory)
        assert expected
        assert read_masks(output_directory) == expected
        print(f"{len(expected)} masks equal the uninterrupted run's")


if __name__ == "__main__":
    main()
