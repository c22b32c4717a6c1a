from typing import Any, Literal

from vosflow.config.base import BaseSettings, ModelName, UserPath, declare_setting

MASK_RCNN_URL = (
    "https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r101_fpn_2x_coco/"
    "mask_rcnn_r101_fpn_2x_coco_bbox_mAP-0.408__segm_mAP-0.366_20200505_071027-14b391c7.pth"
)
# Where the values come from that the papers do not give.
SIAM_RCNN = "Siam R-CNN configuration"
PREMVOS = "PReMVOS configuration"
MMDETECTION = "mmdetection's Mask R-CNN"
FROZEN_ARCHITECTURE = "dinov2"

type DatasetName = Literal["mapillary", "coco", "pascal", "videos"]


def _declare_multiplier(layers: str) -> Any:
    description = f"Learning rate multiplier for {layers}; 0 freezes those weights."
    return declare_setting(1.0, description, ge=0, le=1)


class OptimizerSettings(BaseSettings):
    steps: int = declare_setting(100_000, "Optimizer steps.", ge=1)
    batch: int = declare_setting(8, "Samples in a step.", ge=1, le=1024)
    learning_rate: float = declare_setting(1e-4, "The peak learning rate.", gt=0, le=1)
    optimiser: Literal["adam", "sgd"] = declare_setting("adam", "SGD has momentum 0.9.")
    gentle_share: float = _declare_multiplier("the backbone")


class PairTrainingSettings(OptimizerSettings):
    side: int = declare_setting(800, "The frames' short side.", 800, SIAM_RCNN, ge=64, le=1600)
    pool: int | None = declare_setting(
        None, "Reuse this many pairs and cache their frozen features; null for new ones.", ge=1
    )
    pasted: int = declare_setting(0, "Other objects pasted into each pair.", paper=0, ge=0, le=8)


class RpnTrainingSettings(PairTrainingSettings):
    """The detector's frozen part. Its neck and RPN are trained only on a hub backbone."""

    gentle_share: float = _declare_multiplier("the neck, since the backbone is always frozen")
    mask_rcnn: ModelName | None = declare_setting(
        MASK_RCNN_URL, "mmdetection's COCO checkpoint, by URL or path; null to use `backbone`."
    )
    backbone: ModelName = declare_setting(
        "facebook/detr-resnet-50", "timm's or DETR's ResNet, on huggingface.co or in a directory."
    )
    depth: int = declare_setting(
        101, "The ResNet's depth: 18, 34, 50, 101 or 152.", 101, SIAM_RCNN, ge=18, le=152
    )
    channels: int = declare_setting(
        256, "The neck's width.", 256, MMDETECTION, ge=16, le=512, multiple_of=16
    )
    first_level: int = declare_setting(
        0, "The finest pyramid level: 0 is stride 4, and 1 is stride 8.", 0, MMDETECTION, ge=0, le=1
    )


class DetectorTrainingSettings(PairTrainingSettings):
    """The conditional cascade head, on pairs of frames."""

    learning_rate: float = declare_setting(
        0.01, "The peak learning rate.", 0.01, SIAM_RCNN, gt=0, le=1
    )
    optimiser: Literal["adam", "sgd"] = declare_setting(
        "sgd", "SGD has momentum 0.9.", "sgd", SIAM_RCNN
    )
    gentle_share: float = _declare_multiplier("the 1×1 convolution that fuses region and reference")
    hidden: int = declare_setting(
        1024, "Width of the fully connected layers.", 1024, MMDETECTION, ge=8, le=4096
    )
    levels: int = declare_setting(
        4, "Pyramid levels that regions are pooled from.", 4, MMDETECTION, ge=1, le=4
    )
    regions: int = declare_setting(
        512, "Regions sampled for each pair and cascade stage.", 512, MMDETECTION, ge=4, le=2048
    )


class Box2SegTrainingSettings(OptimizerSettings):
    """DeepLabV3+, from a box to a mask. Fine-tuning uses these crops, loss and `gentle_share` too."""

    datasets: tuple[DatasetName, ...] = declare_setting(
        ("mapillary", "coco", "pascal", "videos"),
        "Train on each of these that is configured, in order, for `steps` steps each.",
        paper=("mapillary", "coco"),
        min_length=1,
    )
    architecture: str = declare_setting(
        "xception65",
        f"timm's name for the backbone, such as resnet50, or `{FROZEN_ARCHITECTURE}` for a frozen one.",
        paper="xception65",
    )
    backbone: ModelName = declare_setting(
        "timm/xception65.tf_in1k", "Its pretrained weights, on huggingface.co or in a directory."
    )
    detail_model: ModelName = declare_setting(
        "timm/resnet18.a1_in1k",
        f"With `{FROZEN_ARCHITECTURE}`, a frozen ResNet-18 for the skip connection.",
    )
    stages: int = declare_setting(
        4, "Number of a timm backbone's stages to keep.", paper=4, ge=3, le=4
    )
    channels: int = declare_setting(256, "The decoder's width.", 256, "DeepLabV3+", ge=8, le=1024)
    side: int = declare_setting(
        385, "Crops are resized to this square.", 385, PREMVOS, ge=33, le=1025
    )
    context: float | None = declare_setting(
        None,
        "Narrow the crop's 50-pixel margin (at 480p) to 8 plus this fraction of the box's size.",
        None,
        PREMVOS,
        ge=0,
    )
    dice: float = declare_setting(
        0.0, "Weight of a Dice loss, which favors thin objects.", paper=0.0, ge=0, le=10
    )
    hardest: float = declare_setting(
        0.25,
        "Fraction of the hardest pixels that the loss covers. A short schedule needs 1.",
        0.25,
        PREMVOS,
        gt=0,
        le=1,
    )
    jitter: float = declare_setting(
        0.05,
        "Standard deviation of each box edge, as a fraction of the box.",
        0.05,
        PREMVOS,
        ge=0,
        le=0.19,
    )
    warp: float = declare_setting(
        0.0,
        "Standard deviation of a random rotation, scale and shear.",
        paper=0.0,
        ge=0,
        le=0.3,
    )
    pasted: int = declare_setting(0, "Other objects pasted into each frame.", paper=0, ge=0, le=8)
    batch: int = declare_setting(8, "Samples in a step.", ge=2, le=1024)
    gentle_share: float = _declare_multiplier("the backbone, or a frozen one's projection")

    @property
    def is_frozen(self) -> bool:
        return self.architecture == FROZEN_ARCHITECTURE


class ReidTrainingSettings(OptimizerSettings):
    """The 128-dimensional embedding, by batch-hard triplet loss."""

    architecture: str = declare_setting("wide_resnet50_2", "timm's name for the backbone.")
    backbone: ModelName = declare_setting(
        "timm/wide_resnet50_2.racm_in1k",
        "Its pretrained weights, on huggingface.co or in a directory.",
    )
    side: int = declare_setting(
        128, "Crops are resized to this square.", 128, PREMVOS, ge=32, le=512
    )
    batch: int = declare_setting(
        16, "Identities in a step, with four crops of each.", 16, PREMVOS, ge=2, le=256
    )
    patches: float = declare_setting(
        0.0,
        "Fraction of identities that are random image patches, for small datasets.",
        paper=0.0,
        ge=0,
        le=1,
    )
    recolour: bool = declare_setting(
        False, "Create more identities by recoloring, for small datasets.", paper=False
    )


class ObjectnessTrainingSettings(OptimizerSettings):
    """OnAVOS's pretraining: every object against the background."""

    steps: int = declare_setting(20_000, "Optimizer steps.", ge=1)
    batch: int = declare_setting(1, "Samples in a step.", paper=1, ge=1, le=64)
    gentle_share: float = _declare_multiplier("the backbone, or the `light` head's first layers")


class TrainingDataSettings(BaseSettings):
    videos: UserPath | None = declare_setting(
        None, "The root of a video dataset, such as DAVIS or YouTube-VOS."
    )
    split: str = declare_setting("train", "Its split.")
    coco: UserPath | None = declare_setting(None, "A COCO-format JSON file of instances.")
    coco_images: UserPath | None = declare_setting(
        None, "The directory of its images; null for the JSON file's directory."
    )
    pascal: UserPath | None = declare_setting(
        None, "A PASCAL VOC root, which contains SegmentationObject."
    )
    mapillary: UserPath | None = declare_setting(None, "A Mapillary Vistas root, for Box2Seg.")
    seed: int = declare_setting(0, "Seed of the initial weights and the samples.", ge=0, lt=2**31)


class TrainingSettings(TrainingDataSettings):
    """The papers' backends are trained on this data if they have no checkpoint."""

    rpn: RpnTrainingSettings = RpnTrainingSettings()
    detector: DetectorTrainingSettings = DetectorTrainingSettings()
    box2seg: Box2SegTrainingSettings = Box2SegTrainingSettings()
    reid: ReidTrainingSettings = ReidTrainingSettings()
    objectness: ObjectnessTrainingSettings = ObjectnessTrainingSettings()
    domain_objectness: ObjectnessTrainingSettings = ObjectnessTrainingSettings()
