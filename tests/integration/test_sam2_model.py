"""The batched networks, on their real weights: against transformers, and in batches."""

import platform
from functools import partial

import numpy as np
import pytest
import torch
from support.synthetic_data import generate_texture
from torch.utils._python_dispatch import TorchDispatchMode

from vosflow.config.detections import SAM2_TINY
from vosflow.config.reid import Dinov2ReidSettings
from vosflow.models import attention, hub
from vosflow.models.acceleration import int8
from vosflow.models.acceleration.cuda_graphs import EAGER_CALL_COUNT
from vosflow.models.dinov2 import Dinov2Encoder
from vosflow.models.pretrained import PretrainedWeights
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.sam2.memory_bank import MemoryBank
from vosflow.models.sam2.model import Sam2Model
from vosflow.models.sam2.token_merging import SparseTokenLayout
from vosflow.structures import box_ops
from vosflow.utils.scheduler import SchedulerLimits, map_concurrently, run_coroutine

CPU = InferenceRuntime("cpu", "fp32")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 and AMX are for x86")
assert_close = partial(torch.testing.assert_close, rtol=0)


class MetaRuntime(InferenceRuntime):
    """Has a GPU's shape buckets, and tensors without data, so any host synchronization fails."""

    device = torch.device("meta")


class BucketedRuntime(InferenceRuntime):
    round_up_size = MetaRuntime().round_up_size


class AmxRuntime(InferenceRuntime):
    use_amx = True


class OperationCounter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.count += 1
        return operation(*arguments, **(keywords or {}))


@pytest.fixture(scope="module")
def model():
    return Sam2Model(SAM2_TINY, CPU)


def load_reference(model_class, name):
    return model_class.from_pretrained(hub.fetch_model(name)).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def stock_model():
    from transformers import Sam2VideoModel

    return load_reference(Sam2VideoModel, SAM2_TINY)


def get_dense_embeddings(features):
    """Returns (1, 256, height, width), the layout of transformers."""
    return features.embeddings[features.layout.token_sources].permute(2, 0, 1)[None]


async def track_box(model, seed):
    """Runs every step on an image, layout, window and memory length that depend on `seed`."""
    rng = np.random.default_rng(seed)
    grid = rng.integers(2, 4), rng.choice([2, 3, 9])
    image = generate_texture(seed, (32 * grid[0], 32 * grid[1]))
    features = await model.encode_image(image, SparseTokenLayout(rng.random(grid) < 0.6))
    soft_mask = box_ops.box_to_mask(np.array([10, 10, 40, 50]), image.shape[:2]).astype("f")
    window = features.layout.full_window
    memory = MemoryBank(await model.encode_mask_memory(features, window, soft_mask), 6)
    for _ in range(seed % 3):
        window = np.array([0, 0, 3, rng.integers(2, 5)])
        prediction = await model.predict_masks(
            features, features.layout.select_window(window), memory
        )
        logits, pointer = prediction.logits[1], prediction.get_pointer(1)
        memory = memory.add_entry(await model.encode_memory(features, window, logits, pointer))
    return await model.predict_masks(features, features.layout.select_computed(), memory)


def test_tracking_step_equals_transformers(model, stock_model):
    image = generate_texture(0, (96, 256))
    features = run_coroutine(model.encode_image(image))
    *high_resolution, embeddings = stock_model.vision_encoder(
        CPU.normalize_images(image[None])
    ).fpn_hidden_states
    # The image's padding is the mean color rounded to uint8, not exactly zero.
    assert_close(get_dense_embeddings(features), embeddings, atol=0.01)

    embeddings, window = get_dense_embeddings(features), features.layout.full_window
    logits, pointer = np.random.default_rng(0).normal(size=(24, 64)).astype("f"), torch.randn(4, 64)
    entry = run_coroutine(model.encode_memory(features, window, logits, (pointer, np.arange(4))))
    upsampled = torch.nn.functional.interpolate(
        torch.tensor(logits)[None, None], (96, 256), mode="bilinear"
    )
    memory, memory_positions = stock_model.memory_encoder(embeddings, upsampled.sigmoid() * 20 - 10)
    assert_close(entry.values, memory[0].flatten(1).T, atol=1e-3)

    pointers, pointer_times = stock_model._process_object_pointers(
        [1], [pointer.view(1, -1)], 16, 1, 256, "cpu"
    )
    coordinates = torch.cartesian_prod(torch.arange(6), torch.arange(16))
    stock_model.memory_attention.position_ids = coordinates.flip(1)
    positions = stock_model.vision_encoder.neck.position_encoding(
        embeddings.shape, "cpu", torch.float32
    )
    tokens, positions, memory, memory_positions = (
        tensor.flatten(2).permute(2, 0, 1)
        for tensor in (embeddings, positions, memory, memory_positions)
    )
    memory_positions = memory_positions + stock_model.memory_temporal_positional_encoding[-1]
    conditioned = stock_model.memory_attention(
        tokens,
        torch.cat([memory, pointers]),
        positions,
        torch.cat([memory_positions, pointer_times]),
        4,
    )
    decoder, prompt_encoder = stock_model.mask_decoder, stock_model.prompt_encoder
    centers = (coordinates.flip(1) + 0.5) / torch.tensor([16, 6])
    expected_logits, expected_ious, _, expected_score = decoder(
        conditioned.reshape(96, 256).T.reshape(embeddings.shape),
        stock_model.shared_image_embedding(centers).T.reshape(embeddings.shape),
        prompt_encoder.not_a_point_embed.weight.expand(1, 1, 2, -1),
        prompt_encoder.no_mask_embed.weight[..., None, None],
        True,
        [decoder.conv_s0(high_resolution[0]), decoder.conv_s1(high_resolution[1])],
    )
    selection = features.layout.select_window(window)
    prediction = run_coroutine(model.predict_masks(features, selection, MemoryBank(entry, 6)))
    assert_close(torch.tensor(prediction.logits[1:]), expected_logits[0, 0], atol=0.02)
    assert_close(torch.tensor(prediction.predicted_ious[1:]), expected_ious.flatten(), atol=1e-4)
    assert prediction.object_score == pytest.approx(expected_score.sigmoid().item(), abs=1e-4)


def test_prompt_embeddings_equal_transformers(model, stock_model):
    features = run_coroutine(model.encode_image(generate_texture(0, (64, 64))))
    mask_prompt = np.random.default_rng(0).normal(size=(16, 16)).astype("f")
    points, selection = np.array([[0.3, 0.6, 1], [0.8, 0.1, 0]]), features.layout.select_computed()
    prediction = run_coroutine(
        model.predict_masks(features, selection, None, points, mask_prompt, is_first_frame=True)
    )
    prompt_encoder, embeddings = stock_model.prompt_encoder, get_dense_embeddings(features)
    coordinates = torch.tensor(points[None, None], dtype=torch.float32)
    centers = (torch.cartesian_prod(torch.arange(4), torch.arange(4)).flip(1) + 0.5) / 4
    _, expected_ious, *_ = stock_model.mask_decoder(
        embeddings + stock_model.no_memory_embedding.view(1, -1, 1, 1),
        stock_model.shared_image_embedding(centers).T.reshape(embeddings.shape),
        prompt_encoder._embed_points(
            1024 * coordinates[..., :2] - 0.5, coordinates[..., 2].int(), True
        ),
        prompt_encoder.mask_embed(torch.tensor(mask_prompt)[None, None]),
        True,
        [torch.zeros(1, 32, 16, 16), torch.zeros(1, 64, 8, 8)],
    )
    assert_close(torch.tensor(prediction.predicted_ious[1:]), expected_ious.flatten(), atol=1e-4)


def test_dinov2_equals_transformers():
    from transformers import Dinov2Model

    name, pixels = (
        Dinov2ReidSettings().model,
        CPU.normalize_images(generate_texture(0, (42, 70))[None]),
    )
    reference = load_reference(Dinov2Model, name)
    states = reference(pixels, output_hidden_states=True).hidden_states
    encoder = Dinov2Encoder(PretrainedWeights.load(name, "dinov2", CPU))
    for number, tokens in zip([6, 12, 12], encoder(pixels, [6, 12]) + encoder(pixels), strict=True):
        assert_close(tokens, reference.layernorm(states[number])[:, 1:], atol=1e-3)


@pytest.mark.parametrize("runtime_class", [BucketedRuntime, pytest.param(AmxRuntime, marks=on_x86)])
def test_padded_batch_equals_single_results(model, runtime_class):
    padded_model, seeds = Sam2Model(SAM2_TINY, runtime_class("cpu", "fp32")), range(5)
    batch = run_coroutine(
        map_concurrently(partial(track_box, padded_model), seeds), SchedulerLimits(2, 8)
    )
    for seed, prediction in zip(seeds, batch, strict=True):
        expected = run_coroutine(track_box(model, seed))
        np.testing.assert_allclose(prediction.logits, expected.logits, atol=2e-3)
        np.testing.assert_allclose(prediction.predicted_ious, expected.predicted_ious, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_graph_replay_equals_eager_execution():
    gpu_model = Sam2Model(SAM2_TINY, InferenceRuntime("cuda"))
    eager, *_, replayed = (
        run_coroutine(track_box(gpu_model, 2)) for _ in range(EAGER_CALL_COUNT + 2)
    )
    np.testing.assert_allclose(replayed.logits, eager.logits, atol=0.1)


def test_operation_count_is_independent_of_batch_size_and_steps_run_on_meta_tensors(monkeypatch):
    """The download of a step's results is the only operation that needs their values."""
    meta_model, counts, downloads = Sam2Model(SAM2_TINY, MetaRuntime("cpu", "fp32")), [], []

    def download_tensor(tensor):
        downloads.append(tensor.shape)
        return torch.zeros(tensor.shape)

    monkeypatch.setattr(torch.Tensor, "cpu", download_tensor)
    for track_count in 1, 16:
        seeds = range(1, 3 * track_count, 3)
        with OperationCounter() as counter:
            run_coroutine(
                map_concurrently(partial(track_box, meta_model), seeds), SchedulerLimits(1, 16)
            )
        counts.append(counter.count)
    assert 500 < counts[1] <= 1.5 * counts[0]
    # Logits and scores, for each of three predictions.
    assert [shape[0] for shape in downloads] == [1] * 6 + [16] * 6


@pytest.mark.parametrize(
    ("runtime", "max_padding", "buckets_per_doubling"),
    [(MetaRuntime(), 0.5, 2), (AmxRuntime("cpu"), 0.125, 8)],
)
def test_bucket_count_grows_logarithmically(runtime, max_padding, buckets_per_doubling):
    sizes = np.arange(65, 2**14 + 1)
    padded = np.array([runtime.round_up_size(size) for size in sizes.tolist()])
    assert ((sizes <= padded) & (padded < (1 + max_padding) * sizes)).all()
    assert len(set(padded)) == 8 * buckets_per_doubling


def test_random_windows_and_batches_give_few_step_shapes():
    bucketed_model, shapes = Sam2Model(SAM2_TINY, BucketedRuntime("cpu", "fp32")), []
    features = run_coroutine(bucketed_model.encode_image(generate_texture(0, (256, 256))))
    soft_mask, window = np.ones((256, 256), "f"), features.layout.full_window
    memory = MemoryBank(
        run_coroutine(bucketed_model.encode_mask_memory(features, window, soft_mask)), 6
    )

    def record_shapes(*inputs):
        shapes.append(tuple(value.shape for value in inputs if isinstance(value, torch.Tensor)))
        batch_size, token_count, _ = inputs[0].shape
        return torch.zeros(batch_size, 4, token_count, 4, 4), *[torch.zeros(batch_size, 5)] * 4

    async def predict_window(size):
        selection = features.layout.select_window(np.array([0, 0, *size]))
        await bucketed_model.predict_masks(features, selection, memory)

    bucketed_model.run_step, rng = record_shapes, np.random.default_rng(0)
    for _ in range(100):
        sizes = rng.integers(9, 17, (rng.integers(5, 9), 2))
        run_coroutine(map_concurrently(predict_window, sizes), SchedulerLimits(1, 8))
    # Batches of 6 or 8, and 96, 128, 192 or 256 tokens.
    assert len(shapes) == 100
    assert len(set(shapes)) <= 2 * 4


def test_merged_cell_counts_as_the_cells_that_it_replaces():
    """Without positions, equal cells have equal features, so merging them changes nothing."""
    model = Sam2Model(SAM2_TINY, CPU)
    model.encoder.position_table = torch.zeros_like(model.encoder.position_table)
    image, active_cells = np.full((128, 192, 3), 90, np.uint8), np.zeros((4, 6), bool)
    image[:56], active_cells[:2], active_cells[:, :2] = generate_texture(0, (56, 192)), True, True
    layout = SparseTokenLayout(active_cells)
    assert len(layout) == 18
    sparse, dense = (run_coroutine(model.encode_image(image, option)) for option in (layout, None))
    assert_close(get_dense_embeddings(sparse), get_dense_embeddings(dense), atol=1e-4)


def test_subsampled_memory_has_the_weight_of_the_whole_frame(model):
    features = run_coroutine(model.encode_image(generate_texture(0, (256, 384))))
    soft_mask = box_ops.box_to_mask(np.array([80, 80, 112, 112]), (256, 384)).astype("f")
    entry = run_coroutine(
        model.encode_mask_memory(features, features.layout.full_window, soft_mask)
    )
    assert len(entry.retained_rows) < 16 * 24 / 2
    assert np.exp(entry.geometry[:, -1]).sum() == pytest.approx(16 * 24, rel=0.05)


@on_x86
@pytest.mark.parametrize("offset", [-30, 0, 30])
@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
def test_int8_linear_approximates_float(offset, capability, monkeypatch):
    """One channel is an outlier, and inputs differ from the calibration in scale and sign."""
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    torch.manual_seed(0)
    layer, channel_scales = torch.nn.Linear(64, 48).requires_grad_(False), torch.ones(64)
    channel_scales[3] = 40
    quantized = int8.Int8Linear(layer, torch.randn(200, 64) * channel_scales)
    tokens = (5 * torch.randn(2, 50, 64) + offset) * channel_scales
    assert (quantized(tokens) - layer(tokens)).norm() < 0.02 * layer(tokens).norm()
    assert_close(quantized(0 * tokens), layer(0 * tokens), atol=0.01)


@on_x86
def test_int8_encoder_approximates_float(model):
    image, int8_model = (
        generate_texture(0, (96, 256)),
        Sam2Model(SAM2_TINY, InferenceRuntime("cpu", "int8")),
    )
    approximate, exact = (run_coroutine(item.encode_image(image)) for item in (int8_model, model))
    for features, expected in zip(approximate[:2], exact[:2], strict=True):
        assert 0 < (features - expected).norm() < 0.15 * expected.norm()


@pytest.mark.parametrize("weighted", [False, True])
def test_unfused_attention_equals_fused(weighted, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(attention, "SCORE_BLOCK_SIZE", 4 * 5 * 7)
    monkeypatch.setattr(attention, "QUERY_BLOCK_SIZE", 3)
    torch.manual_seed(0)
    inputs = [torch.randn(3, 2, count, 16).bfloat16() for count in (5, 7, 7)]
    log_weights = torch.randint(4, (3, 7)).log() if weighted else None
    fused = attention.compute_attention(*(tensor.float() for tensor in inputs), log_weights)
    assert_close(attention.compute_attention(*inputs, log_weights).float(), fused, atol=0.04)


def test_attention_with_narrow_values_equals_attention_with_padded_values():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 2, 1, 300, 16)
    log_weights = torch.randint(1, 5, (2, 300)).log()
    expected = attention.compute_attention(queries, keys, values, log_weights)[..., :4]
    narrow = attention.compute_attention(queries, keys, values[..., :4], log_weights)
    assert_close(narrow, expected, atol=1e-5)
