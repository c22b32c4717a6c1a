"""The locations of the package, its workflow files and the caches."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel holds the workflow inside the package; a clone has it at its root.
_IS_WHEEL = (PACKAGE_DIRECTORY / "workflow").is_dir()
WORKFLOW_DIRECTORY = PACKAGE_DIRECTORY / "workflow" if _IS_WHEEL else PACKAGE_DIRECTORY.parents[1]

# Relative to the `out` directory.
CACHE_DIRECTORY = Path("cache")
METADATA_DIRECTORY = CACHE_DIRECTORY / "workflow"
ARRAY_DIRECTORY = CACHE_DIRECTORY / "arrays"
# Relative to the directory of a cache key.
VIDEO_INDEX_DIRECTORY = Path("videos")


def get_user_cache() -> Path:
    """Return the directory for conda environments, downloads and the demo."""
    return Path(os.environ.get("VOSFLOW_CACHE") or user_cache_path("vosflow")).absolute()
