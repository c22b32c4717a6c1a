"""The command of every rule: `python -m vosflow.execution STAGE --index FILE --output FILE ...`."""

import gc
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from vosflow.errors import VosflowError
from vosflow.execution.heap import start_heap_trimming
from vosflow.utils.events import configure_logging, logger
from vosflow.utils.hardware import get_cpu_count
from vosflow.utils.process import exit_with_parent

UPSTREAM_OPTIONS = (
    "prompts",
    "flow",
    "detections",
    "masks",
    "tracklets",
    "reid",
    "tracks",
    "members",
    "scores",
)
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def parse_arguments() -> Namespace:
    # argparse, because Snakemake expands a list of inputs to zero or more words after one option.
    parser = ArgumentParser("python -m vosflow.execution")
    parser.add_argument("stage")
    parser.add_argument("--index", type=Path, required=True, help="the shard's index file")
    parser.add_argument("--settings", default="{}", help="the stage's settings, as JSON")
    parser.add_argument("--threads", type=int, default=1)
    for name in (*UPSTREAM_OPTIONS, "weights"):
        parser.add_argument(f"--{name}", type=Path, nargs="*", default=[])
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)
    return parser.parse_args()


def redirect_output(log_path: Path) -> TextIO:
    """Send all that libraries print to the log. Return the console, for our own messages."""
    console = os.fdopen(os.dup(2), "w", buffering=1, encoding="utf-8", errors="replace")
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), 2)
    os.dup2(2, 1)
    configure_logging(console)
    logger.addHandler(logging.StreamHandler(sys.stderr))
    return console


def log_peak_memory() -> None:
    # getrusage would report Snakemake's peak, which a child inherits, whenever that is higher.
    with suppress(FileNotFoundError):
        kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        logger.debug("peak memory: %.0f MB", int(kilobytes) * 1024 / 1e6)


def main() -> int:
    exit_with_parent()
    start_heap_trimming()
    arguments = parse_arguments()
    console = redirect_output(arguments.log)
    # threadpoolctl reaches only loaded libraries, and a stage imports torch or SciPy much later.
    thread_count = min(arguments.threads, get_cpu_count())
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(thread_count)))
    logger.debug("%s: %d threads", arguments.stage, thread_count)
    # Imports create only permanent objects, which the collector would scan repeatedly.
    gc.disable()
    from vosflow.execution.dispatch import run_job
    from vosflow.execution.job import Job

    gc.freeze()
    gc.enable()

    upstream = {name: vars(arguments)[name] for name in UPSTREAM_OPTIONS}
    job = Job(arguments.index, arguments.settings, upstream, arguments.weights, arguments.output)
    try:
        run_job(arguments.stage, job, console)
    except Exception as error:
        logger.debug("%s failed", arguments.stage, exc_info=True)
        is_expected = isinstance(error, VosflowError)
        logger.error(
            error
            if is_expected
            else f"{arguments.stage} stopped: {error!r:.300}; see {arguments.log.resolve()}"
        )
        return 1
    finally:
        log_peak_memory()
    return 0


if __name__ == "__main__":
    exit_status = main()
    sys.stdout.flush()
    sys.stderr.flush()
    # Every file is closed by now, and unloading torch would take most of a second.
    os._exit(exit_status)
