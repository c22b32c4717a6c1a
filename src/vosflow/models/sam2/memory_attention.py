"""Conditions each track's image tokens on its memory."""

import torch
from torch import Tensor, nn

from vosflow.models.attention import compute_attention
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.sam2.memory_bank import MAX_POINTER_COUNT, POINTER_TIME_INDEX
from vosflow.models.sam2.positional_encoding import (
    apply_rotation,
    compute_rotation,
    compute_sine_encoding,
    compute_time_encoding,
)

QUERY_POSITION_SCALE = 0.1  # as in training


class MemoryAttentionLayer(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (
            weights.load_layer_norm(f"layer_norm{number}") for number in (1, 2, 3)
        )
        self.self_qkv = weights["self_attn"].load_linear("q_proj", "k_proj", "v_proj")
        self.self_output = weights.load_linear("self_attn.o_proj")
        cross = weights["cross_attn_image"]
        self.cross_query, self.cross_key = cross.load_linear("q_proj"), cross.load_linear("k_proj")
        # Attention weights sum to one, so the narrow values are projected after they are averaged.
        value_weight, value_bias = cross.read_affine("v_proj")
        output_weight, output_bias = cross.read_affine("o_proj")
        self.cross_output = cross.build_linear(
            output_weight @ value_weight, output_weight @ value_bias + output_bias
        )
        self.mlp_in, self.mlp_out = weights.load_linear("linear1"), weights.load_linear("linear2")

    def forward(
        self,
        tokens: Tensor,
        rotation: Tensor,
        log_weights: Tensor,
        memory_keys: Tensor,
        memory_values: Tensor,
        memory_rotation: Tensor,
        memory_log_weights: Tensor,
    ) -> Tensor:
        """Token tensors are (batch, 1, tokens, channels): there is one attention head."""
        query, key, value = self.self_qkv(self.norm1(tokens)).chunk(3, -1)
        query, key = apply_rotation(query, rotation), apply_rotation(key, rotation)
        tokens = self.self_output(compute_attention(query, key, value, log_weights)).add_(tokens)
        query = apply_rotation(self.cross_query(self.norm2(tokens)), rotation)
        key = apply_rotation(self.cross_key(memory_keys), memory_rotation)
        attended = compute_attention(query, key, memory_values, memory_log_weights)
        tokens = self.cross_output(attended).add_(tokens)
        return self.mlp_out(self.mlp_in(self.norm3(tokens)).relu_()).add_(tokens)


class MemoryAttention(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        layers = weights.iter_numbered("memory_attention.layers")
        self.layers = nn.ModuleList(map(MemoryAttentionLayer, layers))
        self.norm = weights.load_layer_norm("memory_attention.layer_norm")
        frame_times = weights.read_tensor("memory_temporal_positional_encoding").flatten(1)
        weight, bias = weights.read_affine("temporal_positional_encoding_projection_layer")
        pointer_ages = torch.arange(1, MAX_POINTER_COUNT + 1) / (MAX_POINTER_COUNT - 1)
        pointer_times = compute_time_encoding(pointer_ages, weight.shape[1]) @ weight.T + bias
        self.time_encodings = weights.to_device(torch.cat([frame_times, pointer_times]))

    def forward(
        self, features: Tensor, geometry: Tensor, memory: Tensor, memory_geometry: Tensor
    ) -> Tensor:
        """Returns `features` (batch, tokens, 256), conditioned on `memory` (batch, keys, 64).

        `geometry` is (batch, tokens, 5); `memory_geometry` has a sixth column, the time index.
        """
        channel_count, time_indices = features.shape[-1], memory_geometry[..., 5].long()
        positions = QUERY_POSITION_SCALE * compute_sine_encoding(geometry, channel_count)
        memory_positions = compute_sine_encoding(memory_geometry, memory.shape[-1])
        memory_positions *= (time_indices < POINTER_TIME_INDEX)[..., None]
        memory_keys = memory + memory_positions.to(memory.dtype) + self.time_encodings[time_indices]
        context = (
            compute_rotation(geometry, channel_count)[:, None],
            geometry[..., 4].contiguous(),
            memory_keys[:, None],
            memory[:, None],
            compute_rotation(memory_geometry, channel_count)[:, None],
            memory_geometry[..., 4].contiguous(),
        )
        tokens = (features + positions.to(features.dtype))[:, None]
        for layer in self.layers:
            tokens = layer(tokens, *context)
        return self.norm(tokens)[:, 0]
