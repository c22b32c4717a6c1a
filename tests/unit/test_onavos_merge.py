"""Posteriors through storage, the ensemble's average and the merge of objects."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from support.synthetic_data import write_davis

from vosflow.config.merging import load_settings
from vosflow.data.prompts import Absence
from vosflow.onavos.ensemble import merge_members
from vosflow.planning.input_index import read_inputs
from vosflow.stages.onavos import run_onavos
from vosflow.storage import hdf5
from vosflow.storage.adaptation_arrays import open_adaptation_arrays, write_adaptation_step
from vosflow.storage.shard_reader import VideoGroup
from vosflow.storage.shard_writer import VideoWriter
from vosflow.structures import rle
from vosflow.structures.schemas import PromptMasks, Tracks

SHAPE = 12, 16


@pytest.fixture
def merge_stored(tmp_path):
    """Maps (objects, members, height, width) posteriors of frame 1 to its label image."""

    def store_member(path, object_ids, posteriors):
        with hdf5.create_file(path) as file:
            for object_id, values in zip(object_ids, posteriors, strict=True):
                write_adaptation_step(file, object_id, 1, 2, values, np.zeros(SHAPE, np.uint8))
        with open_adaptation_arrays(VideoGroup(path)) as arrays:
            return {i: [item.posteriors[0], item.posteriors[1]] for i, item in arrays.items()}

    def merge_objects(object_ids, posteriors):
        members = [
            store_member(tmp_path / "member.h5", object_ids, member)
            for member in posteriors.swapaxes(0, 1)
        ]
        by_object = {i: [member[i] for member in members] for i in members[0]}
        masks = [rle.encode(np.indices(SHAPE)[0] == row) for row in range(len(object_ids))]
        prompts = PromptMasks(object_ids, [0] * len(masks), masks)
        tracks = merge_members(by_object, prompts[np.argsort(object_ids)], 2, SHAPE)
        labels = np.zeros(SHAPE, int)
        for row in np.flatnonzero(tracks.frame == 1):
            labels[rle.decode(tracks.mask[row], SHAPE)] = tracks.object[row]
        return labels

    return merge_objects


@pytest.mark.parametrize("logit", [0.1, 6, 20, 30])
def test_more_probable_object_wins_however_confident_both_are(merge_stored, logit):
    logits = np.full((2, 1, *SHAPE), float(logit))
    logits[0, ..., :8] += 0.1
    logits[1, ..., 8:] += 0.1
    assert merge_stored([1, 2], expit(logits))[0].tolist() == [1] * 8 + [2] * 8


@pytest.mark.parametrize("seed", range(5))
def test_permuting_the_ids_permutes_the_result(merge_stored, seed):
    rng = np.random.default_rng(seed)
    # Few distinct values, so that many pixels tie exactly.
    posteriors = expit(rng.choice([-9.0, 1, 8, 25, 60], (4, 2, *SHAPE)))
    permuted_ids = (rng.permutation(4) * 7 + 3).tolist()
    expected = np.array([0, *permuted_ids])[merge_stored([1, 2, 3, 4], posteriors)]
    np.testing.assert_array_equal(merge_stored(permuted_ids, posteriors), expected)


def test_storage_moves_no_pixel_across_one_half(merge_stored):
    posteriors = np.linspace(0.499, 0.501, np.prod(SHAPE)).reshape(1, 1, *SHAPE)
    np.testing.assert_array_equal(merge_stored([1], posteriors), posteriors[0, 0] > 0.5)


def test_ensemble_averages_probabilities_and_not_logits(merge_stored):
    posteriors = np.empty((1, 3, *SHAPE))
    posteriors[0, :, :, :8] = np.array([1 - 1e-9, 0.2, 0.2])[:, None, None]
    posteriors[0, :, :, 8:] = np.array([1e-9, 0.8, 0.8])[:, None, None]
    assert merge_stored([1], posteriors)[0].tolist() == [0] * 8 + [1] * 8


@pytest.mark.parametrize(("absences", "expected_frames"), [([], [0, 1]), ([Absence(1, 1)], [0])])
def test_onavos_stage_applies_absences(tmp_path, absences, expected_frames):
    root = write_davis(tmp_path / "davis", length=2)
    settings = load_settings({"input": root, "out": tmp_path / "out"})
    [sequence] = read_inputs(settings).sequences.values()
    sequence = sequence.model_copy(update={"absences": absences})
    hdf5.write_tables(
        tmp_path / "prompts.h5", {}, PromptMasks([1], [0], [sequence.prompts[0].mask])
    )
    with hdf5.create_file(tmp_path / "member.h5") as file:
        write_adaptation_step(file, 1, 1, 2, np.ones(SHAPE), np.zeros(SHAPE, np.uint8))
    output = VideoWriter(tmp_path / "onavos.h5", {})
    prompts, member = ({"first": VideoGroup(tmp_path / f"{n}.h5")} for n in ("prompts", "member"))
    run_onavos(SimpleNamespace(process=lambda merge: merge(sequence, output)), prompts, [member])
    assert hdf5.read_table(output.path, Tracks).frame.tolist() == expected_frames
