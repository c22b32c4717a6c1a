"""SAM 2.1's three steps: encode an image, predict a mask, and encode a memory.

Each is a coroutine for one item. It prepares index tables on the host and awaits a batch function,
which pads the items of all waiting tracks to a bucketed shape and runs the network once.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vosflow.models.acceleration import amx, int8
from vosflow.models.acceleration.cuda_graphs import GraphedFunction
from vosflow.models.acceleration.padding import RowSelection, gather_padded, stack_padded
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.sam2.image_encoder import EncoderInput, ImageEncoder
from vosflow.models.sam2.mask_decoder import PADDING_POINT, MaskDecoder
from vosflow.models.sam2.mask_head import MaskHead
from vosflow.models.sam2.memory_attention import MemoryAttention
from vosflow.models.sam2.memory_bank import (
    TOKENS_PER_POINTER,
    MemoryBank,
    MemoryEntry,
    select_memory_tokens,
)
from vosflow.models.sam2.memory_encoder import MemoryEncoder
from vosflow.models.sam2.token_merging import (
    CELL_SIZE,
    LOGIT_SIZE,
    PADDING_GEOMETRY,
    SparseTokenLayout,
    TokenSelection,
)
from vosflow.structures.types import Array, Box, Image, Shape
from vosflow.utils.scheduler import call_batched, run_coroutine

SATURATED_LOGIT = 32
# How far a fine-tuned head may raise the pretrained head's logits. It has seen one frame, and
# would otherwise respond to the edges of occluders and distractors that are not on that frame.
MAX_LOGIT_GAIN = 1


def compute_input_shape(shape: Shape, pixel_count: float, multiple: int = CELL_SIZE) -> Shape:
    """Returns a shape of about `pixel_count` pixels, with about the aspect ratio of `shape`."""
    height = max(round((pixel_count * shape[0] / shape[1]) ** 0.5 / multiple), 1) * multiple
    height = min(height, max(int(pixel_count) // multiple**2, 1) * multiple)
    return height, max(round(pixel_count / height / multiple), 1) * multiple


class FeatureMap(NamedTuple):
    """An encoded image. `layout` gives the row of each token."""

    embeddings: Tensor  # (rows, 256)
    high_resolution: Tensor  # (rows, 768)
    layout: SparseTokenLayout


class Prediction(NamedTuple):
    """The decoder's four hypotheses for a window: the single-mask output, then the multimask ones."""

    logits: Array  # (4, 4 × height, 4 × width), for a window of height × width tokens
    predicted_ious: Array  # (4,)
    object_score: float
    pointers: Tensor  # (4 × 4, 64)
    image_tokens: Tensor  # (tokens, 256) and
    mask_tokens: Tensor  # (4, 256): the inputs of the mask head

    def select_hypothesis(self) -> int:
        """Returns the index of the multimask output with the highest predicted IoU."""
        return 1 + int(self.predicted_ious[1:].argmax())

    def get_pointer(self, hypothesis: int) -> RowSelection:
        return self.pointers, np.arange(TOKENS_PER_POINTER) + TOKENS_PER_POINTER * hypothesis


class _PredictionInput(NamedTuple):
    features: FeatureMap
    selection: TokenSelection
    points: Array
    head_parameters: Tensor | None
    mask_prompt: Array | None
    memory_rows: list[RowSelection]
    memory_geometry: Array
    is_first_frame: bool


class _MemoryInput(NamedTuple):
    embeddings: Tensor
    feature_rows: Array  # (height, width)
    logits: Array


class Sam2Model:
    def __init__(self, model_name: str, runtime: InferenceRuntime) -> None:
        weights = PretrainedWeights.load(model_name, "sam2_video", runtime)
        self.runtime, self.image_size = runtime, int(weights.config["image_size"])
        self.encoder, self.memory_encoder = ImageEncoder(weights), MemoryEncoder(weights)
        self.memory_attention = MemoryAttention(weights)
        self.decoder, self.head = MaskDecoder(weights), MaskHead(weights)
        self._no_memory_embedding = weights.load_tensor("no_memory_embedding")
        self._mask_downsampling = [
            tensor.numpy() for tensor in weights.read_affine("mask_downsample")
        ]
        self.run_encoder = GraphedFunction(self.encoder)
        self.run_step = GraphedFunction(self._compute_step)
        self.run_memory_encoder = GraphedFunction(self.memory_encoder)
        if runtime.use_int8:
            # In bf16 the first two stages are bound by memory bandwidth, so they would gain nothing.
            stages = self.encoder.stages[2 if runtime.dtype == torch.bfloat16 else 0 :]
            modules = [*stages, self.memory_attention, self.memory_encoder.fuser]
            int8.convert_to_int8(modules, lambda image: run_coroutine(self._calibrate(image)))
        if runtime.use_amx:
            amx.convert_to_amx(
                self.encoder, self.memory_attention, self.memory_encoder, self.decoder
            )

    async def encode_image(
        self, image: Image, layout: SparseTokenLayout | None = None
    ) -> FeatureMap:
        """The height and width of `image` are multiples of 32. By default no cell is merged."""
        if layout is None:
            layout = SparseTokenLayout(np.ones(image[::CELL_SIZE, ::CELL_SIZE, 0].shape, bool))
        item = self.encoder.prepare_input(image, layout)
        return FeatureMap(*await call_batched(self._encode_images, item, size=len(layout)), layout)

    async def predict_masks(
        self,
        features: FeatureMap,
        selection: TokenSelection,
        memory: MemoryBank | None = None,
        points: Array | None = None,
        mask_prompt: Array | None = None,
        head_parameters: Tensor | None = None,
        is_first_frame: bool = False,
    ) -> Prediction:
        """Segments the window of `selection`, conditioned on `memory` and on prompts.

        `points` is (points, 3): x and y as fractions of the image, and a label of `mask_decoder`.
        `mask_prompt` holds logits of the window at stride 4. `is_first_frame` adds the embedding
        that replaces memory when an image is segmented from its prompts alone.
        """
        padding = np.array([[0, 0, PADDING_POINT]])
        points = np.concatenate([padding if points is None else points, padding], dtype=np.float32)
        memory_rows, memory_geometry = memory.select_tokens() if memory else ([], np.empty(0))
        item = _PredictionInput(
            features,
            selection,
            points,
            head_parameters,
            None if mask_prompt is None else selection.gather_logits(np.float32(1) * mask_prompt),
            memory_rows,
            memory_geometry,
            is_first_frame,
        )
        is_omitted = (value is None for value in (mask_prompt, memory, head_parameters))
        key = len(points), is_first_frame, *is_omitted
        prediction = await call_batched(self._predict, item, key, len(selection.geometry))
        return prediction._replace(logits=selection.scatter_logits(prediction.logits))

    async def encode_memory(
        self, features: FeatureMap, window: Box, logits: Array, pointer: RowSelection
    ) -> MemoryEntry:
        """`logits` cover `window`, whose unit is tokens, at stride 4 or 1."""
        selection = features.layout.select_window(window)
        height, width = selection.sources.shape
        scale = len(logits) // height
        item = _MemoryInput(features.embeddings, selection.feature_rows.reshape(height, -1), logits)
        values, padded_width = await call_batched(
            self._encode_memories, item, scale, height * width
        )
        geometry = select_memory_tokens(logits, selection).geometry
        x, y = (geometry[:, :2] - window[:2]).astype(int).T
        return MemoryEntry(values, y * padded_width + x, geometry, pointer)

    async def encode_mask_memory(
        self, features: FeatureMap, window: Box, soft_mask: Array
    ) -> MemoryEntry:
        """Encodes a mask that the decoder did not predict, given for each pixel of `window`."""
        weight, bias = self._mask_downsampling
        blocks = soft_mask.reshape(len(soft_mask) // LOGIT_SIZE, LOGIT_SIZE, -1, LOGIT_SIZE)
        mask_prompt = np.tensordot(blocks, weight[0, 0], ((1, 3), (0, 1))) + bias
        selection = features.layout.select_window(window)
        prediction = await self.predict_masks(features, selection, mask_prompt=mask_prompt)
        pointer = prediction.get_pointer(prediction.select_hypothesis())
        logits = SATURATED_LOGIT * (np.float32(2) * (soft_mask >= soft_mask.max() / 2) - 1)
        return await self.encode_memory(features, window, logits, pointer)

    def get_batch_shape(self, lengths: Iterable[int]) -> tuple[int, int]:
        """Returns the bucketed batch size and length for items of `lengths`."""
        lengths = list(lengths)
        return self.runtime.round_up_size(len(lengths)), self.runtime.round_up_size(max(lengths))

    async def _calibrate(self, image: Image) -> None:
        features = await self.encode_image(image)
        window, soft_mask = features.layout.full_window, (image[..., 0] > 127).astype(np.float32)
        memory = MemoryBank(await self.encode_mask_memory(features, window, soft_mask), 0)
        await self.predict_masks(features, features.layout.select_window(window), memory)

    def _encode_images(self, items: Sequence[EncoderInput]) -> list[tuple[Tensor, Tensor]]:
        shape = self.get_batch_shape(len(item.pixels) for item in items)
        member_shapes = [item.windows.members.shape for item in items]
        window_count, slot_count = map(int, np.max(member_shapes, 0))
        slot_count = min(self.runtime.round_up_size(slot_count), self.encoder.window_span**2)
        window_shape = self.runtime.round_up_size(window_count), slot_count
        inputs = self.encoder.collate_inputs(items, shape, window_shape)
        embeddings, high_resolution = self.run_encoder(*map(self.runtime.to_device, inputs))
        return list(zip(embeddings.unbind(), high_resolution.unbind(), strict=True))[: len(items)]

    def _predict(self, items: Sequence[_PredictionInput]) -> list[Prediction]:
        logits, scores, *tensors = self.run_step(*self.collate_step_inputs(items))
        # The only host synchronization of a step.
        host_logits, host_scores = logits.cpu().numpy(), scores.cpu().numpy()
        outputs = zip(
            host_logits, host_scores, *(tensor.unbind() for tensor in tensors), strict=True
        )
        return [
            Prediction(item_logits, item_scores[:-1], float(item_scores[-1]), *item_tensors)
            for item_logits, item_scores, *item_tensors in outputs
        ][: len(items)]

    def collate_step_inputs(self, items: Sequence[_PredictionInput]) -> list[Tensor | bool | None]:
        """Returns the arguments of `run_step`."""
        to_device, first = self.runtime.to_device, items[0]
        shape = self.get_batch_shape(len(item.selection.geometry) for item in items)
        # Padding items repeat the first one.
        items = [*items, *[first] * (shape[0] - len(items))]
        memory = memory_geometry = mask_prompts = head_parameters = None
        if first.memory_rows:
            memory_shape = self.get_batch_shape(len(item.memory_geometry) for item in items)
            memory = gather_padded([item.memory_rows for item in items], memory_shape)
            geometries = [item.memory_geometry for item in items]
            memory_geometry = to_device(
                stack_padded(geometries, memory_shape, (*PADDING_GEOMETRY, 0))
            )
        if prompts := [item.mask_prompt for item in items if item.mask_prompt is not None]:
            mask_prompts = to_device(stack_padded(prompts, shape))
        if heads := [item.head_parameters for item in items if item.head_parameters is not None]:
            head_parameters = torch.stack(heads)
        rows = [(item.features, item.selection.feature_rows) for item in items]
        return [
            gather_padded([[(features.embeddings, indices)] for features, indices in rows], shape),
            gather_padded([[(features.high_resolution, indices)] for features, indices in rows], shape),
            to_device(stack_padded([item.selection.geometry for item in items], shape, PADDING_GEOMETRY)),
            to_device(np.stack([item.points for item in items])),
            head_parameters,
            mask_prompts,
            memory,
            memory_geometry,
            first.is_first_frame,
        ]  # fmt: skip

    def _compute_step(
        self,
        embeddings: Tensor,
        high_resolution: Tensor,
        geometry: Tensor,
        points: Tensor,
        head_parameters: Tensor | None,
        mask_prompts: Tensor | None,
        memory: Tensor | None,
        memory_geometry: Tensor | None,
        is_first_frame: bool,
    ) -> tuple[Tensor, ...]:
        if memory is not None:
            embeddings = self.memory_attention(embeddings, geometry, memory, memory_geometry)
        if is_first_frame:
            embeddings = embeddings + self._no_memory_embedding
        decoded = self.decoder(embeddings, geometry, points, mask_prompts)
        image_tokens, mask_tokens, pointers, scores = decoded
        head_inputs = image_tokens, high_resolution, mask_tokens
        logits = self.head(self.head.parameters.expand(len(embeddings), -1), *head_inputs)
        if head_parameters is not None:
            logits = self.head(head_parameters, *head_inputs).minimum(logits + MAX_LOGIT_GAIN)
        pointers = pointers.unflatten(2, (TOKENS_PER_POINTER, -1)).flatten(1, 2)
        return logits, scores, pointers, image_tokens, mask_tokens

    def _encode_memories(self, items: Sequence[_MemoryInput]) -> list[tuple[Tensor, int]]:
        """Returns each item's (padded height × padded width, 64) values, and the padded width."""
        grid = map(int, np.max([item.feature_rows.shape for item in items], 0))
        batch_size, height, width = shape = tuple(
            map(self.runtime.round_up_size, [len(items), *grid])
        )
        features = gather_padded([[(item.embeddings, item.feature_rows)] for item in items], shape)
        is_valid = stack_padded([np.ones(item.feature_rows.shape, bool) for item in items], shape)
        scale = len(items[0].logits) // len(items[0].feature_rows)
        logits = np.zeros((batch_size, scale * height, scale * width), np.float32)
        for padded, item in zip(logits, items, strict=False):
            # Bilinear upsampling reads one pixel beyond the window, where its edge is repeated.
            rows, columns = item.logits.shape
            padded[:rows, :columns] = item.logits
            padded[rows : rows + 1, :columns] = item.logits[-1]
            padded[:, columns : columns + 1] = padded[:, columns - 1 : columns]
        [values] = self.run_memory_encoder(
            features, *map(self.runtime.to_device, (logits, is_valid))
        )
        return [(item_values, width) for item_values in values.unbind()[: len(items)]]
