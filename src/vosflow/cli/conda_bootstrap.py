"""Snakemake builds environments only with conda itself, so this installs one where there is none."""

import asyncio
import os
import shutil
from collections.abc import Mapping

from filelock import FileLock
from rattler import VirtualPackage, install, solve

from vosflow.errors import VosflowError
from vosflow.utils.paths import get_user_cache


def add_conda_to_path(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` with a PATH that finds conda."""
    if shutil.which("conda", path=environment.get("PATH")):
        return dict(environment)
    prefix = get_user_cache() / "conda"
    prefix.mkdir(parents=True, exist_ok=True)

    async def install_conda() -> None:
        records = await solve(
            ["conda-forge"],
            ["conda>=26", "python=3.14"],
            virtual_packages=VirtualPackage.detect(),
        )
        await install(records, prefix, show_progress=False)

    with FileLock(get_user_cache() / "conda.lock"):
        if not (prefix / ".condarc").exists():
            try:
                asyncio.run(install_conda())
            except Exception as error:  # Rattler's errors share no base class.
                raise VosflowError(
                    f"conda could not be installed from conda-forge: {error}"
                ) from error
            (prefix / ".condarc").write_text("channels: [conda-forge]\nchannel_priority: strict\n")
    return {**environment, "PATH": f"{environment.get('PATH', '')}{os.pathsep}{prefix / 'bin'}"}
