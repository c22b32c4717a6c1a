"""The step counts and job weights from which a run's time left is estimated."""

import sys

import pytest
from support.annotator_fakes import FRAME_COUNT, RED, get_center, get_mask, write_clip

from vosflow.backends.registry import BACKENDS
from vosflow.config.merging import load_settings
from vosflow.models.runtime import InferenceRuntime
from vosflow.planning.input_index import read_inputs
from vosflow.planning.resources import estimate_resources
from vosflow.stages.detections import run_detections
from vosflow.stages.flow import run_flow
from vosflow.stages.masks import run_masks
from vosflow.stages.prompts import PromptSettings, run_prompts
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter
from vosflow.structures import rle
from vosflow.utils import progress


@pytest.fixture
def load_clip(tmp_path):
    config = {
        "input": write_clip(tmp_path / "clip"),
        "out": tmp_path / "out",
        "detections": {"backend": "support.color_backend:ColorDetector"},
        "masks": {"backend": "coarse"},
    }

    def load_with_prompts(prompts):
        settings = load_settings(config | {"clicks": prompts})
        return settings, list(read_inputs(settings).sequences.values())

    return load_with_prompts


def test_fraction_follows_the_revised_step_count(monkeypatch):
    fractions = []
    monkeypatch.setattr(progress, "EVENT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(progress, "has_launcher", lambda: True)
    monkeypatch.setattr(
        progress, "send_event", lambda _, fraction, **__: fractions.append(fraction)
    )
    with progress.report_progress("masks", "job", 10, sys.stdout):
        progress.revise_step_count(10, 40)
        progress.advance_progress(10)
    assert fractions == [0, 0, 0.25, 1]


def test_step_count_includes_corrections_and_excludes_cached_chunks(
    load_clip, tmp_path, monkeypatch
):
    updates, runtime = [], InferenceRuntime("cpu", "fp32")
    monkeypatch.setattr(progress, "_listeners", [lambda *update: updates.append(update)])

    def count_steps(prompt_frames):
        settings, sequences = load_clip(
            [{"id": 1, "frame": i, "rle": rle.encode(get_mask(RED, i))} for i in prompt_frames]
        )
        counts = {}

        def run_stage(stage, stage_settings, *upstream):
            name = str(prompt_frames)
            path = tmp_path / stage.__name__ / f"{name}.h5"
            shard = ShardWriter(path, sequences, {"clip": name}, {})
            updates.clear()
            stage(shard, stage_settings, runtime, *upstream)
            shard.commit()
            finished_count = sum(step_count for step_count, _ in updates)
            counts[stage] = finished_count, FRAME_COUNT + sum(delta for _, delta in updates)
            return ShardReader(path)

        prompts, flow = run_stage(run_prompts, PromptSettings()), run_stage(run_flow, settings.flow)
        detections = run_stage(run_detections, settings.detections, prompts, flow)
        run_stage(run_masks, settings.masks, detections, flow)
        return [counts[run_detections], counts[run_masks]]

    # The correction on frame 4 covers frame 3 and every later frame.
    expected = FRAME_COUNT - 1 + FRAME_COUNT - 4
    assert count_steps([0, 4]) == [(expected, expected)] * 2
    # Only the forward chunks of the corrections on frames 4 and 5 are not cached.
    expected = FRAME_COUNT - 5
    assert count_steps([0, 4, 5]) == [(expected, expected)] * 2


def test_weight_of_the_prompts_job_depends_only_on_its_clicked_frames(load_clip):
    clicks = [{"id": 1, "frame": frame, "points": get_center(RED, frame)} for frame in (0, 2)]
    _, sequences = load_clip([*clicks, {"id": 1, "frame": 4, "rle": rle.encode(get_mask(RED, 4))}])
    backend = BACKENDS["prompts"]["sam2"]
    resources = estimate_resources("prompts", sequences, 1, backend)
    assert resources.seconds == 1 + 2 * backend.seconds_per_mask
