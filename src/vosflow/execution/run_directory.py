"""The jobs that write into a run's directory, whose paths hold no cache key."""

import json
import time

from vosflow.config.outputs import OutputSettings
from vosflow.config.settings import RunSettings
from vosflow.data.concurrent_videos import process_sequences
from vosflow.data.sequences import VideoSequence
from vosflow.execution.job import Job
from vosflow.outputs.snakemake_figures import collect_figures
from vosflow.storage import run_state
from vosflow.storage.shard_reader import ShardReader, VideoGroup
from vosflow.storage.video_errors import check_input_unchanged, record_video_error
from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.events import logger
from vosflow.utils.progress import advance_progress


def export_videos(job: Job) -> None:
    """Export each video whose files are outdated. The job's output lists the errors and times."""
    from vosflow.stages.export import run_export

    shard, settings = job.shard, job.parse_settings(OutputSettings)
    [tracks] = job.get_inputs("tracks")
    errors = tracks.get_errors()
    masks, scores = (_get_valid_groups(job, stage) for stage in ("masks", "scores"))
    seconds = {}

    def export_sequence(sequence: VideoSequence) -> None:
        name, start_time = sequence.name, time.perf_counter()
        part, key = shard.get_export_record(name)
        if name in errors or (
            not shard.force and run_state.are_output_files_current(shard.run_directory, part, key)
        ):
            return
        run_state.invalidate_output_files(shard.run_directory, part)
        with record_video_error(name, errors, is_only_video=len(job.sequences) == 1):
            check_input_unchanged(sequence)
            input_key = "" if shard.force else shard.hash_inputs(name)
            paths = run_export(
                sequence,
                settings,
                shard.run_directory,
                tracks[name],
                masks.get(name),
                scores.get(name),
                input_key,
            )
            check_input_unchanged(sequence)
            # A video that could not be scored is exported again once it can be.
            if name in scores or not sequence.ground_truth_hash:
                run_state.record_output_files(shard.run_directory, part, key, paths)
            seconds[name] = time.perf_counter() - start_time
            logger.debug("%s: exported in %.2f s", name, seconds[name])
        advance_progress(len(sequence.video) * len(sequence.objects))

    process_sequences(export_sequence, job.sequences, thread_safe=True)
    # The report covers these files, so a return to its settings must write it again.
    run_state.invalidate_output_files(shard.run_directory, "report")
    write_text_atomically(job.output_path, json.dumps({"errors": errors, "seconds": seconds}))


def _get_valid_groups(job: Job, stage: str) -> dict[str, VideoGroup]:
    return {
        name: group
        for reader in job.get_inputs(stage)
        for name, group in reader.items()
        if not group.error
    }


def write_report(job: Job) -> None:
    """Collect the errors, times and devices of every shard of the run, and call `run_report`."""
    from vosflow.stages.report import run_report

    shard = job.shard
    errors, checkpoints = dict(shard.input_errors), {}
    seconds: dict[str, float] = {}
    devices: dict[str, list[str]] = {}
    for stage, paths in shard.upstream.items():
        for path in (shard.output_directory / path for path in paths):
            records = []
            if stage == "training":
                checkpoints[path.stem] = path
            elif stage == "export":
                exported = json.loads(path.read_bytes())
                errors = exported["errors"] | errors
                records = [{"seconds": value} for value in exported["seconds"].values()]
            elif stage != "weights":
                groups = ShardReader(path)
                errors = groups.get_errors() | errors
                records = [dict(group.attributes) for group in groups.values()]
            for record in records:
                seconds[stage] = seconds.get(stage, 0) + float(record.get("seconds", 0))
                if record.get("device") and record["device"] not in devices.setdefault(stage, []):
                    devices[stage].append(record["device"])
    shard.cache_index.merge_into(shard.run_directory)
    run_state.invalidate_output_files(shard.run_directory, "report")
    run_state.invalidate_output_files(shard.run_directory, "comparison")
    video_names = [name for name in shard.cache_index.videos if name not in errors]
    settings = RunSettings.model_validate(shard.settings)
    written = run_report(settings, video_names, errors, seconds, devices, checkpoints)
    collect_figures(written, shard.run_directory, job.output_path)
    summary = json.loads((shard.run_directory / "summary.json").read_bytes())
    if not errors and not summary["output_errors"]:
        run_state.record_output_files(shard.run_directory, "report", shard.key, written)


def write_comparison(job: Job) -> None:
    from vosflow.stages.comparison import run_comparison

    shard = job.shard
    written = run_comparison([RunSettings.model_validate(run) for run in shard.settings["runs"]])
    collect_figures(written, shard.run_directory, job.output_path)
    run_state.record_output_files(shard.run_directory, "comparison", shard.key, written)
