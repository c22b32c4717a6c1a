"""Builds frozen layers straight from a safetensors file.

Importing transformers and initializing its modules takes longer than tracking a short video.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from vosflow.errors import VosflowError
from vosflow.models import hub
from vosflow.models.runtime import InferenceRuntime


class Linear(nn.Linear):
    """Skips random initialization, which on the meta device imports SymPy."""

    def reset_parameters(self) -> None:
        pass


class Conv2d(nn.Conv2d):
    """Skips random initialization, like `Linear`."""

    def reset_parameters(self) -> None:
        pass


@dataclass(frozen=True)
class PretrainedWeights:
    """The tensors of a checkpoint whose names start with `prefix`."""

    model_name: str
    config: dict[str, Any]
    state: dict[str, Tensor]
    runtime: InferenceRuntime
    prefix: str = ""

    @staticmethod
    def load(model_name: str, model_type: str, runtime: InferenceRuntime) -> "PretrainedWeights":
        """`model_type` is the value that the model's config.json must have."""
        config = json.loads((hub.fetch_model(model_name) / hub.CONFIG_FILE).read_bytes())
        if config.get("model_type") != model_type:
            raise VosflowError(f"{model_name} does not hold the weights of a {model_type} model.")
        return PretrainedWeights(model_name, config, hub.load_tensors(model_name), runtime)

    def __getitem__(self, name: str) -> "PretrainedWeights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return any(key.startswith(f"{self.prefix}{name}.") for key in self.state)

    def iter_numbered(self, name: str) -> Iterator["PretrainedWeights"]:
        """Yields the children `name.0`, `name.1`, ... of a module list."""
        index = 0
        while f"{name}.{index}" in self:
            yield self[f"{name}.{index}"]
            index += 1

    def read_tensor(self, name: str) -> Tensor:
        """Returns a tensor in float32 on the host."""
        if self.prefix + name not in self.state:
            raise VosflowError(f"{self.model_name} has no tensor named {self.prefix}{name}.")
        return self.state[self.prefix + name].float()

    def load_tensor(self, name: str) -> Tensor:
        return self.to_device(self.read_tensor(name))

    def to_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.runtime.device, self.runtime.dtype)

    def read_affine(self, name: str) -> tuple[Tensor, Tensor]:
        """Returns the weight and bias of layer `name`, in float32 on the host."""
        return self.read_tensor(f"{name}.weight"), self.read_tensor(f"{name}.bias")

    def load_linear(self, *names: str) -> nn.Linear:
        """Loads linear layers or 1×1 convolutions of one input as one layer, outputs concatenated."""
        weights, biases = zip(*map(self.read_affine, names), strict=True)
        if len(names) == 1:
            return self.build_linear(weights[0], biases[0])
        return self.build_linear(torch.cat(weights), torch.cat(biases))

    def build_linear(self, weight: Tensor, bias: Tensor) -> nn.Linear:
        weight = weight.flatten(1)
        return self._assign(Linear(weight.shape[1], len(weight), device="meta"), weight, bias)

    def load_layer_norm(self, name: str, eps: float = 1e-5) -> nn.LayerNorm:
        weight, bias = self.read_affine(name)
        return self._assign(nn.LayerNorm(len(weight), eps, device="meta"), weight, bias)

    def load_convolution(self, name: str, stride: int, padding: int = 0) -> nn.Conv2d:
        return self.build_convolution(*self.read_affine(name), stride, padding)

    def build_convolution(
        self, weight: Tensor, bias: Tensor, stride: int, padding: int = 0, groups: int = 1
    ) -> nn.Conv2d:
        out_channels, group_channels, size, _ = weight.shape
        in_channels = group_channels * groups
        layer = Conv2d(in_channels, out_channels, size, stride, padding, 1, groups, device="meta")
        return self._assign(layer, weight.contiguous(memory_format=torch.channels_last), bias)

    def _assign[T: nn.Module](self, layer: T, weight: Tensor, bias: Tensor) -> T:
        layer.weight = nn.Parameter(self.to_device(weight), requires_grad=False)
        layer.bias = nn.Parameter(self.to_device(bias), requires_grad=False)
        return layer
