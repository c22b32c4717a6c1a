"""The interface that the annotator's preview and the `prompts` stage share."""

from typing import Protocol

from vosflow.data.prompts import Prompt
from vosflow.structures.types import Image, Mask


class ImagePredictor[Features](Protocol):
    def encode(self, image: Image) -> Features:
        """Compute the features that all prompts on one (height, width, 3) RGB frame share."""

    def predict_mask(self, features: Features, prompt: Prompt) -> Mask:
        """Return the (height, width) mask for the prompt's box and points.

        If the prompt also has a mask, the points refine that mask.
        """
