"""The shards of every run in a config, and the index files through which rules find them."""

import os
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from vosflow.config.sweeps import expand_sweep
from vosflow.data.proposals import check_proposals
from vosflow.data.training_fingerprint import DataFingerprint
from vosflow.errors import VosflowError
from vosflow.outputs.exporters.registry import check_exports
from vosflow.outputs.source_check import check_sources
from vosflow.planning.cache_keys import ShardFactory
from vosflow.planning.environment import Deployment
from vosflow.planning.input_index import INPUT_SETTINGS, InputIndex, read_inputs
from vosflow.planning.pipeline import plan_run
from vosflow.planning.shards import Shard
from vosflow.storage.run_state import are_output_files_current
from vosflow.utils.atomic_write import write_text_atomically
from vosflow.utils.hashing import get_stat_signature, hash_values

# The mtime of an index file whose output is current, which Snakemake must not take as newer.
PAST_TIMESTAMP = 1e9


class WorkflowPlan:
    def __init__(
        self,
        raw_config: Mapping[str, Any],
        deployment: Deployment,
        base_directory: Path = Path(),
        studies: Collection[str] = (),
    ) -> None:
        """Relative paths start at `base_directory`. `studies` add to those of `sweep.study`."""
        self.runs = expand_sweep(raw_config, base_directory, studies)
        self.deployment, self.output_directory = deployment, self.runs[0].out
        self.inputs: dict[str, InputIndex] = {}  # by the settings that select them
        self.shards: dict[Path, Shard] = {}  # upstream first
        self.reports: dict[str, Shard] = {}  # by run name
        data_fingerprints: dict[str, DataFingerprint] = {}
        for run in self.runs:
            input_settings = run.model_dump_json(include=INPUT_SETTINGS)
            if input_settings not in self.inputs:
                self.inputs[input_settings] = read_inputs(run)
                self._check_inputs_outside_runs(self.inputs[input_settings])
            inputs = self.inputs[input_settings]
            check_exports(run, inputs.sequences.values(), inputs.errors)
            check_proposals(run.detections, inputs.sequences.values())
            check_sources(run, inputs.sequences.values())
            factory = ShardFactory(run, deployment, data_fingerprints)
            self.reports[run.name] = plan_run(factory, inputs)
            self.shards |= factory.shards
        has_comparison = len(self.runs) > 1 or self.runs[0].sweep.external
        self.comparison = self._add_comparison() if has_comparison else None

    @property
    def input_errors(self) -> dict[str, str]:
        return {
            name: error for index in self.inputs.values() for name, error in index.errors.items()
        }

    def find_descendants(self, is_root: Callable[[Shard], bool]) -> dict[Path, Shard]:
        """Return the shards for which `is_root` holds, and all that depend on them."""
        reached: dict[Path, Shard] = {}
        for path, shard in self.shards.items():
            if not reached.keys().isdisjoint(shard.input_paths) or is_root(shard):
                reached[path] = shard
        return reached

    def is_current(self, shard: Shard) -> bool:
        """Return whether the shard's output exists, with no failed video and no changed file."""
        if shard.stage in ("report", "comparison"):
            return are_output_files_current(shard.run_directory, shard.stage, shard.key)
        path = self.output_directory / shard.path
        if shard.stage == "export":
            return path.exists() and all(
                are_output_files_current(shard.run_directory, *shard.get_export_record(name))
                for name in shard.videos
            )
        return path.exists() and not path.with_suffix(".partial").exists()

    def write_indexes(self, is_forced: Callable[[Shard], bool]) -> dict[Path, Shard]:
        """Write each shard's index file, and return the shards that will run."""
        forced = self.find_descendants(is_forced)
        outdated = {path for path, shard in self.shards.items() if not self.is_current(shard)}
        pending = self.find_descendants(
            lambda shard: shard.path in outdated or shard.path in forced
        )
        for path, shard in self.shards.items():
            if path in pending:
                self.deployment.check_environment(shard)
            shard.force = path in forced
            shard.outdated_at = time.time() if path in outdated else None
            index_path, text = self.output_directory / shard.index_path, shard.model_dump_json()
            if not index_path.exists() or index_path.read_text("utf-8") != text:
                write_text_atomically(index_path, text)
                if path not in outdated:
                    os.utime(index_path, (time.time(), PAST_TIMESTAMP))
        return pending

    def _add_comparison(self) -> Shard:
        if self.runs[0].sweep.external:
            from vosflow.outputs.external_masks import check_external_masks

            main_inputs = next(iter(self.inputs.values()))
            check_external_masks(self.runs, list(main_inputs.sequences.values()))
        external_files = [
            (path, get_stat_signature(path))
            for directory in self.runs[0].sweep.external.values()
            for path in sorted(directory.glob("*/*.png"))
        ]
        shard = ShardFactory(self.runs[0], self.deployment).create_shard(
            "comparison",
            "comparison",
            {"runs": [run.model_dump(mode="json") for run in self.runs]},
            upstream=list(self.reports.values()),
            input_hashes={"external masks": hash_values(external_files)},
            run_name=self.runs[0].name,
        )
        self.shards[shard.path] = shard
        return shard

    def _check_inputs_outside_runs(self, inputs: InputIndex) -> None:
        run_directories = {(self.output_directory / run.name).resolve() for run in self.runs}
        for input_directory in {file.parent for file in inputs.files}:
            for run_directory in run_directories:
                if input_directory.resolve().is_relative_to(run_directory):
                    raise VosflowError(
                        f"Input directory {input_directory} is inside the output directory "
                        f"{run_directory}. Change --out or --name."
                    )
