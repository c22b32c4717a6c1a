"""Builds shards, with the cache key and the name that address each one's output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vosflow.config.merging import flatten_config
from vosflow.config.settings import RunSettings
from vosflow.data.training_fingerprint import DataFingerprint
from vosflow.planning.environment import Deployment
from vosflow.planning.shards import Resources, Shard
from vosflow.planning.source_hash import hash_source
from vosflow.utils.hashing import hash_values


@dataclass
class ShardFactory:
    """Creates one run's shards, and collects them in `shards`, upstream first."""

    settings: RunSettings
    deployment: Deployment
    # Shared by the runs of a plan.
    data_fingerprints: dict[str, DataFingerprint] = field(default_factory=dict)
    shards: dict[Path, Shard] = field(default_factory=dict)

    def create_shard(
        self,
        stage: str,
        name: str,
        settings: Mapping[str, Any],
        *,
        resources: Resources | None = None,
        upstream: Sequence[Shard] = (),
        weights: Mapping[str, Shard] | None = None,
        modules: Sequence[str] = (),
        input_hashes: Mapping[str, Any] | None = None,
        **properties: Any,
    ) -> Shard:
        """Create a shard whose key covers everything that is not specific to a video.

        `modules` are those that the stage imports by name, and `input_hashes` identify other
        files that it reads. `properties` are further fields of Shard.
        """
        resources, weights = resources or Resources(), weights or {}
        components = flatten_config(settings, f"{stage}.") | dict(input_hashes or {})
        # Downloads are identified by their revision or content alone.
        if stage != "weights":
            components["source code"] = hash_source(f"vosflow.stages.{stage}", *modules)
            components |= self.deployment.describe_job(resources, self.settings.compute)
        weight_keys = {role: shard.key for role, shard in weights.items()}
        upstream_paths: dict[str, list[Path]] = {}
        for parent in upstream:
            upstream_paths.setdefault(parent.stage, []).append(parent.path)
        shard = Shard(
            stage=stage,
            key=hash_values(stage, components, weight_keys, [parent.key for parent in upstream]),
            name=name,
            key_components=components,
            settings=dict(settings),
            upstream=upstream_paths,
            weights={role: shard.path for role, shard in weights.items()},
            resources=resources,
            compute=self.settings.compute,
            output_directory=self.settings.out,
            **properties,
        )
        return self.shards.setdefault(shard.path, shard)
