"""PWC-Net, or another of ptlflow's networks, with its published weights."""

import numpy as np
from torch import nn

from vosflow.config.flow import PtlflowSettings
from vosflow.models import checkpoints
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image

SIZE_DIVISOR = 64


def build_flow_model(architecture: str) -> nn.Module:
    import ptlflow

    return ptlflow.get_model(architecture)


class PtlflowEstimator:
    def __init__(self, settings: PtlflowSettings, runtime: InferenceRuntime) -> None:
        self.runtime, self.network = runtime, build_flow_model(settings.architecture)
        state = checkpoints.read_state(runtime.checkpoints["checkpoint"]).get("state_dict", {})
        checkpoints.load_state_checked(self.network, state, settings.checkpoint)
        self.network.to(runtime.device).requires_grad_(False).eval()

    def estimate(self, source: Image, target: Image) -> Array:
        """Returns the (height, width, 2) offsets from `source` to `target`, as (x, y) in pixels."""
        height, width = source.shape[:2]
        input_shape = height + -height % SIZE_DIVISOR, width + -width % SIZE_DIVISOR
        # ptlflow takes BGR from 0 to 1, as (batch, 2, 3, height, width).
        pair = [box_ops.resize_image(image, input_shape)[..., ::-1] for image in (source, target)]
        images = self.runtime.to_device(np.array(pair)).permute(0, 3, 1, 2)[None] / 255
        flow = self.network({"images": images})["flows"][0, 0].permute(1, 2, 0).cpu().numpy()
        vector_scale = np.array([width / input_shape[1], height / input_shape[0]], np.float32)
        return box_ops.resize_image(flow, (height, width)) * vector_scale
