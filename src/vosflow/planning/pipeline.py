"""The shards of one run: which settings, videos and upstream shards each stage depends on."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from vosflow.backends.registry import BACKENDS, BackendSpec, get_backend_spec
from vosflow.config.detections import Sam2ModelSettings
from vosflow.config.external import PluggableStageSettings
from vosflow.data.sequences import VideoSequence
from vosflow.planning.cache_keys import ShardFactory
from vosflow.planning.input_index import InputIndex
from vosflow.planning.resources import estimate_resources
from vosflow.planning.shards import Resources, Shard, ShardVideo, partition_videos
from vosflow.planning.source_hash import hash_source
from vosflow.planning.weights import WeightsResolver
from vosflow.storage.run_state import CachedVideo, CacheIndex
from vosflow.utils.hashing import get_stat_signature, hash_file, hash_values


def plan_run(factory: ShardFactory, inputs: InputIndex) -> Shard:
    """Create every shard of a run in `factory`, and return the last: its report."""
    settings, weights = factory.settings, WeightsResolver(factory)
    paths = list(inputs.sequences)
    frame_counts = [len(sequence.video) for sequence in inputs.sequences.values()]
    videos: dict[str, CachedVideo] = {}
    for indices in partition_videos(frame_counts, settings.compute.batch_frames):
        sequences = {paths[index]: inputs.sequences[paths[index]] for index in indices}
        batch = _BatchPlanner(factory, weights, sequences)
        batch.add_stages()
        videos |= batch.videos
    shards = list(factory.shards.values())
    return factory.create_shard(
        "report",
        "report",
        settings.model_dump(mode="json"),
        resources=Resources(
            memory_mb=1000 + max(shard.resources.memory_mb for shard in shards if shard.run_name),
            minutes=10 + sum(frame_counts) // 500,
        ),
        upstream=shards,
        input_hashes={"videos": hash_values([shard.name for shard in shards], inputs.errors)},
        run_name=settings.name,
        input_errors=inputs.errors,
        cache_index=CacheIndex(
            videos=videos, key_components={shard.path: shard.key_components for shard in shards}
        ),
    )


def _hash_video_inputs(sequence: VideoSequence) -> dict[str, str]:
    """Hash each aspect of a video that some stage depends on."""
    video = sequence.video
    prompts = [prompt.model_dump() for prompt in sequence.prompts]
    labels = {"source", "objects", "classes", "output_frames"}
    return {
        "frames": video.content_hash,
        "prompts": hash_values(prompts, video.shape, len(video), sequence.backward),
        "corrections": hash_values(sequence.model_dump(include={"absences", "swaps"})),
        "ground truth": hash_values(
            sequence.ground_truth_hash, sequence.source.layout, video.names
        ),
        "names and times": hash_values(
            sequence.model_dump(include=labels), video.names, video.times
        ),
    }


def _hash_backend_files(settings: PluggableStageSettings) -> dict[str, str]:
    """Hash the content of each file that the backend's settings name, such as its weights."""
    values = (
        settings.build_external_settings() if settings.is_external else settings.backend_settings
    )
    paths = {name: value for name, value in values or () if isinstance(value, Path)}
    return {
        f"file in {name}": hash_values(
            [_hash_cached(file, get_stat_signature(file)) for file in _list_files(path)]
        )
        for name, path in paths.items()
        if path.exists()
    }


def _list_files(path: Path) -> list[Path]:
    return [file for file in sorted([path, *path.rglob("*")]) if file.is_file()]


@cache
def _hash_cached(path: Path, _signature: object) -> str:
    return hash_file(path)


class _BatchPlanner:
    """Creates each stage's shard for one batch of videos."""

    def __init__(
        self,
        factory: ShardFactory,
        weights: WeightsResolver,
        sequences: Mapping[Path, VideoSequence],
    ) -> None:
        self._factory, self._weights, self._settings = factory, weights, factory.settings
        self._sequences = {sequence.name: sequence for sequence in sequences.values()}
        self.videos = {
            sequence.name: CachedVideo(
                sequence=path, shards={}, input_hashes=_hash_video_inputs(sequence)
            )
            for path, sequence in sequences.items()
        }

    def add_stages(self) -> None:
        settings, prompts = self._settings, self._add_prompts()
        results = (
            self._add_onavos(prompts) if settings.method == "onavos" else self._add_tracks(prompts)
        )
        if scored := [name for name, item in self._sequences.items() if item.ground_truth_hash]:
            results.append(self._add("scores", {}, results[:1], ["ground truth"], names=scored))
        self._add(
            "export",
            settings.outputs.model_dump(mode="json"),
            results,
            ["frames", "prompts", "names and times"],
            input_hashes={"run": settings.name},
            suffix=".json",
            run_name=settings.name,
        )

    def _add_tracks(self, prompts: Shard) -> list[Shard]:
        settings = self._settings
        flow = self._add_with_backend("flow", settings.flow, [])
        detections = self._add_with_backend("detections", settings.detections, [prompts, flow])
        masks = self._add_with_backend("masks", settings.masks, [detections, flow])
        tracklets = self._add(
            "tracklets", settings.tracklets.get_effective_settings(), [masks, flow]
        )
        reid = self._add_with_backend("reid", settings.reid, [masks])
        upstream = [masks, tracklets, reid, flow]
        tracks = self._add(
            "tracks", settings.tracks.get_effective_settings(), upstream, ["corrections"]
        )
        return [tracks, masks]

    def _add_onavos(self, prompts: Shard) -> list[Shard]:
        onavos, weights = self._settings.onavos, self._weights.resolve_onavos()
        # A member's key holds its seed and not the ensemble's size, so ensembles share members.
        members = [
            self._add(
                "onavos_member",
                onavos.get_effective_settings() | {"members": 1, "seed": onavos.seed + number - 1},
                [prompts],
                ["frames"],
                backend=get_backend_spec("onavos", onavos),
                weights=weights,
                role=f"onavos_member/{number}",
            )
            for number in range(1, onavos.members + 1)
        ]
        return [self._add("onavos", {}, [prompts, *members], ["corrections"])]

    def _add_prompts(self) -> Shard:
        """The image model is not in the key, so a correction by click reuses earlier chunks."""
        model = Sam2ModelSettings(model=self._settings.detections.sam2.model)
        clicked = [
            name
            for name, sequence in self._sequences.items()
            if any(prompt.has_clicks for prompt in sequence.prompts)
        ]
        if not clicked:
            return self._add("prompts", {}, [], ["prompts"])
        backend, compute = BACKENDS["prompts"]["sam2"], self._settings.compute
        weights = self._weights.resolve(model, "prompts")
        resources = estimate_resources(
            "prompts", self._sequences.values(), compute.threads, backend, model.model
        )
        model_hash = hash_values(
            weights["model"].key,
            hash_source(backend.module_name),
            self._factory.deployment.describe_job(resources, compute),
        )
        for name in clicked:
            hashes = self.videos[name].input_hashes
            hashes["prompts"] = hash_values(hashes["prompts"], hashes["frames"], model_hash)
        shard = self._add("prompts", {}, [], ["prompts"])
        shard.settings = {"sam2": model.model_dump(), "model_hash": model_hash}
        shard.resources = resources
        shard.weights = {"model": weights["model"].path}
        return shard

    def _add_with_backend(
        self, stage: str, settings: PluggableStageSettings, upstream: list[Shard]
    ) -> Shard:
        return self._add(
            stage,
            settings.get_effective_settings(),
            upstream,
            ["frames"],
            backend=get_backend_spec(stage, settings),
            model_name=dict(settings.backend_settings or ()).get("model", ""),
            weights=self._weights.resolve(settings.backend_settings, stage),
            input_hashes=_hash_backend_files(settings),
        )

    def _add(
        self,
        stage: str,
        settings: Mapping[str, Any],
        upstream: Sequence[Shard],
        aspects: Sequence[str] = (),
        *,
        names: Sequence[str] = (),
        backend: BackendSpec | None = None,
        model_name: str = "",
        role: str = "",
        **properties: Any,
    ) -> Shard:
        """`aspects` are the keys of `_hash_video_inputs` that the stage reads directly."""
        sequences = {name: self._sequences[name] for name in names or self._sequences}
        videos = {}
        for name in sequences:
            own_hashes = [self.videos[name].input_hashes[aspect] for aspect in aspects]
            parent_hashes = [
                item.videos[name].input_hash for item in upstream if name in item.videos
            ]
            videos[name] = ShardVideo(
                sequence=self.videos[name].sequence,
                input_hash=hash_values(own_hashes, parent_hashes),
            )
        shard = self._factory.create_shard(
            stage,
            hash_values({name: video.input_hash for name, video in videos.items()}),
            settings,
            resources=estimate_resources(
                stage, sequences.values(), self._settings.compute.threads, backend, model_name
            ),
            upstream=upstream,
            modules=[backend.module_name] if backend else [],
            videos=videos,
            step_count=sum(
                len(item.video) * (1 if stage == "flow" else len(item.objects))
                for item in sequences.values()
            ),
            **properties,
        )
        for name in sequences:
            self.videos[name].shards[role or stage] = shard.path
        return shard
