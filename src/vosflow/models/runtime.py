"""The device, precision and threads that networks run with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from vosflow.errors import VosflowError
from vosflow.structures.types import Array
from vosflow.utils.hardware import Precision, resolve_precision
from vosflow.utils.scheduler import SchedulerLimits

if TYPE_CHECKING:
    import torch

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Small matrix products parallelize poorly, so a CPU's cores are divided among whole steps.
MAX_CPU_WORKER_COUNT = 4
MAX_GPU_BATCH_SIZE = 16
# Padded sizes keep this many leading bits: 2 gives two buckets per doubling, 4 gives eight.
GPU_BUCKET_BITS, AMX_BUCKET_BITS = 2, 4


def to_device(array: Array, device: "torch.device") -> "torch.Tensor":
    """Copies `array` to `device` without waiting for the device's earlier work."""
    import torch

    return torch.tensor(array).to(device, non_blocking=True)


@dataclass(frozen=True)
class InferenceRuntime:
    """Imports torch only when the device is needed, since some backends do not use it."""

    device_name: str = "auto"
    precision: str = "auto"
    checkpoints: dict[str, Path] = field(default_factory=dict)

    @cached_property
    def device(self) -> "torch.device":
        import torch

        if self.device_name == "cpu":
            return torch.device("cpu")
        if error := _get_cuda_error():
            if self.device_name == "cuda":
                raise VosflowError(f"compute.device is cuda, but {error}. Set compute.device=cpu.")
            return torch.device("cpu")
        torch.backends.cudnn.deterministic = True
        # cuDNN builds a plan for each shape, which takes far longer than a crop's attention.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return torch.device("cuda")

    @cached_property
    def _precision(self) -> Precision:
        return resolve_precision(self.precision, self.device.type)

    @property
    def dtype(self) -> "torch.dtype":
        import torch

        return torch.bfloat16 if self._precision.bf16 else torch.float32

    @property
    def use_amx(self) -> bool:
        return self._precision.amx

    @property
    def use_int8(self) -> bool:
        return self._precision.int8

    def describe_device(self) -> str:
        """Returns the GPU's model name, or "CPU"."""
        import torch

        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"

    def round_up_size(self, size: int) -> int:
        """Returns the padded length of a tensor axis. A CPU without AMX uses exact shapes."""
        if self.device.type == "cpu" and not self.use_amx:
            return size
        bits = AMX_BUCKET_BITS if self.use_amx else GPU_BUCKET_BITS
        return size + -size % (1 << max(size.bit_length() - bits, 0))

    @contextmanager
    def allocate_threads(
        self, thread_safe: bool, uses_network: bool, task_count: int = MAX_CPU_WORKER_COUNT
    ) -> Iterator[SchedulerLimits]:
        """Yields the scheduler's limits for a backend, and gives torch each worker's threads.

        `task_count` is the number of CPU workers that the job can keep busy.
        """
        if not thread_safe:
            yield SchedulerLimits()
            return
        if not uses_network:
            yield SchedulerLimits(cv2.getNumThreads())
            return
        import torch

        thread_count = torch.get_num_threads()
        if self.device.type == "cuda":
            memory_gb = torch.cuda.get_device_properties(self.device).total_memory // 2**30
            limits = SchedulerLimits(thread_count, min(max(memory_gb, 2), MAX_GPU_BATCH_SIZE))
        else:
            threads_per_worker = -(-thread_count // min(task_count, MAX_CPU_WORKER_COUNT))
            limits = SchedulerLimits(thread_count // threads_per_worker)
        torch.set_num_threads(thread_count // limits.worker_count)
        try:
            yield limits
        finally:
            torch.set_num_threads(thread_count)

    def autocast(self) -> "torch.autocast":
        """For networks that train, and so keep their weights in fp32."""
        import torch

        return torch.autocast(self.device.type, torch.bfloat16, self._precision.bf16)

    def to_device(self, array: Array) -> "torch.Tensor":
        return to_device(array, self.device)

    def normalize_images(self, images: Array) -> "torch.Tensor":
        """Converts (batch, height, width, 3) uint8 RGB to (batch, 3, height, width), normalized."""
        rows = self.to_device(images).flatten(2) / 255
        # Broadcast along whole rows, since torch is slow over an axis of length 3.
        statistics = np.array([IMAGENET_MEAN, IMAGENET_STD], np.float32)
        mean, std = self.to_device(np.tile(statistics, images.shape[2]))
        return rows.sub_(mean).div_(std).view(images.shape).permute(0, 3, 1, 2)


def _get_cuda_error() -> str | None:
    """Returns why torch cannot run on the GPU, or None if it can."""
    import torch

    if not torch.cuda.is_available():
        return "torch sees no GPU"
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        return f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name()}"
    return None
