"""The conditional R-CNN, built from mmdetection's modules. Only the conditioning is new."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import CascadeRoIHead
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict, init_default_scope
from mmengine.structures import InstanceData
from torch import Tensor, nn

from vosflow.config.training import DetectorTrainingSettings, RpnTrainingSettings
from vosflow.models.checkpoints import Checkpoint, CheckpointedNetwork
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Array, Shape

type FeatureLevels = tuple[Tensor, ...]  # each (batch, channels, height, width), finest first


class ImageProposals(NamedTuple):
    levels: FeatureLevels  # with a batch size of 1
    boxes: Tensor  # (count, 4), in the input image's pixels


class CascadeStage(NamedTuple):
    iou_threshold: float
    loss_weight: float
    center_std: float  # of the box regression targets; sizes have twice this


FPN_STRIDES = [4, 8, 16, 32, 64]
SIZE_DIVISOR = 32
CASCADE_STAGES = (
    CascadeStage(0.5, 1.0, 0.1),
    CascadeStage(0.6, 0.5, 0.05),
    CascadeStage(0.7, 0.25, 0.033),
)


def _build_module(**config: object) -> Any:
    init_default_scope("mmdet")
    return MODELS.build(ConfigDict(config))


def _build_train_config(
    positive_iou: float,
    negative_iou: float,
    sample_count: int,
    positive_fraction: float,
    is_rpn: bool,
) -> dict[str, object]:
    return {
        "assigner": {
            "type": "MaxIoUAssigner",
            "match_low_quality": is_rpn,
            "pos_iou_thr": positive_iou,
            "neg_iou_thr": negative_iou,
            "min_pos_iou": negative_iou,
        },
        "sampler": {
            "type": "RandomSampler",
            "num": sample_count,
            "pos_fraction": positive_fraction,
            "add_gt_as_proposals": not is_rpn,
        },
        "allowed_border": -1,
        "pos_weight": -1,
    }


def create_data_sample(image_shape: Shape, boxes: Tensor | None = None) -> DetDataSample:
    """Returns mmdetection's metadata for one image, with (count, 4) ground-truth `boxes` if any."""
    padded_shape = tuple(size + -size % SIZE_DIVISOR for size in image_shape)
    data_sample = DetDataSample(metainfo={"img_shape": image_shape, "pad_shape": padded_shape})
    if boxes is not None:
        labels = boxes.new_zeros(len(boxes)).long()
        data_sample.gt_instances = InstanceData(bboxes=boxes, labels=labels)
    return data_sample


class ProposalNetwork(CheckpointedNetwork):
    """Mask R-CNN's backbone, neck and RPN, under mmdetection's names, so its checkpoints fit."""

    checkpoint_name = "Proposer"

    def __init__(self, settings: RpnTrainingSettings) -> None:
        super().__init__()
        levels, self.channels = range(settings.first_level, 4), settings.channels
        self.strides = FPN_STRIDES[settings.first_level :]
        self.backbone = _build_module(
            type="ResNet", depth=settings.depth, out_indices=tuple(levels), frozen_stages=4
        )
        widths = [(64 if settings.depth < 50 else 256) << level for level in levels]
        # A randomly initialized neck needs normalization to train on a short schedule.
        norm = None if settings.mask_rcnn else {"type": "GN", "num_groups": 8}
        self.neck = _build_module(
            type="FPN",
            in_channels=widths,
            out_channels=self.channels,
            num_outs=len(self.strides),
            norm_cfg=norm,
        )
        scales = [8] if settings.mask_rcnn else [3, 5]
        self.rpn_head = _build_module(
            type="RPNHead",
            in_channels=self.channels,
            feat_channels=self.channels,
            anchor_generator={
                "type": "AnchorGenerator",
                "scales": scales,
                "ratios": [0.5, 1, 2],
                "strides": self.strides,
            },
            loss_bbox={"type": "L1Loss"},
            train_cfg=_build_train_config(0.7, 0.3, 256, 0.5, is_rpn=True),
        )
        self.neck.init_weights()
        self.rpn_head.init_weights()

    def compute_backbone_features(self, images: Array, runtime: InferenceRuntime) -> FeatureLevels:
        """`images` is (batch, height, width, 3) uint8."""
        pixels = self.normalization.normalize_images(images, runtime)
        bottom, right = (-size % SIZE_DIVISOR for size in images.shape[1:3])
        with runtime.autocast():
            return tuple(self.backbone(F.pad(pixels, (0, right, 0, bottom))))

    def propose_boxes(
        self, images: Array, max_count: int, runtime: InferenceRuntime
    ) -> list[ImageProposals]:
        """Returns the feature pyramid and proposals of each (height, width, 3) uint8 image."""
        backbone_features = self.compute_backbone_features(images, runtime)
        with runtime.autocast():
            levels = self.neck(backbone_features)
        levels = tuple(level.float().contiguous() for level in levels)
        test_config = ConfigDict(
            nms_pre=max(max_count, 300),
            max_per_img=max_count,
            min_bbox_size=2,
            nms={"type": "nms", "iou_threshold": 0.7},
        )
        metadata = [create_data_sample(image.shape[:2]).metainfo for image in images]
        proposals = self.rpn_head.predict_by_feat(
            *self.rpn_head(levels), batch_img_metas=metadata, cfg=test_config
        )
        return [
            ImageProposals(tuple(level[index, None] for level in levels), instances.bboxes)
            for index, instances in enumerate(proposals)
        ]


@MODELS.register_module(force=True)
class ConditionalCascadeHead(CascadeRoIHead):
    """Concatenates each region's features with `reference_features`, then halves the channels."""

    def __init__(self, channels: int, **cascade_config: object) -> None:
        super().__init__(**cascade_config)
        self.reference_features = torch.empty(0)
        self.halve = nn.Conv2d(2 * channels, channels, 1)
        # Half of the outputs are initialized as region minus reference, so that a comparison need
        # not be learned from a few dozen objects. The others copy the region's features.
        upper_rows, lower_rows = torch.eye(channels).chunk(2)
        difference = torch.cat([upper_rows, -upper_rows], 1)
        weight = torch.cat([difference, F.pad(lower_rows, (0, channels))])[..., None, None]
        self.halve.load_state_dict({"weight": weight, "bias": torch.zeros(channels)})

    def extract_reference(self, levels: FeatureLevels, box: Tensor) -> Tensor:
        """Returns the (1, channels, 7, 7) features of a (4,) box."""
        return self._extract_regions(levels, F.pad(box[None], (1, 0)))

    def _extract_regions(self, levels: FeatureLevels, rois: Tensor) -> Tensor:
        extractor = self.bbox_roi_extractor[0]
        return extractor(levels[: extractor.num_inputs], rois)

    def _bbox_forward(self, stage: int, x: FeatureLevels, rois: Tensor) -> dict[str, Tensor]:
        regions = self._extract_regions(x, rois)
        pairs = torch.cat([regions, self.reference_features.expand_as(regions)], 1)
        fused = self.halve(pairs).relu()
        scores, offsets = self.bbox_head[stage](fused)
        return {"cls_score": scores, "bbox_pred": offsets, "bbox_feats": fused}


class ConditionalRcnn(CheckpointedNetwork):
    checkpoint_name = "ConditionalRcnn"

    def __init__(
        self, rpn_settings: RpnTrainingSettings, settings: DetectorTrainingSettings
    ) -> None:
        super().__init__()
        self.proposer = ProposalNetwork(rpn_settings).requires_grad_(False)
        heads = [
            {
                "type": "Shared2FCBBoxHead",
                "in_channels": rpn_settings.channels,
                "fc_out_channels": settings.hidden,
                "num_classes": 1,
                "reg_class_agnostic": True,
                "bbox_coder": {
                    "type": "DeltaXYWHBBoxCoder",
                    "target_stds": [stage.center_std] * 2 + [2 * stage.center_std] * 2,
                },
            }
            for stage in CASCADE_STAGES
        ]
        self.head = _build_module(
            type="ConditionalCascadeHead",
            channels=rpn_settings.channels,
            num_stages=len(CASCADE_STAGES),
            stage_loss_weights=[stage.loss_weight for stage in CASCADE_STAGES],
            bbox_roi_extractor={
                "type": "SingleRoIExtractor",
                "roi_layer": {"type": "RoIAlign", "output_size": 7, "sampling_ratio": 2},
                "out_channels": rpn_settings.channels,
                "featmap_strides": self.proposer.strides[:-1][: settings.levels],
            },
            bbox_head=heads,
            train_cfg=[
                _build_train_config(iou, iou, settings.regions, 0.25, is_rpn=False)
                for iou, _, _ in CASCADE_STAGES
            ],
        )
        self.head.init_weights()

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().restore_checkpoint(checkpoint)
        self.proposer.normalization = checkpoint.normalization
