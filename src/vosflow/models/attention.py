"""Attention with a weight for each key, which lets a key stand for several, or for none."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The number of scores that stay in a core's cache between the two matrix products.
SCORE_BLOCK_SIZE = 2**20
QUERY_BLOCK_SIZE = 256


def compute_attention(
    queries: Tensor, keys: Tensor, values: Tensor, log_weights: Tensor | None = None
) -> Tensor:
    """Inputs and output are (batch, heads, tokens, channels); `log_weights` is (batch, keys)."""
    bias = None if log_weights is None else log_weights[:, None, None].to(keys.dtype)
    if not keys.is_cpu:
        return F.scaled_dot_product_attention(queries, keys, values, bias)
    # The fused CPU kernel needs equal channel counts. In fp32, padding the values costs more than
    # fusion saves. In bf16 without AMX, the kernel is no faster than in fp32, while products are.
    padding = keys.shape[-1] - values.shape[-1]
    if torch.cpu._is_amx_tile_supported() if keys.dtype == torch.bfloat16 else not padding:
        padded = F.pad(values, (0, padding)) if padding else values
        return F.scaled_dot_product_attention(queries, keys, padded, bias)[..., : values.shape[-1]]
    bias = keys.new_zeros(()) if bias is None else bias
    bias = bias.expand(*keys.shape[:2], 1, keys.shape[2])
    group_size = max(SCORE_BLOCK_SIZE // (queries.shape[2] * keys.shape[2]), 1)
    groups = (tensor.flatten(0, 1).split(group_size) for tensor in (queries, keys, values, bias))
    attended = [_compute_unfused_attention(*group) for group in zip(*groups, strict=True)]
    return torch.cat(attended).unflatten(0, keys.shape[:2])


def _compute_unfused_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor
) -> Tensor:
    scale = keys.shape[2] ** -0.5
    blocks = [
        torch.baddbmm(bias, block, keys.mT, alpha=scale).softmax(-1) @ values
        for block in queries.split(QUERY_BLOCK_SIZE, 1)
    ]
    return torch.cat(blocks, 1)


def split_heads(tokens: Tensor, head_count: int) -> Tensor:
    """Converts (batch, tokens, channels) to (batch, heads, tokens, channels / heads)."""
    return tokens.unflatten(2, (head_count, -1)).transpose(1, 2)
