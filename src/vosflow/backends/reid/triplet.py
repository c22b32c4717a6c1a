"""The paper's embedding, trained with a triplet loss."""

from collections.abc import Sequence

import numpy as np

from vosflow.config.recipes import ReidRecipeSettings
from vosflow.config.reid import TripletReidSettings
from vosflow.models import checkpoints
from vosflow.models.reid import ReidNetwork, crop_object
from vosflow.models.runtime import InferenceRuntime
from vosflow.structures.types import Array, Image, Mask
from vosflow.utils.scheduler import call_batched


class TripletEmbedder:
    thread_safe = True

    def __init__(self, settings: TripletReidSettings, runtime: InferenceRuntime) -> None:
        self.runtime = runtime
        checkpoint = checkpoints.load_checkpoint(runtime.checkpoints["checkpoint"], ReidNetwork)
        self.network = ReidNetwork(ReidRecipeSettings.model_validate(checkpoint.settings).schedule)
        self.network.restore_checkpoint(checkpoint)
        self.network.to(runtime.device).requires_grad_(False).eval()

    async def embed(self, image: Image, masks: Sequence[Mask]) -> Array:
        """Returns (len(masks), 128) unit vectors."""
        crops = np.array([crop_object(image, mask, self.network.crop_size) for mask in masks])
        return await call_batched(self._embed_frames, crops)

    def _embed_frames(self, crops_by_frame: list[Array]) -> list[Array]:
        embeddings = self.network.embed_crops(np.concatenate(crops_by_frame), self.runtime)
        sections = embeddings.cpu().split([len(crops) for crops in crops_by_frame])
        return [section.numpy() for section in sections]
