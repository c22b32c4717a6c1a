"""The flow and OnAVOS stages resume after an interruption, and write the same file."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from support.synthetic_data import generate_scene, write_davis

from vosflow.backends.flow.dis import DisFlowEstimator
from vosflow.backends.registry import BackendSpec
from vosflow.config.flow import FlowSettings
from vosflow.config.onavos import OnavosSettings
from vosflow.data.video_reader import open_video
from vosflow.models.runtime import InferenceRuntime
from vosflow.stages.flow import run_flow
from vosflow.stages.onavos_member import run_onavos_member
from vosflow.storage import resumable_writer
from vosflow.storage.hdf5 import CorruptFileError
from vosflow.storage.shard_writer import VideoWriter
from vosflow.structures import rle
from vosflow.structures.schemas import PromptMasks

FRAME_COUNT = 6
ONAVOS = OnavosSettings(side=48, first_steps=7, online_steps=3, current_steps=1, first_rate=0.3)


class FakeHead(torch.nn.Conv2d):
    def forward(self, pixels):
        return super().forward(torch.nn.functional.dropout(pixels, 0.1, torch.is_grad_enabled()))[0]


class InterruptibleBackend:
    """A backend for both stages that raises KeyboardInterrupt after `max_calls` calls."""

    def __init__(self, max_calls=10**6):
        self.call_count, self.max_calls = 0, max_calls

    def count_call(self, *_):
        self.call_count += 1
        if self.call_count > self.max_calls:
            raise KeyboardInterrupt

    def estimate(self, source, target):
        self.count_call()
        return DisFlowEstimator(None, None).estimate(source, target)

    def encode(self, image):
        return torch.tensor(image).permute(2, 0, 1) / 64 - 2

    def build(self):
        head = FakeHead(3, 1, 1)
        head.register_forward_pre_hook(self.count_call)
        return head


@pytest.fixture
def run_stage(tmp_path, monkeypatch):
    """Returns a function that runs a stage on one video, and returns the bytes of its result."""
    monkeypatch.setattr(resumable_writer, "SAVE_EVERY_SECONDS", 0)
    video = open_video(write_davis(tmp_path, length=FRAME_COUNT) / "JPEGImages/480p/first")
    sequence = SimpleNamespace(name="first", video=video, backward=True)
    objects, frames = [1, 2, 2], [0, 0, 4]
    masks = [
        rle.encode(generate_scene(frame)[1] == label)
        for label, frame in zip(objects, frames, strict=True)
    ]
    prompts = {"first": SimpleNamespace(read_table=lambda _: PromptMasks(objects, frames, masks))}
    stages = {
        "flow": partial(run_flow, settings=FlowSettings()),
        "onavos": partial(run_onavos_member, settings=ONAVOS, prompts=prompts),
    }

    def run_with_backend(stage, directory_name, backend):
        monkeypatch.setattr(BackendSpec, "import_class", lambda _: lambda *_: backend)
        path = tmp_path / directory_name / "video.h5"
        shard = SimpleNamespace(process=lambda compute: compute(sequence, VideoWriter(path, {})))
        stages[stage](shard, runtime=InferenceRuntime("cpu", "fp32"))
        assert list(path.parent.iterdir()) == [path]
        return path.read_bytes()

    return run_with_backend


@pytest.mark.parametrize(("stage", "calls_per_frame"), [("flow", 2), ("onavos", 10)])
@pytest.mark.parametrize("fraction", [0.15, 0.3, 0.55, 0.9])
def test_interrupted_video_resumes_to_the_same_file(run_stage, stage, calls_per_frame, fraction):
    expected = run_stage(stage, "reference", reference := InterruptibleBackend())
    max_calls = int(fraction * reference.call_count)
    with pytest.raises(KeyboardInterrupt):
        run_stage(stage, "interrupted", InterruptibleBackend(max_calls))
    assert run_stage(stage, "interrupted", resumed := InterruptibleBackend()) == expected
    assert resumed.call_count < reference.call_count - max_calls + calls_per_frame


def test_corrupt_part_raises_once_and_is_recomputed(run_stage, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_stage("flow", "interrupted", InterruptibleBackend(7))
    part = tmp_path / "interrupted/video.parts/1.part"
    part.write_bytes(part.read_bytes()[:-200] + bytes(200))
    with pytest.raises(CorruptFileError):
        run_stage("flow", "interrupted", InterruptibleBackend())
    expected = run_stage("flow", "reference", InterruptibleBackend())
    assert run_stage("flow", "interrupted", InterruptibleBackend()) == expected
