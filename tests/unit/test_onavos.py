"""Algorithm 1 and the extensions of section 4, on small arrays."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.synthetic_data import generate_scene

from vosflow.config.merging import load_settings
from vosflow.models.augmentation import resize_nearest
from vosflow.models.losses import compute_bootstrapped_loss
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.wide_resnet import WideResNetSegmenter
from vosflow.onavos import lucid_dreaming
from vosflow.onavos.ensemble import merge_posteriors
from vosflow.onavos.online_adaptation import adapt_online
from vosflow.onavos.trainer import OnlineTrainer
from vosflow.onavos.views import ViewEncoder

PAPER = load_settings({"preset": "onavos-paper"}).onavos
ODD_COLUMNS = np.arange(600) % 2 == 1


class SpyNetwork:
    def __init__(self, *posteriors):
        self.calls, self.posteriors = [], iter(posteriors)

    def predict_posteriors(self):
        self.calls.append("predict")
        return next(self.posteriors)

    def train_on_current_frame(self, targets, loss_weight):
        self.calls.append(loss_weight)

    def train_on_first_frame(self):
        self.calls.append("first")


def run_adaptation(mask_size, before, after=0.6, scale=1, settings=PAPER):
    """The last mask is a square centered on (100, 100) at 480p. The network predicts twice."""
    last_mask = np.zeros((480 * scale, 600 * scale), bool)
    span = slice((100 - mask_size // 2) * scale, (101 + mask_size // 2) * scale)
    last_mask[span, span] = True
    network = SpyNetwork(*(np.broadcast_to(p, last_mask.shape) for p in (before, after)))
    return adapt_online(last_mask, network, settings), network.calls


def create_trainer(encode, network, **overrides):
    image, labels = generate_scene(0)
    backend = SimpleNamespace(encode=encode, build=lambda: network)
    settings = PAPER.model_copy(update={"side": len(image)} | overrides)
    encoder = ViewEncoder(backend, settings, labels.shape)
    return OnlineTrainer(encoder, image, labels == 1, InferenceRuntime("cpu", "fp32"), 0)


def test_negatives_are_over_190_pixels_from_the_eroded_mask():
    targets = run_adaptation(15, 0.5)[0].targets
    assert targets[100, 290:292].tolist() == [255, 0]
    # The distance is Euclidean: 134·√2 < 190 < 135·√2.
    assert (targets[234, 234], targets[235, 235]) == (255, 0)
    assert run_adaptation(15, 0.5, scale=2)[0].targets[200, [578, 584]].tolist() == [255, 0]


def test_positives_exceed_the_threshold_and_exclude_negatives():
    result, _ = run_adaptation(15, np.where(ODD_COLUMNS, 0.995, 0.985))
    assert result.targets[100, [100, 101, 500, 501]].tolist() == [255, 1, 0, 0]


def test_low_probability_negatives_are_not_removed_from_the_output():
    settings = PAPER.model_copy(update={"negative_threshold": 0.05})
    result, _ = run_adaptation(15, np.where(ODD_COLUMNS, 0.04, 0.06), settings=settings)
    assert result.targets[100, 100:102].tolist() == [255, 0]
    assert result.mask[100, 100:102].all()


def test_three_of_fifteen_steps_use_the_current_frame():
    assert run_adaptation(15, 0.5)[1] == ["predict", *[0.05, *["first"] * 4] * 3, "predict"]


def test_output_is_the_second_prediction_without_the_negatives():
    result, _ = run_adaptation(15, 0.1, after=np.where(ODD_COLUMNS, 0.51, 0.49))
    assert result.mask[100, [100, 101, 501]].tolist() == [False, True, False]


def test_lost_object_has_no_updates_and_no_negatives():
    result, calls = run_adaptation(13, 0.9)
    assert calls == ["predict"]
    assert result.mask.all()


def test_zero_online_steps_disable_adaptation():
    result, calls = run_adaptation(15, 0.9, settings=PAPER.model_copy(update={"online_steps": 0}))
    assert calls == ["predict"]
    assert result.mask.all()


def test_merge_selects_the_most_probable_object_above_one_half():
    posteriors = [(3, np.array([[0.9, 0.6, 0.5, 0.4]])), (7, np.array([[0.8, 0.7, 0.1, 0.45]]))]
    assert merge_posteriors(posteriors, (1, 4))[0].tolist() == [[3, 7, 0, 0]]


def test_loss_covers_the_hardest_quarter_of_labeled_pixels():
    logits = torch.tensor([[3.0, 2, 1, 0, -1, -2, -3, -4, 50, 50]])
    targets = torch.tensor([[0] * 7 + [1, 255, 255]])
    expected = np.log1p(np.exp([3, 4])).mean()
    assert compute_bootstrapped_loss(logits, targets) == pytest.approx(expected)


@pytest.mark.parametrize(("class_balance", "total_weight"), [(0, 4), (0.5, 5), (1, 7)])
def test_class_balance_upweights_a_small_object(class_balance, total_weight):
    logits, targets = torch.zeros(1, 16), torch.tensor([[1] + [0] * 15])
    loss = compute_bootstrapped_loss(logits, targets, class_balance=class_balance)
    assert loss == pytest.approx(np.log(2) * total_weight / 4)


def test_lucid_samples_alternate_in_fine_tuning_only(monkeypatch):
    updates = []
    monkeypatch.setattr(OnlineTrainer, "_update_weights", lambda _, *update: updates.append(update))
    trainer = create_trainer(lambda image: image, torch.nn.Linear(1, 1), first_steps=6)
    trainer.fine_tune_network()
    trainer.train_on_first_frame()
    trainer.train_on_first_frame()
    assert [loss_weight for _, _, loss_weight in updates] == [1, 0.1] * 3 + [1, 1]
    assert len({view.features.tobytes() for view, _, _ in updates}) == 8
    optimizer = trainer.optimizer
    assert (optimizer.defaults["lr"], optimizer.param_groups[0]["lr"]) == (3e-6, 3e-5)


def test_prediction_averages_ten_augmented_views():
    view_shapes = []

    def encode_redness(image):
        view_shapes.append(image.shape)
        return torch.tensor(image[..., 0].astype(np.float32) - image[..., 1] - 40)

    posteriors = create_trainer(encode_redness, torch.nn.PReLU()).predict_posteriors()
    assert len(set(view_shapes)) == 10
    predicted, expected = posteriors > 0.9, generate_scene(0)[1] == 1
    assert (predicted & expected).sum() / (predicted | expected).sum() > 0.9


def create_square_scene(left, top, size):
    """Returns a 480×854 frame with a red square on gray, and the square's mask."""
    mask = np.zeros((480, 854), bool)
    mask[top : top + size, left : left + size] = True
    return np.where(mask[..., None], (255, 0, 0), 128).astype(np.uint8), mask


def create_cropping_encoder(encode, **overrides):
    settings = load_settings({"preset": "onavos"}).onavos.model_copy(update=overrides)
    return ViewEncoder(SimpleNamespace(encode=encode, build=torch.nn.PReLU), settings, (480, 854))


@pytest.mark.parametrize("seed", range(8))
def test_cropped_views_contain_the_object_and_align_with_their_labels(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(40, 300))
    image, mask = create_square_scene(rng.integers(854 - size), rng.integers(480 - size), size)
    get_view = create_cropping_encoder(lambda pixels: pixels).cache_prompt_views(
        image, mask, [seed]
    )
    for view in map(get_view, range(8)):
        labels = view.transform_labels(mask)
        assert labels.sum() == mask.sum()
        assert view.features[..., 0].size < 1.2 * 304**2
        is_red = resize_nearest(view.features[..., 1] < 64, labels.shape)
        assert (is_red & labels).sum() / (is_red | labels).sum() > 0.8
    assert get_view(7).window.tolist() == [0, 0, 854, 480]


@pytest.mark.parametrize(("is_lost", "left", "is_found"), [(0, 160, 1), (0, 700, 0), (1, 700, 1)])
def test_search_is_near_the_last_mask_unless_the_object_is_lost(is_lost, left, is_found):
    def encode_redness(image):
        return torch.tensor(image[..., 0].astype(np.float32) - image[..., 1] - 127) / 8

    encoder = create_cropping_encoder(encode_redness, online_steps=0)
    first_image, first_mask = create_square_scene(100, 200, 31)
    trainer = OnlineTrainer(encoder, first_image, first_mask, InferenceRuntime("cpu", "fp32"), 0)
    image, expected = create_square_scene(left, 231, 31)
    mask = trainer.process_frame(image, 1, first_mask & (not is_lost)).mask
    # The whole frame is downsampled by 2, so only the detail window gives the exact boundary.
    assert (mask ^ (expected & bool(is_found))).sum() <= 4


@pytest.mark.parametrize("seed", range(4))
def test_lucid_sample_moves_the_object_with_its_mask(seed):
    image, labels = generate_scene(0, ids=(1,))
    background = lucid_dreaming.inpaint_background(image, labels == 1)
    sample, mask = lucid_dreaming.generate_lucid_sample(
        image, labels == 1, background, np.random.default_rng(seed), 1.1
    )
    is_red = sample[..., 0] > sample[..., 1].astype(int) + 50
    assert (is_red & mask).sum() / (is_red | mask).sum() > 0.85
    assert not np.array_equal(mask, labels == 1)


def test_wide_resnet_has_the_published_size_and_strides():
    with torch.device("meta"):
        plain, upsampled = WideResNetSegmenter(False), WideResNetSegmenter(True)
        assert plain(torch.zeros(1, 3, 64, 96)).shape == (8, 12)
        assert upsampled(torch.zeros(1, 3, 64, 96)).shape == (64, 96)
    assert round(sum(parameter.numel() for parameter in plain.parameters()) / 1e6) == 124
    assert [layer.out_channels for layer in upsampled.upsampling.layers] == [200, 128, 64]
