"""The sizes above which input is refused, before any model loads."""

from vosflow.errors import VosflowError
from vosflow.structures.types import Shape

MAX_PIXELS = 8192 * 4352
MAX_FRAMES = 200_000
MAX_OBJECT_ID = 254
MAX_ANNOTATION_BYTES = 256 << 20


def format_size(shape: tuple[int, ...]) -> str:
    """Format a (height, width, ...) shape as width×height."""
    return f"{shape[1]}×{shape[0]}"


def check_frame_size(origin: object, shape: Shape) -> None:
    if shape[0] * shape[1] > MAX_PIXELS:
        raise VosflowError(
            f"{origin}: {format_size(shape)} is over the limit of {MAX_PIXELS:,} pixels"
        )


def check_frame_count(origin: object, frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise VosflowError(f"{origin}: over the limit of {MAX_FRAMES:,} frames")


def check_object_count(origin: object, object_count: int) -> None:
    if object_count > MAX_OBJECT_ID:
        raise VosflowError(
            f"{origin}: {object_count} objects are over the limit of {MAX_OBJECT_ID} objects"
        )
