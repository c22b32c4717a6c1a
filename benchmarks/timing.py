"""What the benchmarks share: running vosflow, and reading what it measured."""

import csv
import json
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

VOSFLOW_COMMAND = [sys.executable, "-m", "vosflow"]
BASELINE_COMMAND = [sys.executable, Path(__file__).with_name("sam2_baseline.py")]


class RuleCost(NamedTuple):
    seconds: float  # of all its jobs, start-up included
    peak_memory_mb: float


def time_command(*command: object) -> float:
    """Run a command, and return its wall time in seconds."""
    start_time = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_time


def repeat_option(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def read_summary(output_directory: Path, run_name: str = "default") -> dict:
    return json.loads((output_directory / run_name / "summary.json").read_text())


def read_rule_costs(output_directory: Path) -> dict[str, RuleCost]:
    """Read Snakemake's benchmark files and the jobs' logs, in the order that the jobs ran."""
    root = output_directory / "cache/workflow"
    costs: dict[str, RuleCost] = {}
    for path in sorted(root.glob("benchmarks/**/*.tsv"), key=lambda path: path.stat().st_mtime):
        relative_path = path.relative_to(root / "benchmarks")
        [row] = csv.DictReader(path.read_text().splitlines(), delimiter="\t")
        log = (root / "logs" / relative_path).with_suffix(".log").read_text()
        memory_mb = float(log.rsplit("peak memory: ", 1)[1].split()[0])
        rule = relative_path.parts[0]
        seconds, peak_memory_mb = costs.get(rule, (0, 0))
        costs[rule] = RuleCost(seconds + float(row["s"]), max(peak_memory_mb, memory_mb))
    return costs


def print_rule_costs(output_directory: Path, total_seconds: float) -> None:
    video_seconds = read_summary(output_directory)["seconds"]
    print(f"  {'rule':<14}{'seconds':>8}{'fraction':>9}{'peak MB':>9}{'in videos':>10}")
    for rule, (seconds, memory_mb) in read_rule_costs(output_directory).items():
        fraction = seconds / total_seconds
        print(
            f"  {rule:<14}{seconds:>8.1f}{fraction:>9.0%}{memory_mb:>9.0f}{video_seconds.get(rule, 0):>10.1f}"
        )
