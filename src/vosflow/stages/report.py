"""The `report` stage: the files that cover a whole run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vosflow.config.settings import RunSettings
from vosflow.outputs.manifest import OutputManifest
from vosflow.outputs.run_outputs import write_run_outputs
from vosflow.outputs.video_record import get_result_path


def run_report(
    settings: RunSettings,
    video_names: Sequence[str],
    errors: Mapping[str, str],
    seconds: Mapping[str, float],
    devices: Mapping[str, list[str]],
    checkpoints: Mapping[str, Path],
) -> list[Path]:
    """Write the files. `video_names` are the videos of this run's input that succeeded.

    Return the paths whose change makes the report outdated: those files and every video's result.
    """
    run_directory = settings.out / settings.name
    summary = write_run_outputs(settings, video_names, errors, seconds, devices, checkpoints)
    written = OutputManifest(run_directory, "run").list_previous_files()
    return [
        *(run_directory / name for name in written),
        *(get_result_path(run_directory, video) for video in summary["videos"]),
    ]
