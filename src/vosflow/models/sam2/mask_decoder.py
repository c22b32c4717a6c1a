"""The prompt encoder and the decoder's two-way transformer, on a batch of token lists."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vosflow.models.attention import compute_attention, split_heads
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.sam2.memory_encoder import DownsamplingLayer
from vosflow.models.sam2.positional_encoding import compute_fourier_encoding

# The labels of prompt points.
NEGATIVE_POINT, POSITIVE_POINT, BOX_CORNERS, PADDING_POINT = 0, 1, (2, 3), 4
# Hypothesis 0 is trained for unambiguous prompts, and the multimask outputs 1 to 3 for the others.
HYPOTHESIS_COUNT = 4


class DecoderOutput(NamedTuple):
    image_tokens: Tensor  # (batch, tokens, 256)
    mask_tokens: Tensor  # (batch, 4, 256)
    pointers: Tensor  # (batch, 4, 256)
    scores: Tensor  # (batch, 5), float32: each hypothesis's predicted IoU, then the object score


def _load_mlp(weights: PretrainedWeights) -> nn.Sequential:
    names = ["proj_in", *(["layers.0"] if "layers" in weights else [])]
    hidden = [module for name in names for module in (weights.load_linear(name), nn.ReLU())]
    return nn.Sequential(*hidden, weights.load_linear("proj_out"))


class MultiHeadAttention(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        self.head_count = weights.config["mask_decoder_config"]["num_attention_heads"]
        self.query, self.key, self.value, self.output = (
            weights.load_linear(f"{name}_proj") for name in "qkvo"
        )

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, log_weights: Tensor | None = None
    ) -> Tensor:
        projected = self.query(queries), self.key(keys), self.value(values)
        queries, keys, values = (split_heads(tokens, self.head_count) for tokens in projected)
        attended = compute_attention(queries, keys, values, log_weights)
        return self.output(attended.transpose(1, 2).flatten(2))


class TwoWayBlock(nn.Module):
    def __init__(self, weights: PretrainedWeights, is_first: bool) -> None:
        super().__init__()
        self.is_first = is_first
        self.self_attention = MultiHeadAttention(weights["self_attn"])
        self.token_to_image = MultiHeadAttention(weights["cross_attn_token_to_image"])
        self.image_to_token = MultiHeadAttention(weights["cross_attn_image_to_token"])
        self.mlp = _load_mlp(weights["mlp"])
        self.norm1, self.norm2, self.norm3, self.norm4 = (
            weights.load_layer_norm(f"layer_norm{number}") for number in (1, 2, 3, 4)
        )

    def forward(
        self, tokens: Tensor, image: Tensor, prompts: Tensor, positions: Tensor, log_weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.is_first:
            tokens = self.norm1(self.self_attention(tokens, tokens, tokens))
        else:
            queries = tokens + prompts
            tokens = self.norm1(tokens + self.self_attention(queries, queries, tokens))
        keys = image + positions
        tokens = self.norm2(
            tokens + self.token_to_image(tokens + prompts, keys, image, log_weights)
        )
        tokens = self.norm3(tokens + self.mlp(tokens))
        return tokens, self.norm4(image + self.image_to_token(keys, tokens + prompts, tokens))


class MaskDecoder(nn.Module):
    def __init__(self, weights: PretrainedWeights) -> None:
        super().__init__()
        frequencies = weights.read_tensor("shared_image_embedding.positional_embedding")
        self.frequencies = frequencies.to(weights.runtime.device)
        self.pointer_projection = _load_mlp(weights["object_pointer_proj"])
        prompt_encoder, decoder = weights["prompt_encoder"], weights["mask_decoder"]
        label_names = "point_embed.weight", "not_a_point_embed.weight"
        self.label_embeddings = torch.cat([*map(prompt_encoder.load_tensor, label_names)])
        self.no_mask_embedding = prompt_encoder.load_tensor("no_mask_embed.weight")
        self.mask_embedding = nn.Sequential(
            DownsamplingLayer(prompt_encoder["mask_embed"], "conv1", "layer_norm1", padding=0),
            DownsamplingLayer(prompt_encoder["mask_embed"], "conv2", "layer_norm2", padding=0),
            prompt_encoder.load_linear("mask_embed.conv3"),
        )
        token_names = "obj_score_token.weight", "iou_token.weight", "mask_tokens.weight"
        self.output_tokens = torch.cat([*map(decoder.load_tensor, token_names)])
        blocks = enumerate(decoder.iter_numbered("transformer.layers"))
        self.blocks = nn.ModuleList(TwoWayBlock(block, index == 0) for index, block in blocks)
        self.final_attention = MultiHeadAttention(decoder["transformer.final_attn_token_to_image"])
        self.final_norm = decoder.load_layer_norm("transformer.layer_norm_final_attn")
        self.iou_head = _load_mlp(decoder["iou_prediction_head"])
        self.object_score_head = _load_mlp(decoder["pred_obj_score_head"])

    def forward(
        self, image: Tensor, geometry: Tensor, points: Tensor, mask_prompts: Tensor | None
    ) -> DecoderOutput:
        """`image` is (batch, tokens, 256), and `mask_prompts` (batch, tokens, 4, 4) in logits.

        `points` is (batch, points, 3): x and y as fractions of the image, and the label.
        """
        if mask_prompts is None:
            image = image + self.no_mask_embedding
        else:
            # Each token's embedding depends on its own 4×4 logits only.
            blocks = mask_prompts.flatten(1, 2)[..., None].to(image.dtype)
            image = image + self.mask_embedding(blocks)[:, :, 0]
        centers = (geometry[..., :2] + 0.5) / geometry[..., 2:4]
        positions = compute_fourier_encoding(centers, self.frequencies).to(image.dtype)
        log_weights, labels = geometry[..., 4].contiguous(), points[..., 2].long()
        point_positions = compute_fourier_encoding(points[..., :2], self.frequencies)
        point_positions *= (labels != PADDING_POINT)[..., None]
        point_tokens = point_positions.to(image.dtype) + self.label_embeddings[labels]
        tokens = prompts = torch.cat(
            [self.output_tokens.expand(len(image), -1, -1), point_tokens], 1
        )
        for block in self.blocks:
            tokens, image = block(tokens, image, prompts, positions, log_weights)
        attended = self.final_attention(tokens + prompts, image + positions, image, log_weights)
        tokens = self.final_norm(tokens + attended)
        mask_tokens = tokens[:, 2 : 2 + HYPOTHESIS_COUNT].contiguous()
        scores = torch.cat([self.iou_head(tokens[:, 1]), self.object_score_head(tokens[:, 0])], 1)
        pointers = self.pointer_projection(mask_tokens)
        return DecoderOutput(image, mask_tokens, pointers, scores.float().sigmoid())
