"""The ReID network: a timm backbone, two hidden layers and a 128-dimensional output."""

from typing import cast

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vosflow.config.training import ReidTrainingSettings
from vosflow.models.checkpoints import CheckpointedNetwork
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures import box_ops
from vosflow.structures.types import Array, Image, Mask

HIDDEN_SIZE = 500
EMBEDDING_SIZE = 128
BOX_SCALE = 1.2


class ReidNetwork(nn.Sequential, CheckpointedNetwork):
    checkpoint_name = "Reid"

    def __init__(self, settings: ReidTrainingSettings) -> None:
        backbone = timm.create_model(settings.architecture, num_classes=0)
        feature_size = cast(int, backbone.num_features)
        layers: list[nn.Module] = [backbone]
        for input_size in feature_size, HIDDEN_SIZE:
            layers += [nn.Linear(input_size, HIDDEN_SIZE), nn.BatchNorm1d(HIDDEN_SIZE), nn.ReLU()]
        super().__init__(*layers, nn.Linear(HIDDEN_SIZE, EMBEDDING_SIZE))
        self.crop_size = settings.side
        self._initialize_as_projection(feature_size)

    def embed_crops(self, crops: Array, runtime: InferenceRuntime) -> Tensor:
        """Maps (batch, size, size, 3) uint8 crops to (batch, 128) unit vectors."""
        with runtime.autocast():
            embeddings = self(self.normalization.normalize_images(crops, runtime))
        return F.normalize(embeddings.float())

    def _initialize_as_projection(self, feature_size: int) -> None:
        """Each ReLU passes both signs of a feature, which preserves the backbone's distances."""
        linear_layers = [layer for layer in self if isinstance(layer, nn.Linear)]
        signs = torch.cat([torch.eye(HIDDEN_SIZE // 2), -torch.eye(HIDDEN_SIZE // 2)])
        projection = nn.init.orthogonal_(torch.empty(HIDDEN_SIZE // 2, feature_size))
        weights = signs @ projection, signs @ signs.T, signs.T[:EMBEDDING_SIZE]
        for layer, weight in zip(linear_layers, weights, strict=True):
            layer.load_state_dict({"weight": weight, "bias": torch.zeros(len(weight))})


def crop_object(image: Image, mask: Mask, size: int) -> Image:
    """Returns the mask's box, enlarged by BOX_SCALE and resized to (size, size, 3)."""
    box = box_ops.mask_to_box(mask)
    margin = (BOX_SCALE - 1) / 2 * box_ops.get_size(box)
    return box_ops.crop_image(image, box_ops.expand_box(box, margin, image.shape[:2]), (size, size))
