"""Every backend's class, conda environment and resources, by stage and name."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from vosflow.config.base import StageSettings

# The environment that Snakemake itself runs in.
HOST_ENVIRONMENT = "host"


@dataclass(frozen=True)
class BackendSpec:
    """What planning needs to know about a backend without importing it."""

    class_path: str  # "package.module:Class"
    environment: str = "default"  # a file name in envs/
    uses_network: bool = True  # whether it runs torch, and so can use a GPU
    memory_mb: int = 2600
    seconds_per_mask: float = 2.0  # an upper bound on a CPU, for one object on one frame

    @property
    def module_name(self) -> str:
        return self.class_path.partition(":")[0]

    def import_class(self) -> Any:
        return pkgutil.resolve_name(self.class_path)


def _declare(class_path: str, **properties: Any) -> BackendSpec:
    return BackendSpec(f"vosflow.backends.{class_path}", **properties)


_NO_NETWORK: dict[str, Any] = {"uses_network": False, "memory_mb": 0, "seconds_per_mask": 0.1}

BACKENDS: dict[str, dict[str, BackendSpec]] = {
    "prompts": {"sam2": _declare("prompts.sam2:Sam2ImagePredictor", memory_mb=3400)},
    "flow": {
        "dis": _declare("flow.dis:DisFlowEstimator", **_NO_NETWORK),
        "matching": _declare("flow.patch_matching:PatchMatchingEstimator"),
        "ptlflow": _declare(
            "flow.ptlflow:PtlflowEstimator",
            environment="ptlflow",
            memory_mb=3000,
            seconds_per_mask=5,
        ),
    },
    "detections": {
        "precomputed": BackendSpec(
            "vosflow.propagation.proposal_tracking:ProposalTracker", **_NO_NETWORK
        ),
        "sam2": _declare("detections.sam2:Sam2Detector", memory_mb=3400, seconds_per_mask=4),
        "rcnn": _declare(
            "detections.conditional_rcnn:ConditionalRcnnDetector",
            environment="openmmlab",
            memory_mb=4000,
            seconds_per_mask=15,
        ),
    },
    "masks": {
        "sam2": _declare("masks.sam2:Sam2Segmenter", memory_mb=3400, seconds_per_mask=4),
        "deeplab": _declare(
            "masks.deeplab:DeeplabSegmenter",
            environment="openmmlab",
            memory_mb=6000,
            seconds_per_mask=60,
        ),
        "coarse": _declare("masks.passthrough:PassthroughSegmenter", **_NO_NETWORK),
    },
    "reid": {
        "dinov2": _declare("reid.dinov2:Dinov2Embedder"),
        "triplet": _declare("reid.triplet:TripletEmbedder", memory_mb=3000, seconds_per_mask=10),
        "colour": _declare("reid.color_histogram:ColorHistogramEmbedder", **_NO_NETWORK),
    },
    "onavos": {
        "light": _declare("onavos.dinov2:Dinov2OnavosBackend", memory_mb=2500, seconds_per_mask=5),
        "resnet50": _declare(
            "onavos.dilated_resnet:DilatedResNetOnavosBackend",
            environment="openmmlab",
            memory_mb=12_000,
            seconds_per_mask=120,
        ),
        "wide_resnet": _declare(
            "onavos.wide_resnet:WideResNetOnavosBackend",
            memory_mb=16_000,
            seconds_per_mask=120,
        ),
    },
}


def get_backend_spec(stage: str, settings: StageSettings) -> BackendSpec:
    if settings.backend_name in BACKENDS[stage]:
        return BACKENDS[stage][settings.backend_name]
    # An external class may state its resources as attributes, and runs where it was imported.
    backend_class = pkgutil.resolve_name(settings.backend_name)
    names = "uses_network", "memory_mb", "seconds_per_mask"
    resources = {
        name: getattr(backend_class, name) for name in names if hasattr(backend_class, name)
    }
    return BackendSpec(settings.backend_name, HOST_ENVIRONMENT, **resources)
