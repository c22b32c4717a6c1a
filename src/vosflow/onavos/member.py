"""Runs one member of the OnAVOS ensemble on one video."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple

import torch

from vosflow.data.video_reader import VideoReader
from vosflow.models.runtime import InferenceRuntime
from vosflow.onavos.online_adaptation import AdaptationResult
from vosflow.onavos.trainer import OnlineTrainer
from vosflow.onavos.views import ViewEncoder
from vosflow.propagation.chunks import plan_chunks
from vosflow.structures import box_ops, rle
from vosflow.structures.checkpointer import Checkpointer
from vosflow.structures.schemas import PromptMasks
from vosflow.structures.types import Mask
from vosflow.utils.hashing import hash_values
from vosflow.utils.progress import advance_progress


class _ObjectPass(NamedTuple):
    """The frames that one object is propagated to from one prompt, in order."""

    object_id: int
    prompt_frame: int
    prompt_rle: str
    frames: list[int]


@dataclass
class _PassState[Features]:
    """The network and the last mask of pass `pass_index`, after `frame_offset` frames."""

    pass_index: int
    trainer: OnlineTrainer[Features]
    last_mask: Mask
    frame_offset: int = 0

    def serialize(self) -> bytes:
        state = vars(self) | {
            "trainer": self.trainer.state_dict(),
            "last_mask": torch.tensor(self.last_mask),
        }
        torch.save(state, buffer := BytesIO())
        return buffer.getvalue()


def run_member[Features](
    video: VideoReader,
    prompts: PromptMasks,
    backward: bool,
    encoder: ViewEncoder[Features],
    runtime: InferenceRuntime,
    write_result: Callable[[int, int, AdaptationResult], None],
    checkpointer: Checkpointer,
) -> None:
    """Calls `write_result(object_id, frame, result)`. One object's network is in memory at a time."""
    saved: dict[str, Any] = {"pass_index": -1}
    if checkpointer.saved:
        saved = torch.load(BytesIO(checkpointer.saved), "cpu", weights_only=True)
    for pass_index, object_pass in enumerate(_list_passes(prompts, len(video), backward)):
        if pass_index < saved["pass_index"]:
            advance_progress(len(object_pass.frames))
            continue
        trainer = _create_trainer(video, object_pass, encoder, runtime)
        state = _PassState(pass_index, trainer, trainer.prompt_mask)
        if pass_index == saved["pass_index"]:
            trainer.load_state_dict(saved["trainer"])
            state.last_mask, state.frame_offset = saved["last_mask"].numpy(), saved["frame_offset"]
            advance_progress(state.frame_offset)
        else:
            trainer.fine_tune_network()
            checkpointer.save_if_due(state.serialize)
        frames = object_pass.frames[state.frame_offset :]
        for frame, image in zip(frames, video.read(frames), strict=True):
            resized = box_ops.resize_image(image, encoder.shape)
            result = trainer.process_frame(resized, frame, state.last_mask)
            write_result(object_pass.object_id, frame, result)
            state.last_mask, state.frame_offset = result.mask, state.frame_offset + 1
            advance_progress()
            checkpointer.save_if_due(state.serialize)


def _list_passes(prompts: PromptMasks, frame_count: int, backward: bool) -> list[_ObjectPass]:
    passes: dict[tuple[int, int, int], _ObjectPass] = {}
    for chunk in plan_chunks(prompts, frame_count, backward):
        key = chunk.object, chunk.prompt_frame, chunk.frames.step
        empty_pass = _ObjectPass(chunk.object, chunk.prompt_frame, chunk.prompt_mask, [])
        passes.setdefault(key, empty_pass).frames.extend(chunk.frames)
    return list(passes.values())


def _create_trainer[Features](
    video: VideoReader,
    object_pass: _ObjectPass,
    encoder: ViewEncoder[Features],
    runtime: InferenceRuntime,
) -> OnlineTrainer[Features]:
    image = box_ops.resize_image(video.read_frame(object_pass.prompt_frame), encoder.shape)
    soft_mask = box_ops.resize_image(rle.decode(object_pass.prompt_rle, video.shape), encoder.shape)
    # The seed depends on the mask and not on the object's id.
    seed = int(hash_values(object_pass.prompt_rle, encoder.settings.seed), 16) % 2**31
    return OnlineTrainer(encoder, image, soft_mask >= soft_mask.max() / 2, runtime, seed)
