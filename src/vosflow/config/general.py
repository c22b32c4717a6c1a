"""Settings that are not a stage's."""

from pathlib import Path
from typing import Any, Literal

from vosflow.config.base import BaseSettings, UserPath, declare_setting


class ComputeSettings(BaseSettings):
    """Where the work runs. The resolved device type and precision are part of the cache keys."""

    device: Literal["auto", "cpu", "cuda"] = declare_setting("auto", "`auto` is CUDA if present.")
    precision: Literal["auto", "fp32", "bf16", "int8"] = declare_setting(
        "auto",
        "`auto` is bf16 where the processor does it natively, else fp32, with int8 on x86 unless "
        "it has AMX. int8 is for SAM 2.1's largest products only.",
    )
    threads: int = declare_setting(
        8, "The maximum number of threads of a job that runs a network.", ge=1, le=256
    )
    batch_frames: int = declare_setting(
        3000, "The number of frames in a shard: the videos that one job processes.", ge=1
    )
    slurm_gpus: Literal["none", "gpus", "gres"] = declare_setting(
        "none", "How network jobs ask SLURM for a GPU: not at all, by --gpus, or by --gres."
    )


class DavisSettings(BaseSettings):
    """For `snakemake davis` and `vosflow fetch`."""

    folder: Path = declare_setting(Path("data/DAVIS"), "The dataset's directory.")
    url: str = declare_setting(
        "https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip",
        "Its archive.",
        pattern="^https?://",
    )


class SweepSettings(BaseSettings):
    """More runs beside the main one. All share the stages they have in common."""

    variants: dict[str, dict[str, Any]] = declare_setting({}, "Named sets of changed settings.")
    grid: dict[str, list[Any]] = declare_setting(
        {}, "Values for dotted keys; each combination is a run."
    )
    study: Literal["ablation", "paper_swaps", "onavos_ablation"] | None = declare_setting(
        None, "A built-in set of variants."
    )
    external: dict[str, UserPath] = declare_setting(
        {}, "Other methods to compare with: a name, and the directory of its `<video>/<frame>.png`."
    )
