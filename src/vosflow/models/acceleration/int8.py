"""Linear layers in int8, which an x86 core multiplies twice as fast as its fastest floats."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from vosflow.models.acceleration.module_search import find_linear_layers
from vosflow.structures.types import Image

# Without VNNI, two products are summed in 16 bits, which larger weights would overflow. Every
# processor that has bf16 has VNNI.
MAX_QUANTIZED_WEIGHT = {torch.float32: 63, torch.bfloat16: 127}
# A channel that is near zero on the calibration image may be large on real images.
MIN_ACTIVATION_RANGE = 0.2
POINTWISE_GEOMETRY = [1, 1], [0, 0], [1, 1], 1  # stride, padding, dilation and groups


class Int8Linear(nn.Module):
    """Quantizes inputs dynamically. `calibration_inputs` only equalize channels, as in SmoothQuant."""

    def __init__(self, layer: nn.Linear, calibration_inputs: Tensor) -> None:
        super().__init__()
        self.dtype, self.bias = calibration_inputs.dtype, layer.bias
        weight, inputs = layer.weight.float(), calibration_inputs.float()
        activation_max = inputs.abs().amax(0).clamp_min(MIN_ACTIVATION_RANGE)
        self.smoothing_scale = (weight.abs().amax(0).clamp_min(1e-6) / activation_max).sqrt()
        smoothed = weight / self.smoothing_scale
        weight_max = smoothed.abs().amax(1).clamp_min(1e-12)
        self.weight_scales = weight_max / MAX_QUANTIZED_WEIGHT[self.dtype]
        quantized = smoothed.div_(self.weight_scales[:, None]).round_()
        # On AVX2, oneDNN's 1×1 convolution is up to a third faster than its matrix product.
        self.is_convolution = torch.backends.cpu.get_cpu_capability() == "AVX2"
        self.packed_weight = self._pack_weight(quantized.to(torch.int8))
        self.zero_points = torch.zeros(len(quantized), dtype=torch.long)
        # The bias absorbs the rounding error of the weights at the mean input.
        mean_input = inputs.mean(0)
        quantized_output = quantized @ (mean_input * self.smoothing_scale) * self.weight_scales
        self.corrected_bias = weight @ mean_input + layer.bias.float() - quantized_output

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2)
        # A second large buffer would cost as much as the multiplication.
        if rows.dtype == torch.float32:
            smoothed = rows * self.smoothing_scale
        else:
            smoothed = rows.float().mul_(self.smoothing_scale)
        minimum, maximum = map(float, torch.aminmax(smoothed))
        scale = max(max(maximum, 0) - min(minimum, 0), 1e-6) / 254
        zero_point = int(np.ceil(max(-minimum, 0) / scale))
        quantized = cv2.convertScaleAbs(smoothed.numpy(), alpha=1 / scale, beta=zero_point)
        outputs = self._multiply_rows(torch.from_numpy(quantized), scale, zero_point)
        return outputs.unflatten(0, tokens.shape[:-1])

    def _pack_weight(self, weight: Tensor) -> Tensor:
        if not self.is_convolution:
            return torch.ops.onednn.qlinear_prepack(weight, None)
        return torch.ops.onednn.qconv_prepack(
            weight[..., None, None], self.weight_scales, 1.0, 1, *POINTWISE_GEOMETRY, None
        )

    def _multiply_rows(self, rows: Tensor, scale: float, zero_point: int) -> Tensor:
        weights = self.packed_weight, self.weight_scales, self.zero_points, self.corrected_bias
        output_options: tuple[object, ...] = 1.0, 0, self.dtype, "none", [], ""
        if not self.is_convolution:
            return torch.ops.onednn.qlinear_pointwise(
                rows, scale, zero_point, *weights, *output_options
            )
        image = rows[None, None].permute(0, 3, 1, 2)
        outputs = torch.ops.onednn.qconv_pointwise(
            image, scale, zero_point, *weights, *POINTWISE_GEOMETRY, *output_options
        )
        return outputs[0, :, 0].T


def convert_to_int8(modules: Iterable[nn.Module], calibrate: Callable[[Image], object]) -> None:
    """Replaces the linear layers within `modules`, which `calibrate` must run on an image."""
    layers = find_linear_layers(modules)
    recorded_inputs: dict[nn.Module, Tensor] = {}
    for *_, layer in layers:
        layer.register_forward_pre_hook(
            lambda module, inputs: recorded_inputs.update({module: inputs[0]})
        )
    calibrate(_generate_dead_leaves_image())
    for parent, name, layer in layers:
        setattr(parent, name, Int8Linear(layer, recorded_inputs[layer].flatten(0, -2)))


def _generate_dead_leaves_image(size: int = 224) -> Image:
    """Draws overlapping disks of all sizes, whose statistics are near those of photographs."""
    rng, image = np.random.default_rng(0), np.zeros((size, size, 3), np.uint8)
    for radius in np.geomspace(size / 2, 2, 200):
        color = rng.integers(30, 200) + rng.integers(-30, 55, 3)
        cv2.circle(image, rng.integers(0, size, 2).tolist(), int(radius), color.tolist(), -1)
    return image
