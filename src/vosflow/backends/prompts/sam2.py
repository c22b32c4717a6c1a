"""SAM 2.1 as an image predictor."""

import numpy as np

from vosflow.backends.prompts.interactive import Hypotheses, InteractivePredictor
from vosflow.config.detections import Sam2ModelSettings
from vosflow.data.prompts_file import SparsePrompt
from vosflow.models.runtime import InferenceRuntime
from vosflow.models.sam2.mask_decoder import BOX_CORNERS, NEGATIVE_POINT, POSITIVE_POINT
from vosflow.models.sam2.model import FeatureMap, Sam2Model
from vosflow.structures.types import Array, Image
from vosflow.utils.scheduler import run_coroutine


class Sam2ImagePredictor(InteractivePredictor[FeatureMap]):
    def __init__(self, settings: Sam2ModelSettings, runtime: InferenceRuntime) -> None:
        self.model = Sam2Model(settings.model, runtime)
        self.input_size = self.model.image_size

    def _encode(self, image: Image) -> FeatureMap:
        return run_coroutine(self.model.encode_image(image))

    def _decode(
        self, embedding: FeatureMap, clicks: SparsePrompt, prior_logits: Array | None
    ) -> Hypotheses:
        corners = [clicks.box[:2], clicks.box[2:]] if clicks.box else []
        labels = [
            *BOX_CORNERS[: len(corners)],
            *[POSITIVE_POINT] * len(clicks.points),
            *[NEGATIVE_POINT] * len(clicks.exclude),
        ]
        coordinates = np.array([*corners, *clicks.points, *clicks.exclude]).reshape(-1, 2)
        points, selection = (
            np.column_stack([coordinates, labels]),
            embedding.layout.select_computed(),
        )
        prediction = run_coroutine(
            self.model.predict_masks(
                embedding, selection, points=points, mask_prompt=prior_logits, is_first_frame=True
            )
        )
        return Hypotheses(prediction.logits, prediction.predicted_ious)
