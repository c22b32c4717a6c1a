"""Turns a rule's command line into the typed arguments of its stage."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate

from pydantic import BaseModel

from vosflow.data.sequences import VideoSequence
from vosflow.models.runtime import InferenceRuntime
from vosflow.planning.shards import Shard
from vosflow.storage.shard_reader import ShardReader
from vosflow.storage.shard_writer import ShardWriter
from vosflow.utils.hashing import hash_file
from vosflow.utils.progress import advance_progress


class Job:
    def __init__(
        self,
        index_path: Path,
        settings_json: str,
        upstream_paths: Mapping[str, Sequence[Path]],
        weight_paths: Sequence[Path],
        output_path: Path,
    ) -> None:
        self.shard = Shard.model_validate_json(index_path.read_bytes())
        self.raw_settings: dict[str, Any] = json.loads(settings_json)
        self.upstream_paths, self.output_path = upstream_paths, output_path
        checkpoints = dict(zip(self.shard.weights, map(Path.resolve, weight_paths), strict=True))
        compute = self.shard.compute
        self.runtime = InferenceRuntime(compute.device, compute.precision, checkpoints)

    @cached_property
    def sequences(self) -> list[VideoSequence]:
        paths = (
            self.shard.output_directory / video.sequence for video in self.shard.videos.values()
        )
        return [VideoSequence.model_validate_json(path.read_bytes()) for path in paths]

    @cached_property
    def upstream(self) -> dict[str, list[ShardReader]]:
        return {name: list(map(ShardReader, paths)) for name, paths in self.upstream_paths.items()}

    def get_inputs(self, *names: str) -> list[ShardReader]:
        return [reader for name in names for reader in self.upstream[name]]

    def parse_settings[T: BaseModel](self, settings_type: type[T]) -> T:
        return settings_type.model_validate(self.raw_settings)

    def write_shard[**P](
        self, stage: Callable[Concatenate[ShardWriter, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Call `stage` on the videos that no stored shard holds, then commit the shard."""
        shard, runtime = self.shard, self.runtime
        metadata = {
            "stage": shard.stage,
            "key_components": shard.key_components,
            "parents": {name: list(map(str, paths)) for name, paths in shard.upstream.items()},
            "weights": {role: hash_file(path) for role, path in runtime.checkpoints.items()},
        }
        writer = ShardWriter(
            self.output_path,
            self.sequences,
            {name: video.input_hash for name, video in shard.videos.items()},
            metadata,
            self.get_inputs(*self.upstream),
            shard.force,
            runtime.describe_device if shard.resources.uses_network else str,
        )
        frame_counts = [
            sum(len(item.video) for item in group) for group in (writer.pending, self.sequences)
        ]
        advance_progress(shard.step_count - shard.step_count * frame_counts[0] // frame_counts[1])
        if writer.pending:
            stage(writer, *args, **kwargs)
        writer.commit()
