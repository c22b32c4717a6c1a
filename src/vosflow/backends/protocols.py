"""What a backend of each stage provides. Its constructor takes its settings and an InferenceRuntime.

A method that returns `MaybeAwaitable` may be a plain function. To be batched across objects, frames
and videos, define it with `async def`, await `utils.scheduler.call_batched`, and set the class
attribute `thread_safe = True`, which also lets several threads call the backend at once.
"""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from vosflow.structures.detection import Detection
from vosflow.structures.types import Array, Box, Image, Mask
from vosflow.utils.scheduler import MaybeAwaitable


class ObjectTracker(Protocol):
    """Detects one object. `copy.copy` must return a snapshot, which is used to undo a step."""

    def detect(
        self, features: Any, predicted_box: Box | None, /
    ) -> MaybeAwaitable[list[Detection]]:
        """Returns candidates, best first. `predicted_box` is from optical flow, if in view."""

    def reset_memory(self, observations: Sequence[tuple[Any, Mask]], /) -> MaybeAwaitable[None]:
        """Replaces all memory but the prompt with these (features, mask) pairs, oldest first."""


@runtime_checkable
class SupportsExclusion(Protocol):
    """An ObjectTracker that can search again after it has collapsed onto another object."""

    def detect_outside(self, features: Any, excluded: Mask, /) -> MaybeAwaitable[list[Detection]]:
        """Like `detect` on the whole frame, but ignores the pixels in `excluded`."""


class ConditionalDetector(Protocol):
    def encode(self, image: Image, /) -> MaybeAwaitable[Any]:
        """Returns the features that all objects on a frame share."""

    def create_tracker(self, features: Any, prompt_mask: Mask, /) -> MaybeAwaitable[ObjectTracker]:
        """Returns a tracker for the object that `prompt_mask` marks on the encoded frame."""


@runtime_checkable
class SupportsRegions(Protocol):
    """A ConditionalDetector that can save work away from the objects."""

    def encode_regions(self, image: Image, expected: Sequence[Detection], /) -> MaybeAwaitable[Any]:
        """Like `encode`, given the box that each object probably lies in, with its last scores."""


class MaskRefiner(Protocol):
    """Segments one object. `copy.copy` must return a snapshot of its memory, if it has any."""

    def refine(
        self, image: Image, detections: Sequence[Detection], /
    ) -> MaybeAwaitable[list[Detection]]:
        """Returns one result with a mask for each detection, which may have only a box."""

    def reset_memory(self, observations: Sequence[tuple[Image, Mask]], /) -> MaybeAwaitable[None]:
        """Replaces all memory but the prompt with these (image, mask) pairs, oldest first."""


@runtime_checkable
class SupportsPrefetch(Protocol):
    """A MaskRefiner that can start the work that does not depend on its memory."""

    def prefetch(self, image: Image, detections: Sequence[Detection], /) -> None:
        """Announces a later call of `refine` with the same arguments."""


class Segmenter(Protocol):
    def create_refiner(
        self, image: Image, prompt_mask: Mask, seed: int, /
    ) -> MaybeAwaitable[MaskRefiner]:
        """Returns a refiner fine-tuned on `prompt_mask`, with randomness drawn from `seed`."""


class FlowEstimator(Protocol):
    def estimate(self, source: Image, target: Image, /) -> Array:
        """Returns (height, width, 2): each `source` pixel's (x, y) offset to `target`, in pixels."""


class ReidEmbedder(Protocol):
    def embed(self, image: Image, masks: Sequence[Mask], /) -> MaybeAwaitable[Array]:
        """Returns one unit vector for each mask. L2 distance measures dissimilarity."""
