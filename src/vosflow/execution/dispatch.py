"""Calls a rule's stage function. Each is imported on demand, so a job loads only what it uses."""

import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import TextIO

from vosflow.errors import VosflowError
from vosflow.execution.job import Job
from vosflow.storage.hdf5 import CorruptFileError
from vosflow.utils.events import logger
from vosflow.utils.hardware import list_gpus
from vosflow.utils.paths import CACHE_DIRECTORY, get_user_cache
from vosflow.utils.progress import report_progress

GPU_POLL_INTERVAL_SECONDS = 0.05


def run_job(stage: str, job: Job, console: TextIO) -> None:
    shard = job.shard
    logger.debug("videos: %s", ", ".join(shard.videos) or "none")
    needs_gpu = shard.resources.uses_network and shard.compute.device != "cpu"
    try:
        with (
            _reserve_gpu(needs_gpu),
            report_progress(stage, str(shard.path), shard.step_count, console),
        ):
            _call_stage(stage, job)
    except CorruptFileError as error:
        if error.path.resolve().is_relative_to(
            (shard.output_directory / CACHE_DIRECTORY).resolve()
        ):
            error.path.unlink(missing_ok=True)
        raise VosflowError(
            f"{error.path.resolve()}: missing or damaged; run again to recompute it"
        ) from error


def _call_stage(stage: str, job: Job) -> None:
    runtime = job.runtime
    match stage:
        case "weights":
            from vosflow.stages.weights import fetch_checkpoint, fetch_model

            fetch = fetch_model if "model" in job.raw_settings else fetch_checkpoint
            fetch(job.output_path, **job.raw_settings)
        case "training":
            from vosflow.config.recipes import TrainingJobSettings
            from vosflow.stages.training import run_training

            if job.shard.force:
                shutil.rmtree(job.output_path.with_suffix(".partial"), ignore_errors=True)
            settings, data_hash = (
                job.parse_settings(TrainingJobSettings),
                job.shard.key_components["training data"],
            )
            run_training(job.output_path, settings, runtime, data_hash, job.shard.output_directory)
        case "prompts":
            from vosflow.stages.prompts import PromptSettings, run_prompts

            job.write_shard(run_prompts, job.parse_settings(PromptSettings), runtime)
        case "flow":
            from vosflow.config.flow import FlowSettings
            from vosflow.stages.flow import run_flow

            job.write_shard(run_flow, job.parse_settings(FlowSettings), runtime)
        case "detections":
            from vosflow.config.detections import DetectionSettings
            from vosflow.stages.detections import run_detections

            prompts, flow = job.get_inputs("prompts", "flow")
            job.write_shard(
                run_detections, job.parse_settings(DetectionSettings), runtime, prompts, flow
            )
        case "masks":
            from vosflow.config.masks import MaskSettings
            from vosflow.stages.masks import run_masks

            detections, flow = job.get_inputs("detections", "flow")
            job.write_shard(run_masks, job.parse_settings(MaskSettings), runtime, detections, flow)
        case "tracklets":
            from vosflow.config.tracks import TrackletSettings
            from vosflow.stages.tracklets import run_tracklets

            masks, flow = job.get_inputs("masks", "flow")
            job.write_shard(run_tracklets, job.parse_settings(TrackletSettings), masks, flow)
        case "reid":
            from vosflow.config.reid import ReidSettings
            from vosflow.stages.reid import run_reid

            job.write_shard(
                run_reid, job.parse_settings(ReidSettings), runtime, *job.get_inputs("masks")
            )
        case "tracks":
            from vosflow.config.tracks import TrackSettings
            from vosflow.stages.tracks import run_tracks

            masks, tracklets, reid, flow = job.get_inputs("masks", "tracklets", "reid", "flow")
            job.write_shard(
                run_tracks, job.parse_settings(TrackSettings), masks, tracklets, reid, flow
            )
        case "onavos_member":
            from vosflow.config.onavos import OnavosSettings
            from vosflow.stages.onavos_member import run_onavos_member

            job.write_shard(
                run_onavos_member,
                job.parse_settings(OnavosSettings),
                runtime,
                *job.get_inputs("prompts"),
            )
        case "onavos":
            from vosflow.stages.onavos import run_onavos

            prompts, *members = job.get_inputs("prompts", "members")
            job.write_shard(run_onavos, prompts, members)
        case "scores":
            from vosflow.stages.scores import run_scores

            job.write_shard(run_scores, *job.get_inputs("tracks"))
        case "export":
            from vosflow.execution.run_directory import export_videos

            export_videos(job)
        case "report":
            from vosflow.execution.run_directory import write_report

            write_report(job)
        case "comparison":
            from vosflow.execution.run_directory import write_comparison

            write_comparison(job)
        case _:
            raise ValueError(f"unknown stage {stage}")


@contextmanager
def _reserve_gpu(needs_gpu: bool) -> Iterator[None]:
    """With several GPUs, wait for one that no other job of this user holds, and hide the rest."""
    gpus = list_gpus() if needs_gpu else []
    if len(gpus) < 2:
        yield
        return
    from filelock import FileLock, Timeout

    for gpu in cycle(gpus):
        lock = FileLock(
            get_user_cache() / "gpus" / platform.node() / f"{gpu.identifier.replace('/', '-')}.lock"
        )
        with suppress(Timeout):
            lock.acquire(timeout=GPU_POLL_INTERVAL_SECONDS)
            break
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu.identifier
    yield
    lock.release()
