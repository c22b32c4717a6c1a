"""The upsampling layers of OnAVOS (section 4)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Most pixels are background, which would otherwise take dozens of steps to learn.
INITIAL_LOGIT = -2.0


class UpsamplingDecoder(nn.Module):
    """Each layer upsamples by nearest neighbor, concatenates a skip connection, and convolves.

    With empty `widths`, only the 1×1 output convolution remains.
    """

    def __init__(
        self, in_channels: int, skip_channels: Sequence[int], widths: Sequence[int]
    ) -> None:
        super().__init__()
        input_widths = [in_channels, *widths]
        self.layers = nn.ModuleList(
            nn.Conv2d(input_width + skip_width, width, 3, padding=1)
            for input_width, skip_width, width in zip(
                input_widths, skip_channels, widths, strict=False
            )
        )
        self.output = nn.Conv2d(input_widths[-1], 1, 1)
        self.output.bias = nn.Parameter(torch.tensor([INITIAL_LOGIT]))

    def forward(self, features: Tensor, skips: Sequence[Tensor]) -> Tensor:
        """Maps (1, channels, height, width) inputs, coarsest first, to (height, width) logits."""
        for layer, skip in zip(self.layers, skips, strict=False):
            upsampled = F.interpolate(features, skip.shape[2:])
            features = F.leaky_relu(layer(torch.cat([upsampled, skip], 1)), 0.1, inplace=True)
        return self.output(features)[0, 0].float()
