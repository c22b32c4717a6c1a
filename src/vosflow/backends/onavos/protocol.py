"""What the OnAVOS loop needs from a backend."""

from typing import Protocol

from vosflow.models.onavos_network import OnavosNetwork
from vosflow.structures.types import Image


class OnavosBackend[Features](Protocol):
    """Constructed from (OnavosModelSettings, InferenceRuntime)."""

    def encode(self, image: Image) -> Features:
        """Runs the frozen part of the network on a (height, width, 3) uint8 image."""

    def build(self) -> OnavosNetwork:
        """Returns a new trainable network, whose input is the result of `encode`."""
