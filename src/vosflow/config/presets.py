"""Named starting points, and built-in sets of variants, as dotted keys."""

from typing import Any

from vosflow.config.base import BaseSettings, iter_fields
from vosflow.config.detections import DetectionSettings
from vosflow.config.flow import FlowSettings
from vosflow.config.masks import MaskSettings
from vosflow.config.onavos import OnavosSettings
from vosflow.config.reid import ReidSettings
from vosflow.config.tracks import TrackletSettings, TrackSettings


def _collect_paper_values(**sections: type[BaseSettings]) -> dict[str, Any]:
    """Return every setting whose paper value is not its default."""
    return {
        key: extra["paper"]
        for name, section in sections.items()
        for key, field in iter_fields(section, f"{name}.")
        if isinstance(extra := field.json_schema_extra, dict)
        and extra.get("paper", field.default) != field.default
    }


def _add_prefix(prefix: str, **values: Any) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


_PAPER = _collect_paper_values(
    flow=FlowSettings,
    detections=DetectionSettings,
    masks=MaskSettings,
    tracklets=TrackletSettings,
    reid=ReidSettings,
    tracks=TrackSettings,
)
_RESNET18 = {"architecture": "resnet18", "backbone": "timm/resnet18.a1_in1k"}
_DINOV2 = {"architecture": "dinov2", "backbone": "facebook/dinov2-small"}
_SMALL_NETWORKS = {
    **_add_prefix("detections.rcnn", side=416, proposals=150, max_detections=3),
    **_add_prefix("masks.deeplab", steps=200, learning_rate=2e-3, decay=True, bank=24),
    "masks.deeplab.mirror": True,
    **_add_prefix("training.rpn", mask_rcnn=None, depth=50, channels=128, first_level=1),
    **_add_prefix(
        "training.rpn", steps=1500, batch=2, learning_rate=1e-3, side=352, pool=240, pasted=4
    ),
    **_add_prefix("training.detector", hidden=192, levels=1, regions=48, optimiser="adam"),
    **_add_prefix("training.detector", steps=2500, batch=4, learning_rate=2e-4, side=352),
    **_add_prefix("training.detector", pool=450, pasted=4),
    **_add_prefix("training.box2seg", **_DINOV2, channels=64, side=320, context=0.2),
    **_add_prefix("training.box2seg", steps=300, batch=4, learning_rate=3e-3),
    **_add_prefix("training.box2seg", hardest=1.0, dice=1.0, jitter=0.08, warp=0.2, pasted=1),
    **_add_prefix("training.reid", **_RESNET18, recolour=True, patches=0.5),
    **_add_prefix("training.reid", steps=150, learning_rate=3e-5, gentle_share=0),
}
# With few candidates, nothing replaces a tracklet that is dropped. They often cover the same
# object, so that only the detector's score tells them apart.
_SMALL_ASSOCIATION = {
    "flow.backend": "matching",
    "tracklets.score_weight": 1.0,
    **_add_prefix("tracks", confidence_weight=0.7, min_length=1, conflicts="trim"),
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        **_add_prefix("detections", max_step=12, focus_margin=32),
        **_add_prefix("detections.sam2", memories=4, margin=10),
        "masks.backend": "coarse",
        "reid.backend": "colour",
        # Colours alone cannot tell look-alikes apart.
        "tracks.judge_disputes": False,
    },
    "accurate": _add_prefix("masks.sam2", model="facebook/sam2.1-hiera-large", min_zoom=2.1),
    "paper": _PAPER,
    "paper-small": _PAPER | _SMALL_NETWORKS | _SMALL_ASSOCIATION,
    "onavos": {"method": "onavos"},
    "onavos-paper": {
        "method": "onavos",
        **_collect_paper_values(onavos=OnavosSettings),
        # The wide ResNet-38's published weights are not on the hub.
        "onavos.backend": "resnet50",
        "training.objectness.gentle_share": 0.1,
        "training.domain_objectness.gentle_share": 0.1,
    },
}

_NO_ASSOCIATION = {"tracks.best_only": True, "tracks.shed_strays": False}
_ONAVOS_TABLE_1_ROWS: dict[str, dict[str, Any]] = {
    "1-no-adaptation": {"upsampling": False, "lucid": False, "online_steps": 0},
    "2-onavos": {"upsampling": False, "lucid": False},
    "3-upsampling": {"upsampling": True, "lucid": False},
    "4-lucid": {"upsampling": True, "lucid": True},
}
# As in the paper, each row without an ensemble is the mean of two runs.
_ONAVOS_TABLE_1 = {
    f"{row}-seed{seed}": values | {"members": 1, "seed": seed}
    for row, values in _ONAVOS_TABLE_1_ROWS.items()
    for seed in (0, 1)
} | {"5-ensemble": {"upsampling": True, "lucid": True, "members": 4, "seed": 0}}
STUDIES: dict[str, dict[str, dict[str, Any]]] = {
    "ablation": {
        "1-detector": _NO_ASSOCIATION | {"masks.backend": "coarse"},
        "2-box2seg": _NO_ASSOCIATION | {"masks.sam2.steps": 0, "masks.deeplab.steps": 0},
        "3-fine-tuning": _NO_ASSOCIATION,
        "4-association": {},
    },
    "paper_swaps": {
        stage: _SMALL_NETWORKS
        | {key: value for key, value in _PAPER.items() if key.startswith(stage)}
        | ({"tracks.min_score": 0} if stage == "detections" else {})
        for stage in ("detections", "masks", "reid")
    },
    "onavos_ablation": {
        label: {"preset": "onavos-paper", "method": "onavos"} | _add_prefix("onavos", **values)
        for label, values in _ONAVOS_TABLE_1.items()
    },
}
