"""The base classes of the networks that OnAVOS fine-tunes."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from vosflow.models.checkpoints import CheckpointedNetwork
from vosflow.models.upsampling import UpsamplingDecoder

TOP_WIDTH, TOP_DILATION = 512, 12
UPSAMPLING_WIDTHS = 200, 128, 64


class OnavosNetwork(CheckpointedNetwork, ABC):
    """Maps a backend's features of one frame to one object's 2-D logits, at any stride."""

    @abstractmethod
    def get_lower_layers(self) -> nn.Module:
        """Returns the layers that `gentle_share` applies to in objectness pretraining."""


class BackboneSegmenter(OnavosNetwork):
    """The paper's layers on a backbone that returns features at strides 1, 2, 4 and 8."""

    def __init__(
        self, backbone: nn.Module, level_channels: tuple[int, ...], use_upsampling: bool
    ) -> None:
        super().__init__()
        *skip_channels, top_channels = level_channels
        self.backbone = backbone
        self.top = nn.Sequential(
            nn.Conv2d(top_channels, TOP_WIDTH, 3, padding=TOP_DILATION, dilation=TOP_DILATION),
            nn.ReLU(),
        )
        widths = UPSAMPLING_WIDTHS if use_upsampling else ()
        self.upsampling = UpsamplingDecoder(TOP_WIDTH, skip_channels[::-1], widths)

    def get_lower_layers(self) -> nn.Module:
        return self.backbone

    def forward(self, pixels: Tensor) -> Tensor:
        """Maps (1, 3, height, width) to 2-D logits at stride 1, or 8 without upsampling."""
        *skips, features = self.backbone(pixels)
        return self.upsampling(self.top(features), skips[::-1])
