"""Runs the Snakefile on a config, for the command line, the annotator and the Python API."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from threading import Event
from typing import Any

from vosflow.cli.run_monitor import RunMonitor, RunProgress
from vosflow.config.settings import RunSettings
from vosflow.config.sweeps import expand_sweep
from vosflow.config.yaml_loader import read_yaml
from vosflow.errors import RunCancelledError, VosflowError
from vosflow.utils.events import EVENT_DIRECTORY_VARIABLE, EventReader, logger
from vosflow.utils.hardware import get_cpu_count
from vosflow.utils.paths import (
    CACHE_DIRECTORY,
    METADATA_DIRECTORY,
    WORKFLOW_DIRECTORY,
    get_user_cache,
)
from vosflow.utils.process import PARENT_PID_VARIABLE, acquire_run_lock
from vosflow.utils.progress import create_progress_bar

POLL_INTERVAL_SECONDS = 0.1
LOG_TAIL_LINES = 15
SNAKEMAKE_SCRIPT = Path(__file__).with_name("snakemake_main.py")


def launch_workflow(
    raw_config: Mapping[str, Any],
    cores: int | None = None,
    use_conda: bool = False,
    profile: str | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
    cancel: Event | None = None,
) -> list[RunSettings]:
    """Run the workflow, and return each run's settings.

    A failed video is logged at once, and raised at the end. Without `on_progress`, a progress bar
    is drawn on stdout. Setting `cancel` stops the run with RunCancelledError.
    """
    runs = expand_sweep(raw_config)
    output_directory = runs[0].out
    if runs[0].input and not runs[0].input.exists():
        raise VosflowError(f"{runs[0].input}: no such file or directory")
    # Snakemake takes the lock only after planning, which a live run must not be exposed to.
    acquire_run_lock(output_directory).release()
    environment = _build_environment(use_conda)
    with tempfile.TemporaryDirectory(
        prefix="launch-", dir=output_directory / METADATA_DIRECTORY
    ) as name:
        config_path, log_path = Path(name, "config.json"), Path(name, "snakemake.log")
        config = {**raw_config, "launcher": {"base_directory": str(Path.cwd())}}
        config_path.write_text(json.dumps(config, default=str))
        environment[EVENT_DIRECTORY_VARIABLE] = name
        command = [
            *_build_command(output_directory, cores, use_conda, profile),
            "--configfile",
            str(config_path),
        ]
        with (
            log_path.open("w") as log,
            subprocess.Popen(command, env=environment, stdout=log, stderr=log) as snakemake,
        ):
            try:
                errors = _follow_run(
                    snakemake, EventReader(Path(name)), on_progress, cancel or Event()
                )
            except KeyboardInterrupt:
                # Snakemake has the signal too, and cancels its cluster jobs before it exits.
                with suppress(subprocess.TimeoutExpired):
                    snakemake.wait(None if profile else 1)
                raise
            finally:
                snakemake.kill()
        if snakemake.returncode:
            tail = log_path.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
            tail.append(
                f"Snakemake stopped; its log is in {output_directory / CACHE_DIRECTORY / '.snakemake/log'}"
            )
            raise VosflowError("\n".join(errors or tail))
    return runs


def is_local_profile(profile: str | None) -> bool:
    """Return whether jobs run on this machine under `profile`."""
    config_files = sorted(_find_profile(profile).glob("config*.yaml")) if profile else []
    return all(read_yaml(path).get("executor", "local") == "local" for path in config_files)


def _find_profile(profile: str) -> Path:
    for directory in Path(profile).absolute(), WORKFLOW_DIRECTORY / "profiles" / profile:
        if directory.is_dir():
            return directory
    raise VosflowError(f"--profile {profile}: no such directory")


def _build_command(
    output_directory: Path, cores: int | None, use_conda: bool, profile: str | None
) -> list[str]:
    options: dict[str, object] = {
        "--snakefile": WORKFLOW_DIRECTORY / "Snakefile",
        # From inside `out`, no rule's path holds the user's text.
        "--directory": output_directory / CACHE_DIRECTORY,
        "--workflow-profile": WORKFLOW_DIRECTORY / "profiles/default",
        "--conda-prefix": get_user_cache() / "envs",
    }
    # On a cluster, --cores would cap each job's threads at this machine's count.
    if cores or is_local_profile(profile):
        options["--cores"] = cores or get_cpu_count()
    if profile:
        options["--profile"] = _find_profile(profile)
    words = [str(word) for option in options.items() for word in option]
    return [sys.executable, "-P", str(SNAKEMAKE_SCRIPT), *words, *["--use-conda"] * use_conda]


def _build_environment(use_conda: bool) -> dict[str, str]:
    environment = os.environ | {PARENT_PID_VARIABLE: str(os.getpid())}
    # The workflow runs in another directory.
    entries = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    if search_path := os.pathsep.join(map(os.path.abspath, entries)):
        environment["PYTHONPATH"] = search_path
    if environment.get("VOSFLOW_CACHE"):
        # Snakemake writes to the XDG cache too, which may be in a read-only home directory.
        home_cache = Path(environment.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        if (home_cache / "huggingface").exists():
            environment.setdefault("HF_HOME", str(home_cache / "huggingface"))
        environment["VOSFLOW_CACHE"] = environment["XDG_CACHE_HOME"] = str(get_user_cache())
    if use_conda:
        from vosflow.cli.conda_bootstrap import add_conda_to_path

        if not any(get_user_cache().glob("envs/*.yaml")):
            logger.info("Building a conda environment takes a few minutes, and happens once.")
        environment = add_conda_to_path(environment)
    return environment


def _follow_run(
    snakemake: subprocess.Popen[bytes],
    events: EventReader,
    on_progress: Callable[[RunProgress], None] | None,
    cancel: Event,
) -> list[str]:
    """Relay messages and progress until Snakemake exits, and return the error messages."""
    monitor, is_running = RunMonitor(), True
    with closing(create_progress_bar("", 1, sys.stdout)) as bar:
        while is_running:
            if cancel.is_set():
                raise RunCancelledError("the run was cancelled")
            with suppress(subprocess.TimeoutExpired):
                snakemake.wait(POLL_INTERVAL_SECONDS)
            is_running = snakemake.returncode is None
            for event in events.read_new_events():
                monitor.handle_event(event)
            progress = monitor.get_progress()
            if on_progress:
                on_progress(progress)
            else:
                bar.set_description_str(progress.stage, refresh=False)
                bar.update(progress.fraction - bar.n)
    return monitor.errors
