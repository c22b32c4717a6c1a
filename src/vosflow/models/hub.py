"""Pretrained weights, from huggingface.co or a directory. Imports no torch."""

from pathlib import Path
from typing import Any

from vosflow.errors import VosflowError
from vosflow.utils.hashing import hash_file, hash_values

PINNED_REVISIONS = {
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "facebook/sam2.1-hiera-small": "ee5bba1d82bb8749febdf90f45e84b687142ba03",
    "facebook/sam2.1-hiera-large": "665f8e2ad61cf5f53d65644ff27c8ee525124610",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
FILES = CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"


def get_revision(model: str) -> str:
    """Returns an identifier of the weights, without downloading them."""
    if Path(model).is_dir():
        return hash_values([hash_file(_fetch_file(model, name)) for name in FILES])
    return PINNED_REVISIONS.get(model) or _fetch_file(model, CONFIG_FILE).parent.name


def fetch_model(model: str) -> Path:
    """Returns the directory that holds the model. Once it is cached, this needs no network."""
    config, _weights = (_fetch_file(model, name) for name in FILES)
    return config.parent


def load_tensors(model: str) -> dict[str, Any]:
    from safetensors.torch import load_file

    return load_file(fetch_model(model) / WEIGHTS_FILE)


def load_backbone_state(model: str) -> dict[str, Any]:
    """Returns a convolutional backbone's tensors, from a timm model or from within DETR."""
    state = load_tensors(model)
    stem = min((name for name in state if name.endswith("conv1.weight")), key=len, default="")
    prefix = stem.removesuffix("conv1.weight") if "backbone" in stem else ""
    return {name.removeprefix(prefix): value for name, value in state.items()}


def _fetch_file(model: str, name: str) -> Path:
    if Path(model).is_dir():
        if not (Path(model) / name).is_file():
            raise VosflowError(f"Model directory {model} has no {name}.")
        return Path(model) / name
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name, revision=PINNED_REVISIONS.get(model))
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(model, name, revision=PINNED_REVISIONS.get(model)))
    except Exception as error:  # The hub's errors share no base class with its HTTP client's.
        raise VosflowError(
            f"the model {model} could not be downloaded ({type(error).__name__}). Check its name "
            f"and the connection, or give a directory that holds {' and '.join(FILES)} instead."
        ) from error
