"""The processors, memory and number formats available to this process. Imports no torch."""

import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vosflow.errors import VosflowError

CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The first CUDA compute capability with native bf16.
BF16_CAPABILITY = 8


class Gpu(NamedTuple):
    identifier: str  # as CUDA_VISIBLE_DEVICES takes it
    major_capability: int


class Precision(NamedTuple):
    """The number formats that networks run in."""

    bf16: bool
    int8: bool  # for the largest linear layers of frozen networks
    amx: bool  # whether bf16 products run on a CPU's AMX units

    def __str__(self) -> str:
        extensions = ["int8"] * self.int8 + ["amx"] * self.amx
        return "+".join(["bf16" if self.bf16 else "fp32", *extensions])


def get_cpu_count() -> int:
    """Return the number of usable cores, within the affinity mask and any cgroup quota."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for quota, period in map(str.split, _read_cgroup_values("cpu.max")):
        if quota != "max":
            counts.append(math.ceil(int(quota) / int(period)))
    return min(count or 1 for count in counts)


def get_memory_mb() -> int:
    """Return the physical memory, or the tightest cgroup limit (version 1 or 2) below it."""
    limits = [*_read_cgroup_values("memory.max"), *_read_cgroup_values("memory.limit_in_bytes")]
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *(int(limit) for limit in limits if limit != "max")]) // 10**6


def _read_cgroup_values(file_name: str) -> Iterator[str]:
    """Yield the file's content in each cgroup of this process and in each ancestor."""
    lines = CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for directory in (group, *group.parents):
            with suppress(OSError):
                yield (CGROUP_ROOT / controllers / directory / file_name).read_text().strip()


@cache
def list_gpus() -> list[Gpu]:
    """Return the NVIDIA GPUs that CUDA_VISIBLE_DEVICES leaves visible."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1"):
        return []
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = list(map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())))
        capabilities = [pynvml.nvmlDeviceGetCudaComputeCapability(gpu)[0] for gpu in handles]
        identifiers = visible.split(",") if visible else map(pynvml.nvmlDeviceGetUUID, handles)
    except pynvml.NVMLError:
        return []
    return [Gpu(name, min(capabilities)) for name in identifiers if capabilities]


def resolve_precision(precision: str, device_type: str) -> Precision:
    """Resolve a `compute.precision` value for a `device_type` of "cpu" or "cuda"."""
    is_cpu = device_type == "cpu"
    supports_int8 = is_cpu and "avx2" in _read_cpu_flags()
    if precision == "int8" and not supports_int8:
        raise VosflowError("compute.precision: int8 needs an x86 CPU with AVX2 as the device")
    if precision != "auto":
        bf16 = precision == "bf16"
    elif is_cpu:
        # Emulated bf16 is about ten times slower than fp32.
        bf16 = "avx512_bf16" in _read_cpu_flags() and _is_isa_allowed("BF16", "FP16", "AMX")
    else:
        bf16 = all(gpu.major_capability >= BF16_CAPABILITY for gpu in list_gpus())
    amx = is_cpu and bf16 and "amx_tile" in _read_cpu_flags() and _is_isa_allowed("AMX")
    int8 = precision == "int8" or (precision == "auto" and supports_int8 and not amx)
    return Precision(bf16, int8, amx)


@cache
def _read_cpu_flags() -> frozenset[str]:
    if platform.system() != "Linux":
        return frozenset()
    with Path("/proc/cpuinfo").open() as file:
        return frozenset(next((line for line in file if line.startswith("flags")), "").split())


def _is_isa_allowed(*instruction_sets: str) -> bool:
    """Return whether the user's cap on oneDNN's instruction set, if any, admits one of these."""
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "ALL"))
    return any(name in cap.upper() for name in ("ALL", "DEFAULT", *instruction_sets))
