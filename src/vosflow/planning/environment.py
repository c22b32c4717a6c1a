"""The software and hardware that jobs will run on, as far as they can change a result."""

import importlib.util
import os
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import yaml

from vosflow.backends.registry import HOST_ENVIRONMENT
from vosflow.config.general import ComputeSettings
from vosflow.errors import VosflowError
from vosflow.planning.shards import Resources, Shard
from vosflow.utils import hardware
from vosflow.utils.hashing import hash_values
from vosflow.utils.paths import PACKAGE_DIRECTORY, WORKFLOW_DIRECTORY, get_user_cache

ARRAY_LIBRARIES = "av", "numpy", "opencv-python-headless", "pillow", "pycocotools", "scipy"
NETWORK_LIBRARIES = "timm", "torch"
# For each special environment: the module that shows it to be present, and its own libraries.
SPECIAL_ENVIRONMENTS = {
    "openmmlab": ("mmdet", ("mmcv", "onedl-mmdetection", "onedl-mmsegmentation")),
    "ptlflow": ("ptlflow", ("ptlflow",)),
}
JOB_VARIABLES = (
    # glibc otherwise maps and unmaps every large tensor, and faults in new pages each time.
    "MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=268435456 MALLOC_TRIM_THRESHOLD_=536870912 "
    # Crops have many shapes, and oneDNN would keep a megabyte for each of the last thousand.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY=128 LRU_CACHE_CAPACITY=128 "
    # pydantic would read the metadata of every installed package.
    "PYDANTIC_DISABLE_PLUGINS=__all__"
)


@dataclass(frozen=True)
class Deployment:
    use_conda: bool = False
    # The CLI and the Python API run the default backends in their own environment.
    has_default_libraries: bool = False
    is_local: bool = True

    def get_conda_file(self, environment: str) -> Path | None:
        is_installed = environment == "default" and self.has_default_libraries
        if is_installed or environment == HOST_ENVIRONMENT:
            return None
        return WORKFLOW_DIRECTORY / "envs" / f"{environment}.yaml"

    def get_python_command(self, environment: str) -> str:
        """Return the shell prefix that runs Python, with this package first on its path."""
        python = "python" if self._runs_in_conda(environment) else sys.executable
        search_path = f'{shlex.quote(str(_link_package()))}"${{PYTHONPATH:+:$PYTHONPATH}}"'
        return f"{JOB_VARIABLES} PYTHONPATH={search_path} exec {shlex.quote(python)} -P"

    def describe_job(self, resources: Resources, compute: ComputeSettings) -> dict[str, str]:
        """Return the library versions and, for a network, the resolved device and precision."""
        libraries = ARRAY_LIBRARIES + NETWORK_LIBRARIES * resources.uses_network
        libraries += SPECIAL_ENVIRONMENTS.get(resources.environment, ("", ()))[1]
        if self._runs_in_conda(resources.environment):
            versions = _read_pinned_versions(resources.environment, libraries)
        else:
            versions = {name: _get_installed_version(name) for name in libraries}
        components = {f"libraries.{name}": version for name, version in versions.items()}
        if resources.uses_network:
            components["compute.device"], components["compute.precision"] = self._resolve(compute)
        return components

    def check_environment(self, shard: Shard) -> None:
        name = shard.resources.environment
        if name not in SPECIAL_ENVIRONMENTS or self.use_conda:
            return
        if not importlib.util.find_spec(SPECIAL_ENVIRONMENTS[name][0]):
            raise VosflowError(
                f"the {shard.stage} stage, as configured, needs the conda environment "
                f"{self.get_conda_file(name)}. Add --use-conda, which builds it once."
            )

    def _runs_in_conda(self, environment: str) -> bool:
        return self.use_conda and self.get_conda_file(environment) is not None

    def _resolve(self, compute: ComputeSettings) -> tuple[str, str]:
        """Return the device type and precision. A cluster's processors are unknown here."""
        has_gpu = bool(hardware.list_gpus()) if self.is_local else compute.slurm_gpus != "none"
        device = compute.device if compute.device != "auto" else "cuda" if has_gpu else "cpu"
        if not self.is_local and compute.precision == "auto":
            return device, "auto"
        if not self.is_local and compute.precision == "int8":
            return device, str(hardware.Precision(bf16=False, int8=True, amx=False))
        return device, str(hardware.resolve_precision(compute.precision, device))


@cache
def _get_installed_version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


@cache
def _read_pinned_versions(environment: str, libraries: tuple[str, ...]) -> dict[str, str]:
    """Return the pins of an environment file, which may not have been built yet."""
    path = WORKFLOW_DIRECTORY / "envs" / f"{environment}.yaml"
    *conda_packages, pip_section = yaml.safe_load(path.read_bytes())["dependencies"]
    if environment != "default":
        return {environment: " ".join(sorted([*conda_packages, *pip_section["pip"]]))}
    pins = dict(
        requirement.split("==") for requirement in pip_section["pip"] if "==" in requirement
    )
    return {name: pins[name] for name in libraries if name in pins}


@cache
def _link_package() -> Path:
    """Return a directory that holds this package alone, without those installed beside it."""
    directory = get_user_cache() / "packages" / hash_values(PACKAGE_DIRECTORY)
    directory.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.symlink(PACKAGE_DIRECTORY, directory / "vosflow")  # noqa: PTH211
    return directory
