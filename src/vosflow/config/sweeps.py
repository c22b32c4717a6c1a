"""Expands a config into the settings of every run that it asks for."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from vosflow.config.merging import load_settings, merge_configs
from vosflow.config.presets import STUDIES
from vosflow.config.settings import RunSettings
from vosflow.errors import VosflowError

MAX_RUNS = 500
KEYS_SHARED_BY_ALL_RUNS = ("out", "name", "compute", "sweep")


def expand_sweep(
    raw_config: Mapping[str, Any], base_directory: Path = Path(), studies: Collection[str] = ()
) -> list[RunSettings]:
    """Return the main run, then each variant of it. `studies` add to `sweep.study`."""
    main = load_settings(raw_config, base_directory)
    shared_config = {
        key: value
        for key, value in merge_configs(raw_config).items()
        if key not in ("sweep", "baseline")
    }
    runs = {main.name.casefold(): main}
    for label, changes in _iter_variants(main, studies):
        origin = f"config: sweep variant {label}"
        if shared := [key for key in merge_configs(changes) if key in KEYS_SHARED_BY_ALL_RUNS]:
            raise VosflowError(f"{origin}: {shared[0]} cannot differ between runs")
        defaults = {"name": f"{main.name}-{label}", "outputs.overlay": False}
        run = load_settings(merge_configs(shared_config, defaults, changes), base_directory, origin)
        if runs.setdefault(run.name.casefold(), run) is not run:
            raise VosflowError(f"{origin}: two runs have this name")
    return list(runs.values())


def _iter_variants(
    main: RunSettings, studies: Collection[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each variant's label and changed settings."""
    sweep = main.sweep
    grid = {key.removeprefix("sweep.grid."): values for key, values in sweep.grid.items()}
    if math.prod(map(len, grid.values())) + len(sweep.variants) > MAX_RUNS:
        raise VosflowError(f"config: sweep: over the limit of {MAX_RUNS} runs")
    if empty_keys := [key for key, values in grid.items() if not values]:
        raise VosflowError(f"config: sweep.grid: {empty_keys[0]} has no values")
    for study, variants in STUDIES.items():
        if study == sweep.study or study in studies:
            yield from variants.items()
    yield from sweep.variants.items()
    if main.baseline:
        yield "onavos", {"method": "onavos"}
    for values in itertools.product(*grid.values()) if grid else ():
        changes = dict(zip(grid, values, strict=True))
        label = ",".join(f"{key}={value}" for key, value in changes.items())
        yield label.replace("/", "_"), changes
