"""Files are whole or absent, damage is noticed, and other people's files are left alone."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support.synthetic_data import generate_scene

from vosflow.errors import VosflowError
from vosflow.execution import dispatch
from vosflow.outputs.manifest import OutputManifest
from vosflow.storage import hdf5
from vosflow.storage.result_file import read_result
from vosflow.structures import rle
from vosflow.structures.schemas import Tracks
from vosflow.utils.hardware import Gpu

TRACKS = Tracks([1, 2], [0, 0], [0.5, 1], [rle.encode(generate_scene(0)[1] == i) for i in (1, 2)])


@settings(derandomize=True, deadline=None, database=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)), st.booleans())
def test_masks_survive_rle(mask, flipped):
    mask = mask[::-1] if flipped else mask
    assert np.array_equal(rle.decode(rle.encode(mask), mask.shape), mask)


def test_a_result_of_format_1_opens():
    result = read_result(Path(__file__).parents[1] / "formats" / "result-1.h5")
    assert (result.video, result.frame_names, result.times) == ("scene", ["a", "b"], [0, 0.04])
    assert result.objects == {1: "disc", 2: "正方形"}
    assert np.array_equal(result.labels(0), generate_scene(0)[1])
    assert not result.labels(1).any()


def test_a_newer_format_is_refused(tmp_path):
    hdf5.write_tables(tmp_path / "a.h5", {}, TRACKS)
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.attrs["format_version"] = hdf5.FORMAT_VERSION + 1
    with pytest.raises(VosflowError, match="newer vosflow"):
        hdf5.read_table(tmp_path / "a.h5", Tracks)


def test_a_flipped_bit_never_changes_what_is_read(tmp_path):
    hdf5.write_tables(path := tmp_path / "a.h5", {}, TRACKS)
    whole, noticed = path.read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(whole), size=200):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            columns = hdf5.read_table(path, Tracks).columns()
        except hdf5.CorruptFileError:
            noticed += 1
        else:
            assert all(
                np.array_equal(columns[name], values) for name, values in TRACKS.columns().items()
            )
    assert noticed > 50


def test_a_full_disk_leaves_no_file(tmp_path):
    code = """if True:
        import os, resource, sys, pathlib, numpy
        from vosflow.storage import hdf5
        from vosflow.structures.schemas import Embeddings
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
        try:
            hdf5.write_tables(pathlib.Path("a.h5"), {}, Embeddings(numpy.random.rand(300, 100)))
        except OSError:
            os._exit(7)"""
    assert (
        subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, check=False).returncode
        == 7
    )
    assert not list(tmp_path.iterdir())


def test_manifest_replaces_and_removes_only_its_own_files(tmp_path):
    first = OutputManifest(tmp_path, "part")
    for name in "kept", "stale", "edited", "edited and stale":
        first.write_text(name, "old")
    for name in "edited", "edited and stale", "foreign":
        (tmp_path / name).write_text("mine")
    # The first is never closed, as after a kill.
    second = OutputManifest(tmp_path, "part")
    second.write_text("kept", "new")
    for name in "edited", "foreign":
        with pytest.raises(VosflowError, match="did not write this file"):
            second.write_text(name, "new")
    second.close()
    left = {path.name: path.read_text() for path in tmp_path.iterdir() if path.is_file()}
    assert left == {"kept": "new", "edited": "mine", "edited and stale": "mine", "foreign": "mine"}


def test_concurrent_jobs_reserve_different_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("VOSFLOW_CACHE", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(dispatch, "list_gpus", lambda: [Gpu("0", 9), Gpu("1", 9)])
    with dispatch._reserve_gpu(True):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
        with dispatch._reserve_gpu(True):
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "1"
    with dispatch._reserve_gpu(True):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
