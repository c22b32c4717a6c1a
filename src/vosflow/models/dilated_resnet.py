"""OnAVOS's layers on mmsegmentation's ResNet-50, dilated to output stride 8."""

from mmseg.models import ResNet
from torch import Tensor

from vosflow.models.onavos_network import BackboneSegmenter


class DilatedResNet50(ResNet):
    def __init__(self) -> None:
        # With contract_dilation, the outputs at the original stride equal the undilated network's.
        super().__init__(50, strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4), contract_dilation=True)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Maps (batch, 3, height, width) to features at strides 1, 2, 4 and 8."""
        stride_2 = self.relu(self.norm1(self.conv1(pixels)))
        stride_4 = self.layer1(self.maxpool(stride_2))
        return pixels, stride_2, stride_4, self.layer4(self.layer3(self.layer2(stride_4)))


class DilatedResNetSegmenter(BackboneSegmenter):
    checkpoint_name = "DilatedResNetSegmenter"

    def __init__(self, use_upsampling: bool) -> None:
        super().__init__(DilatedResNet50(), (3, 64, 256, 2048), use_upsampling)
