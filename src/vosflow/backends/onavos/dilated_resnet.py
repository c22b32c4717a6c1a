"""The paper's method on a pretrained ResNet-50 from the hub, of which every layer is fine-tuned."""

from torch import Tensor

from vosflow.config.onavos import OnavosModelSettings
from vosflow.models import checkpoints, hub
from vosflow.models.dilated_resnet import DilatedResNetSegmenter
from vosflow.models.normalization import read_normalization
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Image


class DilatedResNetOnavosBackend:
    def __init__(self, settings: OnavosModelSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.runtime = settings, runtime
        self.normalization = read_normalization(settings.resnet50.model)

    def encode(self, image: Image) -> Tensor:
        return self.normalization.normalize_images(image[None], self.runtime)

    def build(self) -> DilatedResNetSegmenter:
        network = DilatedResNetSegmenter(self.settings.upsampling)
        model_name = self.settings.resnet50.model
        state = hub.load_backbone_state(model_name)
        checkpoints.load_state_checked(network.backbone, state, model_name)
        return network
