"""The `comparison` stage: a sweep's runs and external masks → tables, a plot and images."""

from collections.abc import Sequence
from pathlib import Path

from vosflow.config.settings import RunSettings
from vosflow.outputs.comparison import write_comparison
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.summary import get_latest_summary, read_summary
from vosflow.storage.cache_lookup import read_cached_sequence


def run_comparison(runs: Sequence[RunSettings]) -> list[Path]:
    """Write the files into the directory of the main run, `runs[0]`, and return their paths."""
    run_directory = runs[0].out / runs[0].name
    videos = get_latest_summary(read_summary(run_directory))["videos"]
    sequences = [
        read_cached_sequence(run_directory, video) for video in videos if runs[0].sweep.external
    ]
    manifest = OutputManifest(run_directory, "comparison")
    write_comparison(runs, sequences, manifest)
    return manifest.close()
