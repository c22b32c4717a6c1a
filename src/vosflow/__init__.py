"""Semi-supervised video object segmentation."""

from importlib import import_module
from typing import TYPE_CHECKING

from vosflow.errors import VosflowError

__all__ = ["Result", "VosflowError", "load", "load_stage", "segment"]

if TYPE_CHECKING:
    from vosflow.api import Result, load, load_stage, segment
else:
    # Hidden from type checkers, which would otherwise accept any attribute of the package.
    def __getattr__(name: str) -> object:
        # Every job imports this package, and must set its thread counts before NumPy loads.
        if name in __all__:
            return getattr(import_module("vosflow.api"), name)
        raise AttributeError(f"module 'vosflow' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
