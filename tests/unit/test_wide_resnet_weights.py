"""Loading the wide ResNet-38's published weights, from files in MXNet's layout."""

import struct

import numpy as np
import pytest
import torch

from vosflow.errors import VosflowError
from vosflow.models import wide_resnet
from vosflow.models.mxnet_params import read_mxnet_params

BLOCK_NAMES = "2a 2b1 2b2 3a 3b1 3b2 4a 4b1 4b2 4b3 4b4 4b5 5a 5b1 5b2 6a 7a"


def write_params(path, arrays, version=0):
    parts = [struct.pack("<3Q", 0x112, 0, len(arrays))]
    for array in arrays.values():
        prefix = [b"", struct.pack("<I", 0xF993FAC8), struct.pack("<Ii", 0xF993FAC9, 0)][version]
        shape = struct.pack(f"<I{array.ndim}{'q' if version else 'I'}", array.ndim, *array.shape)
        parts += [prefix, shape, struct.pack("<3i", 1, 0, 0), np.float32(array).tobytes()]
    parts.append(struct.pack("<Q", len(arrays)))
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in arrays]
    path.write_bytes(b"".join(parts))
    return path


def list_published_layers():
    """The layer names of itijyou/ademxapp's `rna_feat`, in the order of this network's modules."""
    names = ["conv1a"]
    for block in BLOCK_NAMES.split():
        names.append(f"bn{block}_branch2a")
        if block.endswith("a"):
            names.append(f"res{block}_branch1")
        names.append(f"res{block}_branch2a")
        for index in (1, 2) if block in ("6a", "7a") else (1,):
            names += [f"bn{block}_branch2b{index}", f"res{block}_branch2b{index}"]
    return [*names, "bn7", "conv6a"]


@pytest.fixture
def network(monkeypatch):
    """The real structure, with 1/32 of the channels in the residual blocks."""
    narrow_groups = [
        group._replace(widths=tuple(width // 32 for width in group.widths))
        for group in wide_resnet.BLOCK_GROUPS
    ]
    monkeypatch.setattr(wide_resnet, "BLOCK_GROUPS", narrow_groups)
    return wide_resnet.WideResNetSegmenter(False)


@pytest.mark.parametrize("version", range(3))
def test_each_array_format_is_read(tmp_path, version):
    weight, mean = np.arange(24.0).reshape(2, 3, 4), np.array([0.5])
    path = write_params(tmp_path / "a.params", {"arg:w": weight, "aux:mean": mean}, version)
    np.testing.assert_equal(read_mxnet_params(path), {"w": weight, "mean": mean})


def test_every_truncation_is_a_clear_error(tmp_path):
    contents = write_params(path := tmp_path / "a.params", {"arg:w": np.ones((2, 2))}).read_bytes()
    for length in range(len(contents)):
        path.write_bytes(contents[:length])
        with pytest.raises(VosflowError, match="not an MXNet"):
            read_mxnet_params(path)


def test_published_arrays_reach_their_layers(tmp_path, network):
    rng, arrays, expected = np.random.default_rng(0), {}, []
    layers = [module for module in network.modules() if hasattr(module, "weight")]
    # The last layer is the output convolution, which no file holds.
    for name, layer in zip(list_published_layers(), layers[:-1], strict=True):
        suffixes = ["weight", "bias"]
        if name.startswith("bn"):
            suffixes = ["gamma", "beta", "moving_mean", "moving_var"]
        for suffix, tensor in zip(suffixes, layer.state_dict().values(), strict=False):
            arrays[f"arg:{name}_{suffix}"] = values = rng.random(tensor.shape, np.float32)
            expected.append((tensor, torch.tensor(values)))
    arrays["arg:linear21_weight"] = np.ones((21, 512, 3, 3))
    network.load_published_weights(write_params(tmp_path / "voc.params", arrays))
    assert all(torch.equal(*pair) for pair in expected)

    del arrays["arg:res5b2_branch2b1_weight"]
    with pytest.raises(VosflowError, match="res5b2_branch2b1_weight"):
        network.load_published_weights(write_params(tmp_path / "other.params", arrays))


def test_dilation_starts_after_the_convolution_that_lost_its_stride(network):
    layers = dict(network.backbone.iter_mxnet_layers())
    names = "res5a_branch2a", "res5a_branch2b1", "res5b1_branch2a", "res6a_branch2b1"
    assert [layers[name].dilation[0] for name in names] == [1, 2, 2, 4]
