"""The training loop, checkpoints, and the networks that need no OpenMMLab."""

import os
from functools import partial

import numpy as np
import pytest
import torch
from support.stored_checkpoints import rebuild_checkpoint
from support.synthetic_data import generate_scene
from support.training_runs import (
    PAPER,
    SMALL,
    TrainingRun,
    create_runtime,
    create_sampler,
    write_untrained_model,
)

from vosflow.backends import contracts
from vosflow.backends.registry import BACKENDS
from vosflow.backends.reid.triplet import TripletEmbedder
from vosflow.config.onavos import OnavosModelSettings
from vosflow.config.training import OptimizerSettings
from vosflow.errors import VosflowError
from vosflow.models import checkpoints
from vosflow.models.losses import compute_batch_hard_loss
from vosflow.models.optimization import compute_learning_rate
from vosflow.onavos.trainer import create_initial_network
from vosflow.training import trainer
from vosflow.utils.scheduler import SchedulerLimits, map_concurrently, run_coroutine


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    return create_sampler(tmp_path_factory.mktemp("data"))


def create_reid_run(sampler, **overrides):
    return TrainingRun("reid", SMALL.training.reid, sampler, batch=2, side=32, **overrides)


def test_batch_hard_loss_matches_a_manual_computation():
    embeddings, identities = torch.tensor([[0.0], [1], [3], [7]]), torch.tensor([0, 0, 1, 1])
    margins = torch.tensor([1.0 - 3, 1 - 2, 4 - 2, 4 - 6])
    expected = margins.exp().log1p().mean()
    assert compute_batch_hard_loss(embeddings, identities) == pytest.approx(expected)


def test_learning_rate_warms_up_and_decays():
    schedule = OptimizerSettings(steps=200, learning_rate=1)
    rates = [compute_learning_rate(schedule, step) for step in (0, 9, 100, 199)]
    assert rates == pytest.approx([0.1, 1, 0.5, 0], abs=0.01)


def test_trained_reid_network_is_an_embedder(tmp_path, sampler):
    run = TrainingRun("reid", SMALL.training.reid, sampler, steps=2, batch=2)
    runtime = create_runtime(checkpoint=run.train_and_save(tmp_path))
    assert contracts.check_embedder(TripletEmbedder(SMALL.reid.triplet, runtime)) == 128


def test_reid_loss_ignores_the_embedding_norm_as_inference_does(sampler):
    run = create_reid_run(sampler)
    batch = run.recipe.sample_batch(np.random.default_rng(0))
    with torch.no_grad():
        expected = run.recipe.compute_loss(batch).item()
        run.network[-1].weight *= 7
        assert run.recipe.compute_loss(batch).item() == pytest.approx(expected, rel=1e-3)


def test_full_size_reid_network_trains(tmp_path, sampler):
    schedule = PAPER.training.reid
    backbone = write_untrained_model(tmp_path / "model", schedule.architecture)
    run = TrainingRun("reid", schedule, sampler, steps=1, batch=2, side=32, backbone=backbone)
    run.train_and_save(tmp_path)


def test_gentle_share_scales_objectness_pretraining(tmp_path, sampler):
    sections = {"onavos": OnavosModelSettings(side=48)}
    schedule = PAPER.training.objectness
    run = TrainingRun(
        "objectness", schedule, sampler, sections=sections, steps=1, gentle_share=0.25
    )
    assert run.measure_step_ratio(tmp_path) == pytest.approx(0.25, rel=0.02)


def test_resumed_training_gives_the_same_weights(tmp_path, sampler, monkeypatch):
    reference, interrupted, resumed = (create_reid_run(sampler, steps=4) for _ in range(3))
    expected_losses = reference.train_network(tmp_path / "reference")
    monkeypatch.setattr(trainer, "SAVE_INTERVAL_SECONDS", 0)
    samplers = iter([interrupted.recipe.sample_batch] * 2)
    interrupted.recipe.sample_batch = lambda rng: next(samplers, lambda _: 1 / 0)(rng)
    with pytest.raises(ZeroDivisionError):
        interrupted.train_network(tmp_path / "state")
    assert len(checkpoints.read_state(tmp_path / "state/resume.pt")["losses"]) == 2
    assert resumed.train_network(tmp_path / "state") == expected_losses
    assert all(map(torch.equal, reference.network.parameters(), resumed.network.parameters()))


def test_loading_a_checkpoint_executes_no_code(tmp_path):
    class UnsafePickle:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    torch.save({"state": UnsafePickle()}, tmp_path / "unsafe.pt")
    with pytest.raises(VosflowError, match="plain weights"):
        checkpoints.read_state(tmp_path / "unsafe.pt")
    assert not (tmp_path / "executed").exists()


def test_checkpoint_of_another_network_is_rejected(tmp_path):
    path, _ = rebuild_checkpoint("LightHead", tmp_path)
    with pytest.raises(VosflowError, match="not a checkpoint that vosflow trained for ReidNetwork"):
        TripletEmbedder(SMALL.reid.triplet, create_runtime(checkpoint=path))


def test_version_1_reid_network_gives_its_recorded_output(tmp_path):
    path, expected = rebuild_checkpoint("Reid", tmp_path)
    embedder = TripletEmbedder(SMALL.reid.triplet, create_runtime(checkpoint=path))
    image, labels = generate_scene(1)
    # Two calls with different numbers of masks share one batch.
    mask_lists = [[labels == 2, labels == 0], [labels == 1]]
    calls = map_concurrently(partial(embedder.embed, image), mask_lists)
    others, [embedding] = run_coroutine(calls, SchedulerLimits(1, 4))
    assert others.shape == (2, 128)
    assert embedding[:8] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("network_name", "backend_name"), [("LightHead", "light"), ("WideNetwork", "wide_resnet")]
)
def test_version_1_onavos_network_gives_its_recorded_output(tmp_path, network_name, backend_name):
    path, expected = rebuild_checkpoint(network_name, tmp_path)
    runtime, settings = create_runtime(checkpoint=path), OnavosModelSettings(backend=backend_name)
    backend = BACKENDS["onavos"][backend_name].import_class()(settings, runtime)
    with torch.no_grad():
        network = create_initial_network(backend, runtime)
        logits = network(backend.encode(generate_scene(1)[0][:48, :48]))[::16, ::16]
    assert logits.flatten().tolist() == pytest.approx(expected, abs=1e-4)
