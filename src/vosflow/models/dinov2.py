"""DINOv2's vision transformer."""

import math
from collections.abc import Collection
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vosflow.models.attention import compute_attention, split_heads
from vosflow.models.pretrained import PretrainedWeights

MAX_CACHED_GRIDS = 32


class TransformerBlock(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        self.head_count, eps = (
            weights.config["num_attention_heads"],
            weights.config["layer_norm_eps"],
        )
        self.norm1, self.norm2 = (weights.load_layer_norm(name, eps) for name in ("norm1", "norm2"))
        self.qkv = weights["attention.attention"].load_linear("query", "key", "value")
        self.output = weights.load_linear("attention.output.dense")
        self.is_gated = weights.config["use_swiglu_ffn"]
        mlp_names = ("weights_in", "weights_out") if self.is_gated else ("fc1", "fc2")
        self.mlp_in, self.mlp_out = map(weights["mlp"].load_linear, mlp_names)
        self.attention_scale = weights.load_tensor("layer_scale1.lambda1")
        self.mlp_scale = weights.load_tensor("layer_scale2.lambda1")

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(tokens)).chunk(3, -1)
        attended = compute_attention(*(split_heads(part, self.head_count) for part in qkv))
        tokens = tokens.addcmul(
            self.output(attended.transpose(1, 2).flatten(2)), self.attention_scale
        )
        hidden = self.mlp_in(self.norm2(tokens))
        if self.is_gated:
            gate, value = hidden.chunk(2, -1)
            hidden = F.silu(gate) * value
        else:
            hidden = F.gelu(hidden)
        return tokens.addcmul(self.mlp_out(hidden), self.mlp_scale)


class Dinov2Encoder(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        self.patch_size: int = weights.config["patch_size"]
        embeddings = weights["embeddings"]
        self.patch_embedding = embeddings.load_linear("patch_embeddings.projection")
        positions = embeddings.read_tensor("position_embeddings")
        self.class_token = weights.to_device(embeddings.read_tensor("cls_token") + positions[:, :1])
        table = positions[:, 1:].mT.unflatten(2, (math.isqrt(positions.shape[1] - 1), -1))
        # The closure must not keep `weights`, which holds a second copy of every tensor.
        device, dtype = self.class_token.device, self.class_token.dtype

        @lru_cache(MAX_CACHED_GRIDS)
        def resize_positions(grid_shape: tuple[int, ...]) -> Tensor:
            return F.interpolate(table, grid_shape, mode="bicubic").flatten(2).mT.to(device, dtype)

        self._resize_positions = resize_positions
        self.blocks = nn.Sequential(*map(TransformerBlock, weights.iter_numbered("encoder.layer")))
        self.norm = weights.load_layer_norm("layernorm", weights.config["layer_norm_eps"])

    def forward(self, pixels: Tensor, layer_numbers: Collection[int] = ()) -> list[Tensor]:
        """Returns (batch, patches, channels) after each of `layer_numbers`, or after the last layer.

        `pixels` is (batch, 3, height, width), normalized. Layers are numbered from 1.
        """
        size = self.patch_size
        patches = pixels.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 1, 4, 5)
        positions = self._resize_positions(patches.shape[1:3])
        tokens = self.patch_embedding(patches.flatten(3).flatten(1, 2).to(positions.dtype))
        tokens = torch.cat([self.class_token.expand(len(pixels), -1, -1), tokens + positions], 1)
        outputs = []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number in (layer_numbers or [len(self.blocks)]):
                outputs.append(self.norm(tokens)[:, 1:])
        return outputs
