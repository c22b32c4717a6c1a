"""The paper's wide ResNet-38, of which every layer is fine-tuned."""

from torch import Tensor

from vosflow.config.onavos import OnavosModelSettings
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.wide_resnet import WideResNetSegmenter
from vosflow.structures.types import Image


class WideResNetOnavosBackend:
    def __init__(self, settings: OnavosModelSettings, runtime: InferenceRuntime) -> None:
        self.settings, self.runtime = settings, runtime

    def encode(self, image: Image) -> Tensor:
        return self.runtime.normalize_images(image[None])

    def build(self) -> WideResNetSegmenter:
        network = WideResNetSegmenter(self.settings.upsampling)
        # Without `weights`, planning requires a checkpoint or an explicit random start.
        if path := self.runtime.checkpoints.get("weights"):
            network.load_published_weights(path)
        return network
