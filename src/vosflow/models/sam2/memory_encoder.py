"""Fuses a window's image features with its mask. Tensors have channels last."""

import torch.nn.functional as F
from torch import Tensor, nn

from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.sam2.token_merging import TOKEN_SIZE

LAYER_NORM_EPS = 1e-6


def apply_convolution(convolution: nn.Module, pixels: Tensor) -> Tensor:
    """Input and output are (batch, height, width, channels)."""
    return convolution(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class DownsamplingLayer(nn.Module):
    """Halves the resolution of a mask embedding."""

    def __init__(
        self, weights: PretrainedWeights, convolution_name: str, norm_name: str, padding: int
    ) -> None:
        super().__init__()
        self.convolution = weights.load_convolution(convolution_name, 2, padding)
        self.norm = weights.load_layer_norm(norm_name, LAYER_NORM_EPS)

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = apply_convolution(self.convolution, pixels)
        if pixels.is_cpu:
            return F.gelu(self.norm(pixels))
        # The CUDA kernel of layer norm launches a thread block for each pixel, of only 4 channels.
        pixels = pixels.float()
        centered = pixels - pixels.mean(-1, keepdim=True)
        scale = (centered.square().mean(-1, keepdim=True) + LAYER_NORM_EPS).rsqrt()
        normalized = (centered * scale).to(self.norm.weight.dtype)
        return F.gelu(self.norm.bias.addcmul(normalized, self.norm.weight))


class ConvNextBlock(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        weight, bias = weights.read_affine("depthwise_conv")
        self.depthwise = weights.build_convolution(weight, bias, 1, weight.shape[2] // 2, len(bias))
        self.norm = weights.load_layer_norm("layer_norm", LAYER_NORM_EPS)
        self.mlp_in = weights.load_linear("pointwise_conv1")
        self.mlp_out = weights.load_linear("pointwise_conv2")
        self.scale = weights.load_tensor("scale")

    def forward(self, pixels: Tensor, is_valid: Tensor) -> Tensor:
        hidden = self.norm(apply_convolution(self.depthwise, pixels * is_valid))
        return pixels.addcmul(self.mlp_out(F.gelu(self.mlp_in(hidden))), self.scale)


class MemoryEncoder(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        self.mask_scale = weights.config["sigmoid_scale_for_mem_enc"]
        self.mask_bias = weights.config["sigmoid_bias_for_mem_enc"]
        weights = weights["memory_encoder"]
        self.mask_downsampler = nn.Sequential(
            *(
                DownsamplingLayer(layer, "conv", "layer_norm", padding=1)
                for layer in weights.iter_numbered("mask_downsampler.layers")
            ),
            weights.load_linear("mask_downsampler.final_conv"),
        )
        self.feature_projection = weights.load_linear("feature_projection")
        self.fuser = nn.ModuleList(map(ConvNextBlock, weights.iter_numbered("memory_fuser.layers")))
        self.projection = weights.load_linear("projection")

    def forward(self, features: Tensor, logits: Tensor, is_valid: Tensor) -> tuple[Tensor]:
        """Returns (batch, height × width, 64) for `features` (batch, height, width, 256).

        `logits` is (batch, rows, columns) at any resolution. Windows are padded at the right and
        bottom, where `is_valid` (batch, height, width) is false.
        """
        size = [TOKEN_SIZE * length for length in features.shape[1:3]]
        probabilities = F.interpolate(logits[:, None], size, mode="bilinear")[:, 0].sigmoid()
        masks = (probabilities * self.mask_scale + self.mask_bias).to(features.dtype)
        fused = self.feature_projection(features) + self.mask_downsampler(masks[..., None])
        for block in self.fuser:
            fused = block(fused, is_valid[..., None])
        return (self.projection(fused).flatten(1, 2),)
