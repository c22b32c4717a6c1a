"""The Hiera image encoder, on a batch of cell lists.

Input normalization is folded into the patch embedding, and the neck into the decoder's first
convolutions.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from vosflow.errors import VosflowError
from vosflow.models.acceleration.padding import MASKED_LOG_WEIGHT, stack_padded
from vosflow.models.attention import compute_attention, split_heads
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.runtime import IMAGENET_MEAN, IMAGENET_STD
from vosflow.models.sam2.token_merging import CELL_SIZE, AttentionWindows, SparseTokenLayout
from vosflow.structures.types import Array, Image

PATCH_STRIDE, PATCH_PADDING = 4, 3
PATCHES_PER_CELL = CELL_SIZE // PATCH_STRIDE  # along each axis
PIXEL_OFFSET = 128  # centers uint8 values, which stay exact in bf16
LAYER_NORM_EPS = 1e-6
# On a CPU the early stages run on this many cells at a time, which bounds their large activations.
CPU_CELL_GROUP_SIZE = 64


class EncoderInput(NamedTuple):
    """One image, prepared on the host."""

    pixels: Array  # (cells, 35, 35, 3), uint8: each cell with the patch embedding's padding
    position_weights: Array  # (cells, 2, 8, table size): bicubic weights along y and x
    log_weights: Array  # (cells,)
    windows: AttentionWindows


class _AttentionTables(NamedTuple):
    log_weights: Tensor  # (batch, cells)
    members: Tensor  # (windows, slots): indices into the batch's cells; one past them is padding
    member_log_weights: Tensor  # (windows, slots)
    slots: Tensor  # (batch × cells,): indices into the flattened `members`


class HieraBlock(nn.Module):
    def __init__(self, weights: PretrainedWeights, head_count: int, window_span: int) -> None:
        """`window_span` is the attention window's width in cells, or 0 for global attention."""
        super().__init__()
        self.head_count, self.window_span = head_count, window_span
        self.norm1 = weights.load_layer_norm("layer_norm1", LAYER_NORM_EPS)
        self.norm2 = weights.load_layer_norm("layer_norm2", LAYER_NORM_EPS)
        self.qkv, self.output = weights.load_linear("attn.qkv"), weights.load_linear("attn.proj")
        self.mlp_in = weights.load_linear("mlp.proj_in")
        self.mlp_out = weights.load_linear("mlp.proj_out")
        # The first block of a stage halves the resolution.
        self.shortcut = weights.load_linear("proj") if "proj" in weights else None

    def forward(self, tokens: Tensor, tables: _AttentionTables | None = None) -> Tensor:
        """`tokens` is (batch × cells, size, size, channels). A window of one cell needs no `tables`."""
        normalized = self.norm1(tokens)
        if self.shortcut is not None:
            tokens = _max_pool(self.shortcut(normalized))
        qkv = self.qkv(normalized)
        if tables is None:
            attended = self._attend(qkv[:, None], None)[:, 0]
        elif self.window_span == 0:
            images = qkv.unflatten(0, tables.log_weights.shape)
            attended = self._attend(images, tables.log_weights).flatten(0, 1)
        else:
            # The stock model pads with zeros before the projection, which gives its bias.
            padded = torch.cat([qkv, self.qkv.bias.expand_as(qkv[:1])])
            members = tables.members
            windows = padded.index_select(0, members.flatten()).unflatten(0, members.shape)
            attended = self._attend(windows, tables.member_log_weights).flatten(0, 1)
            attended = attended.index_select(0, tables.slots)
        tokens = self.output(attended).add_(tokens)
        hidden = torch.ops.aten.gelu_(self.mlp_in(self.norm2(tokens)))
        return self.mlp_out(hidden).add_(tokens)

    def _attend(self, qkv: Tensor, log_weights: Tensor | None) -> Tensor:
        """`qkv` is (windows, cells, size, size, channels); `log_weights` is (windows, cells)."""
        query, key, value = qkv.chunk(3, dim=-1)
        if self.shortcut is not None:
            query = _max_pool(query)
        if log_weights is not None:
            log_weights = log_weights[..., None].expand(-1, -1, key.shape[2] ** 2).flatten(1)
        queries, keys, values = (
            split_heads(tensor.flatten(1, 3), self.head_count) for tensor in (query, key, value)
        )
        attended = compute_attention(queries, keys, values, log_weights)
        return attended.transpose(1, 2).reshape(query.shape)


class ImageEncoder(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        config = weights.config["vision_config"]["backbone_config"]
        window_sizes = config["window_size_per_stage"]
        self.window_span = span = window_sizes[-1]
        if window_sizes != [8, 4, 2 * span, span]:
            raise VosflowError(f"{weights.model_name} has unsupported window sizes {window_sizes}.")
        backbone = weights["vision_encoder.backbone"]
        self.patch_embedding = _load_patch_embedding(backbone)
        table = backbone.read_tensor("pos_embed")[0]
        self.table_shape = table.shape[1:]
        self.position_table = table.flatten(1).T.contiguous().to(weights.runtime.device)
        self.cell_positions = backbone.load_tensor("pos_embed_window")[0].permute(1, 2, 0)
        self.stages = [nn.Sequential() for _ in window_sizes]
        self.blocks = nn.ModuleList(self.stages)
        stage_indices = np.repeat(range(len(self.stages)), config["blocks_per_stage"]).tolist()
        for index, block in enumerate(backbone.iter_numbered("blocks")):
            # A stage's first block still has the windows of the previous stage.
            block_span = span if index and stage_indices[index - 1] >= 2 else 1
            if index in config["global_attention_blocks"]:
                block_span = 0
            head_count = config["num_attention_heads_per_stage"][stage_indices[index]]
            self.stages[stage_indices[index]].append(HieraBlock(block, head_count, block_span))
        self.neck_stride32 = weights.load_linear("vision_encoder.neck.convs.0")
        self.neck_stride16 = weights.load_linear("vision_encoder.neck.convs.1")
        self.neck_stride8 = _fold_layers(weights, "vision_encoder.neck.convs.2", "conv_s1")
        self.neck_stride4 = _fold_layers(weights, "vision_encoder.neck.convs.3", "conv_s0")

    def prepare_input(self, image: Image, layout: SparseTokenLayout) -> EncoderInput:
        """The height and width of `image` are multiples of 32."""
        mean_color = [255 * mean for mean in IMAGENET_MEAN]
        border = PATCH_PADDING, 0, PATCH_PADDING, 0
        padded = cv2.copyMakeBorder(image, *border, cv2.BORDER_CONSTANT, value=mean_color)
        size = CELL_SIZE + PATCH_PADDING
        cells = sliding_window_view(padded, (size, size, 3))[::CELL_SIZE, ::CELL_SIZE, 0]
        y_weights, x_weights = map(_get_bicubic_weights, self.table_shape, cells.shape[:2])
        return EncoderInput(
            cells[layout.rows, layout.columns],
            np.stack([y_weights[layout.rows], x_weights[layout.columns]], axis=1),
            layout.log_weights,
            layout.partition_windows(self.window_span),
        )

    def collate_inputs(
        self, inputs: Sequence[EncoderInput], shape: tuple[int, int], window_shape: tuple[int, int]
    ) -> list[Array]:
        """Pads `inputs` to (batch, cells) and (windows, slots), as the arguments of `forward`."""
        pixels, position_weights, log_weights, windows = zip(*inputs, strict=True)
        (batch_size, cell_count), (window_count, slot_count) = shape, window_shape
        padding_index, table_shape = batch_size * cell_count, (batch_size, *window_shape)
        members, slots = [], []
        for index, table in enumerate(windows):
            cell_indices = table.members + index * cell_count
            members.append(np.where(table.members < 0, padding_index, cell_indices))
            window_indices = table.window_indices + index * window_count
            slots.append(window_indices * slot_count + table.slot_indices)
        member_log_weights = [table.log_weights for table in windows]
        return [
            stack_padded(pixels, shape),
            stack_padded(position_weights, shape),
            stack_padded(log_weights, shape, MASKED_LOG_WEIGHT),
            stack_padded(members, table_shape, padding_index).reshape(-1, slot_count),
            stack_padded(member_log_weights, table_shape, MASKED_LOG_WEIGHT).reshape(
                -1, slot_count
            ),
            stack_padded(slots, shape).ravel(),
        ]

    def forward(
        self, pixels: Tensor, position_weights: Tensor, *tables: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns (batch, tokens, 256) at stride 16, and (batch, tokens, 768) at strides 8 and 4.

        A token's high-resolution features are (4, 64) then (4, 4, 32): quadrants, then theirs.
        """
        cells, cell_weights = pixels.flatten(0, 1), position_weights.flatten(0, 1)
        group_size = CPU_CELL_GROUP_SIZE if pixels.is_cpu else len(cells)
        groups = map(self._encode_cells, cells.split(group_size), cell_weights.split(group_size))
        tokens, high_resolution = map(torch.cat, zip(*groups, strict=True))
        attention_tables = _AttentionTables(*tables)
        for block in list(self.stages[2])[1:]:
            tokens = block(tokens, attention_tables)
        embeddings = self.neck_stride16(tokens)
        for block in self.stages[3]:
            tokens = block(tokens, attention_tables)
        embeddings = embeddings + self.neck_stride32(tokens)
        shape = len(pixels), 4 * pixels.shape[1], -1
        return embeddings.view(shape), high_resolution.view(shape)

    def _encode_cells(self, pixels: Tensor, position_weights: Tensor) -> tuple[Tensor, Tensor]:
        """Runs the blocks that attend within a cell. Returns tokens, and high-resolution features."""
        centered = pixels.to(self.cell_positions.dtype).sub_(PIXEL_OFFSET)
        tokens = self.patch_embedding(centered.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        y_weights, x_weights = position_weights.unbind(1)
        table_weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
        positions = (table_weights.flatten(3) @ self.position_table).to(tokens.dtype)
        stage1 = self.stages[0](positions.add_(self.cell_positions).add_(tokens))
        stage2 = self.stages[1](stage1)
        stride8 = self.neck_stride8(stage2).view(len(pixels), 2, 2, 2, 2, -1).transpose(2, 3)
        stride4 = self.neck_stride4(stage1).view(len(pixels), *[2] * 6, -1)
        stride4 = stride4.permute(0, 1, 4, 2, 5, 3, 6, 7)
        shape = 4 * len(pixels), -1
        high_resolution = torch.cat([stride8.reshape(shape), stride4.reshape(shape)], -1)
        return self.stages[2][0](stage2), high_resolution


@lru_cache(256)
def _get_bicubic_weights(table_size: int, cell_count: int) -> Array:
    """Returns (cells, 8, table size): the weights that resize one axis of the position table."""
    size = table_size, cell_count * PATCHES_PER_CELL
    weights = cv2.resize(np.eye(table_size, dtype=np.float32), size, interpolation=cv2.INTER_CUBIC)
    return weights.reshape(cell_count, PATCHES_PER_CELL, table_size)


def _load_patch_embedding(backbone: PretrainedWeights) -> nn.Conv2d:
    """Returns the patch embedding for pixel values minus PIXEL_OFFSET."""
    weight, bias = backbone.read_affine("patch_embed.projection")
    mean, std = (
        255 * torch.tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD)
    )
    bias = bias + (weight * (PIXEL_OFFSET - mean) / std).sum((1, 2, 3))
    return backbone.build_convolution(weight / std, bias, PATCH_STRIDE)


def _fold_layers(weights: PretrainedWeights, neck_name: str, decoder_name: str) -> nn.Linear:
    """Returns one linear layer equal to two consecutive 1×1 convolutions."""
    inner_weight, inner_bias = weights.read_affine(neck_name)
    outer_weight, outer_bias = weights["mask_decoder"].read_affine(decoder_name)
    outer_weight = outer_weight.flatten(1)
    return weights.build_linear(
        outer_weight @ inner_weight.flatten(1), outer_weight @ inner_bias + outer_bias
    )


def _max_pool(tokens: Tensor) -> Tensor:
    rows = torch.maximum(tokens[..., 0::2, :, :], tokens[..., 1::2, :, :])
    return torch.maximum(rows[..., 0::2, :], rows[..., 1::2, :])
