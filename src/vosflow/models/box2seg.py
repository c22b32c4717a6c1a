"""Box2Seg: mmsegmentation's DeepLabV3+, from a crop and a box to a mask."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine import init_default_scope
from mmseg.models import DepthwiseSeparableASPPHead, TIMMBackbone
from torch import Tensor, nn

from vosflow.config.training import Box2SegTrainingSettings
from vosflow.models import checkpoints, hub
from vosflow.models.frozen_backbone import RESNET_CHANNELS, FrozenBackbone
from vosflow.models.losses import compute_bootstrapped_loss
from vosflow.models.normalization import read_normalization
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Array

# The atrous rates for crops of ASPP_CROP_SIZE pixels. They scale with the crop.
ASPP_RATES, ASPP_CROP_SIZE = (6, 12, 18), 385
SKIP_WIDTH = 48
FROZEN_LAYER_COUNT, FROZEN_DROPOUT_RATE = 3, 0.2


class Box2Seg(checkpoints.CheckpointedNetwork, ABC):
    """`network(network.encode(crops))` gives (batch, size, size) foreground logits."""

    checkpoint_name = "Box2Seg"

    def __init__(self, settings: Box2SegTrainingSettings, runtime: InferenceRuntime) -> None:
        super().__init__()
        init_default_scope("mmseg")
        self.settings, self.runtime = settings, runtime

    @abstractmethod
    def encode(self, crops: Array) -> list[Tensor]:
        """Runs the part that is never trained on (batch, size, size, 4) uint8 crops."""

    @abstractmethod
    def get_lower_layers(self) -> nn.Module:
        """Returns the layers that `gentle_share` applies to."""

    @abstractmethod
    def _compute_levels(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Returns the head's inputs, at strides 4 and 16."""

    def load_pretrained_weights(self) -> None:
        """Initializes the trainable part of the backbone, if there is one."""

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        with self.runtime.autocast():
            class_logits = self.head(self._compute_levels(inputs)).float()
        logits = class_logits[:, 1:] - class_logits[:, :1]
        return F.interpolate(logits, self.settings.side, mode="bilinear")[:, 0]

    def compute_loss(self, inputs: Sequence[Tensor], targets: Array) -> Tensor:
        """`targets` is (batch, size, size), 1 on the object."""
        logits, labels = self(inputs), self.runtime.to_device(targets)
        probabilities = logits.sigmoid()
        overlap, total = (probabilities * labels).sum((1, 2)), (probabilities + labels).sum((1, 2))
        dice_loss = 1 - ((2 * overlap + 1) / (total + 1)).mean()
        cross_entropy = compute_bootstrapped_loss(logits, labels, self.settings.hardest)
        return cross_entropy + self.settings.dice * dice_loss

    def _add_head(self, skip_channels: int, top_channels: int) -> None:
        settings = self.settings
        rates = [max(round(rate * settings.side / ASPP_CROP_SIZE), 2) for rate in ASPP_RATES]
        self.head: nn.Module = DepthwiseSeparableASPPHead(
            in_channels=top_channels,
            in_index=1,
            channels=settings.channels,
            dilations=(1, *rates),
            c1_in_channels=skip_channels,
            c1_channels=SKIP_WIDTH,
            num_classes=2,
            norm_cfg={"type": "BN"},
        )
        self.to(memory_format=torch.channels_last)

    def _normalize_box_channel(self, crops: Array) -> Tensor:
        return self.runtime.to_device(crops[:, None, ..., 3]) / 127.5 - 1


class FourChannelBox2Seg(Box2Seg):
    """The paper's form: the box is a fourth input channel of a convolutional backbone."""

    def __init__(self, settings: Box2SegTrainingSettings, runtime: InferenceRuntime) -> None:
        super().__init__(settings, runtime)
        self.backbone = TIMMBackbone(
            settings.architecture,
            pretrained=False,
            in_channels=4,
            out_indices=(1, settings.stages),
            output_stride=16,
        )
        self._add_head(*self.backbone.timm_model.feature_info.channels())

    def encode(self, crops: Array) -> list[Tensor]:
        rgb = self.normalization.normalize_images(crops[..., :3], self.runtime)
        return [_concatenate_channels(rgb, self._normalize_box_channel(crops))]

    def get_lower_layers(self) -> nn.Module:
        return self.backbone.timm_model

    def load_pretrained_weights(self) -> None:
        """Loads a three-channel model's weights, with zeros for the box channel."""
        backbone, model_name = self.get_lower_layers(), self.settings.backbone
        self.normalization = read_normalization(model_name)
        # timm's feature extractor joins the names of nested modules with underscores.
        tensor_names = {name.replace(".", "_"): name for name in backbone.state_dict()}
        state = {
            tensor_names.get(name.replace(".", "_"), name): tensor
            for name, tensor in hub.load_backbone_state(model_name).items()
        }
        stem_name = next(iter(tensor_names.values()))
        if stem_name in state:
            state[stem_name] = F.pad(state[stem_name], (0, 0, 0, 0, 0, 1))
        checkpoints.load_state_checked(backbone, state, model_name)

    def _compute_levels(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.backbone(*inputs)


class FrozenBox2Seg(Box2Seg):
    """For few training objects: the backbone is frozen, and the box is a channel of its outputs."""

    def __init__(self, settings: Box2SegTrainingSettings, runtime: InferenceRuntime) -> None:
        super().__init__(settings, runtime)
        self.backbone = FrozenBackbone(
            settings.backbone, settings.detail_model, FROZEN_LAYER_COUNT, runtime
        )
        self.projection = nn.Conv2d(self.backbone.token_channels + 1, settings.channels, 1)
        self._add_head(RESNET_CHANNELS[-1] + 1, settings.channels)

    def encode(self, crops: Array) -> list[Tensor]:
        tokens, _, skip = self.backbone.encode(crops[..., :3])
        # The factor lets one channel be learned as quickly as the features beside it.
        return [skip, tokens, 2 * self._normalize_box_channel(crops)]

    def get_lower_layers(self) -> nn.Module:
        return self.projection

    def _compute_levels(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        *levels, box_channel = inputs
        # Fine-tuning runs in evaluation mode, so the gradient mode enables dropout.
        skip, tokens = (
            _concatenate_channels(
                F.dropout2d(level, FROZEN_DROPOUT_RATE, torch.is_grad_enabled()),
                F.adaptive_avg_pool2d(box_channel, (level.shape[2], level.shape[3])),
            )
            for level in levels
        )
        return skip, self.projection(tokens)


def create_box2seg(settings: Box2SegTrainingSettings, runtime: InferenceRuntime) -> Box2Seg:
    network_class = FrozenBox2Seg if settings.is_frozen else FourChannelBox2Seg
    return network_class(settings, runtime)


def _concatenate_channels(*tensors: Tensor) -> Tensor:
    return torch.cat(tensors, 1).contiguous(memory_format=torch.channels_last)
