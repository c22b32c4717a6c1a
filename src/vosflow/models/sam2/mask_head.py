"""The decoder's upscaling layers and hypernetworks, which are all that fine-tuning changes.

A head's parameters are one flat vector, so each track in a batch can have its own.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.sam2.mask_decoder import HYPOTHESIS_COUNT
from vosflow.models.sam2.memory_encoder import LAYER_NORM_EPS
from vosflow.models.sam2.token_merging import LOGITS_PER_TOKEN


class MaskHead:
    def __init__(self, weights: PretrainedWeights) -> None:
        decoder = weights["mask_decoder"]
        tensors = list(decoder.read_affine("upscale_layer_norm"))
        for name in "upscale_conv1", "upscale_conv2":
            # A 2×2 transposed convolution of stride 2 is one matrix product.
            weight, bias = decoder.read_affine(name)
            tensors += [weight.permute(0, 2, 3, 1).flatten(1), bias.repeat(4)]
        hypernetworks = list(decoder.iter_numbered("output_hypernetworks_mlps"))
        for name in "proj_in", "layers.0", "proj_out":
            layers = [hypernetwork.read_affine(name) for hypernetwork in hypernetworks]
            tensors.append(torch.stack([weight.T for weight, _ in layers]))
            tensors.append(torch.stack([bias for _, bias in layers]))
        self._shapes = [tensor.shape for tensor in tensors]
        self.parameters = weights.to_device(torch.cat([tensor.flatten() for tensor in tensors]))

    def __call__(
        self, parameters: Tensor, image_tokens: Tensor, high_resolution: Tensor, mask_tokens: Tensor
    ) -> Tensor:
        """Returns float32 logits (batch, 4, tokens, 4, 4), with `parameters` (batch, size)."""
        batch_size, token_count, _ = image_tokens.shape
        parts = parameters.split([math.prod(shape) for shape in self._shapes], 1)
        tensors = [
            part.unflatten(1, shape) for part, shape in zip(parts, self._shapes, strict=True)
        ]
        norm, upscale1, upscale2, *hypernetwork = zip(tensors[::2], tensors[1::2], strict=True)
        stride8, stride4 = high_resolution.tensor_split([upscale1[1].shape[1]], -1)

        pixels = _apply_linear(image_tokens, *upscale1) + stride8
        pixels = pixels.view(batch_size, 4 * token_count, -1)
        pixels = F.layer_norm(pixels, pixels.shape[-1:], eps=LAYER_NORM_EPS)
        pixels = F.gelu(norm[1][:, None].addcmul(pixels, norm[0][:, None]))
        pixels = F.gelu(_apply_linear(pixels, *upscale2).view(stride4.shape) + stride4)

        filters = mask_tokens[:, :, None]
        for index, (weight, bias) in enumerate(hypernetwork):
            filters = (filters.relu() if index else filters) @ weight + bias[:, :, None]
        logits = filters[:, :, 0] @ pixels.view(batch_size, -1, filters.shape[-1]).mT
        quadrants = logits.view(batch_size, HYPOTHESIS_COUNT, token_count, 2, 2, 2, 2)
        blocks = quadrants.transpose(4, 5).reshape(*quadrants.shape[:3], LOGITS_PER_TOKEN, -1)
        return blocks.float()


def _apply_linear(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias[:, None], tokens, weight)
