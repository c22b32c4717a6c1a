"""The trainable layers of the `light` OnAVOS network, above its frozen backbones."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vosflow.models.frozen_backbone import RESNET_CHANNELS
from vosflow.models.onavos_network import OnavosNetwork
from vosflow.models.upsampling import UpsamplingDecoder

DROPOUT_RATE = 0.3


class SegmentationHead(OnavosNetwork):
    """Upsamples from stride 16 to stride 2, where the paper goes from 8 to 1."""

    checkpoint_name = "LightHead"

    def __init__(self, in_channels: int, width: int, use_upsampling: bool) -> None:
        super().__init__()
        self.upper = nn.Sequential(
            nn.Conv2d(in_channels, width, 1),
            nn.LeakyReLU(0.1),
            nn.Conv2d(width, width, 3, padding=1),
            nn.LeakyReLU(0.1),
        )
        # A linear probe on the backbone is robust to changes of the object's scale and pose.
        self.direct = nn.Conv2d(in_channels, 1, 1)
        widths = [width // 2, width // 4, width // 8] if use_upsampling else []
        self.narrow = nn.ModuleList(
            nn.Conv2d(skip_width, reduced_width, 1)
            for skip_width, reduced_width in zip(RESNET_CHANNELS, widths, strict=False)
        )
        self.upsampling = UpsamplingDecoder(width, [*widths[:2], 3], widths)

    def get_lower_layers(self) -> nn.Module:
        return self.upper

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Maps (1, channels, height, width) features at strides 16, 8, 4 and 2 to 2-D logits."""
        tokens, *skips, rgb = features
        reduced_skips = [layer(skip) for layer, skip in zip(self.narrow, skips, strict=False)]
        # Fine-tuning runs in evaluation mode, so the gradient mode enables dropout.
        tokens, *reduced_skips = (
            F.dropout2d(level, DROPOUT_RATE, torch.is_grad_enabled())
            for level in (tokens, *reduced_skips)
        )
        logits = self.upsampling(self.upper(tokens), [*reduced_skips, rgb])
        return logits + F.interpolate(self.direct(tokens), logits.shape, mode="bilinear")[0, 0]
