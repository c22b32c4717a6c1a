"""The ptlflow adapter, on a fake model with ptlflow's interface."""

import numpy as np
import pytest
import torch
from support.synthetic_data import generate_texture

from vosflow.backends import contracts
from vosflow.backends.flow import ptlflow
from vosflow.backends.flow.dis import DisFlowEstimator
from vosflow.config.flow import DisSettings, PtlflowSettings
from vosflow.errors import VosflowError
from vosflow.models.runtime import InferenceRuntime


class FakeFlowModel(torch.nn.Linear):
    """Estimates flow from the last channel alone, which is red in ptlflow's BGR order."""

    def forward(self, inputs):
        pair = inputs["images"][0]
        assert pair.shape == (2, 3, 128, 192)
        source, target = (
            np.uint8(255 * image[2].numpy())[..., None].repeat(3, 2) for image in pair
        )
        flow = DisFlowEstimator(DisSettings(), InferenceRuntime("cpu")).estimate(source, target)
        return {"flows": torch.tensor(flow).permute(2, 0, 1)[None, None]}


@pytest.fixture
def create_estimator(tmp_path, monkeypatch):
    monkeypatch.setattr(ptlflow, "build_flow_model", lambda _: FakeFlowModel(1, 1))

    def create_with_state(state):
        torch.save({"state_dict": state}, path := tmp_path / "pwc.ckpt")
        runtime = InferenceRuntime("cpu", "fp32", {"checkpoint": path})
        return ptlflow.PtlflowEstimator(PtlflowSettings(), runtime)

    return create_with_state


def test_flow_has_the_direction_and_units_of_the_frame(create_estimator):
    estimator = create_estimator(FakeFlowModel(1, 1).state_dict())
    contracts.check_flow(estimator, generate_texture(0, (80, 136), (1, 0, 0)), (4, -3))


def test_missing_weights_are_an_error(create_estimator):
    with pytest.raises(VosflowError, match="does not fit"):
        create_estimator({})
