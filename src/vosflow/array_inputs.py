"""Arrays, tensors and PIL images, stored as files that the workflow's jobs can read.

Each file is named by its content, so that equal inputs share their cached results.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps, ImageSequence

from vosflow.data import image_reader
from vosflow.data.limits import MAX_FRAMES, MAX_OBJECT_ID, MAX_PIXELS
from vosflow.errors import VosflowError
from vosflow.structures.palette import PALETTE
from vosflow.structures.types import Array, Labels
from vosflow.utils.atomic_write import atomic_write
from vosflow.utils.hashing import hash_values

type AnyPath = str | os.PathLike[str]
type ImageLike = ArrayLike | Image.Image
type FramesLike = ImageLike | Iterable[ImageLike | AnyPath]

CHANNEL_COUNTS = 1, 3, 4
VOID_LABEL = 255


def convert_to_array(value: Any, parameter: str) -> Array:
    """Return a numeric array. A torch tensor may be on any device, or require gradients."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        # NumPy has no bfloat16.
        value = (value.float() if value.is_floating_point() else value).numpy()
    elif isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [convert_to_array(item, parameter) for item in value]
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise VosflowError(f"{parameter}: the items have different shapes") from error
    if array.dtype.kind not in "buif":
        raise VosflowError(f"{parameter}: expected numbers, but got {type(value).__name__}")
    return array


def convert_to_builtin(value: Any, parameter: str) -> Any:
    """Replace arrays, tensors and NumPy scalars at any depth with lists and Python scalars."""
    if isinstance(value, Mapping):
        return {key: convert_to_builtin(item, f"{parameter}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert_to_builtin(item, parameter) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return convert_to_array(value, parameter).tolist() if hasattr(value, "__array__") else value


def store_frames(frames: FramesLike, directory: Path) -> Path:
    """Stream the frames into `directory`/frames-<hash>.npy, holding one at a time."""
    images = _iter_frames(frames)
    first_image = next(images, None)
    if first_image is None:
        raise VosflowError("video: has no frames")
    header = np.lib.format.header_data_from_array_1_0(first_image[None])
    digest = hashlib.sha256(str(header).encode())
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        temporary_path = Path(temporary_directory, "frames.npy")
        with temporary_path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for index, image in enumerate(chain([first_image], images)):
                _check_frame(image, index, first_image)
                digest.update(image.data)
                file.write(image.data)
            # NumPy pads the header, so that the first axis can grow in place.
            header["shape"] = (index + 1, *first_image.shape)
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)
        path = directory / f"frames-{digest.hexdigest()[:12]}.npy"
        # An existing file keeps its timestamps, which running jobs check.
        if not path.exists():
            temporary_path.replace(path)
    return path


def _iter_frames(frames: Any) -> Iterator[Array]:
    if isinstance(frames, Image.Image):
        frames = ImageSequence.Iterator(frames)
    shape = tuple(getattr(frames, "shape", ()))
    is_single_image = len(shape) == 2 or (len(shape) == 3 and shape[-1] in CHANNEL_COUNTS)
    if is_single_image:
        raise VosflowError(
            f"video: shape {shape} is one image; expected (frames, height, width, 3)"
        )
    try:
        iterator = iter(frames)
    except TypeError as error:
        raise VosflowError(
            f"video: expected a path or a sequence of frames, but got {type(frames).__name__}"
        ) from error
    return (_convert_frame(frame, f"video[{index}]") for index, frame in enumerate(iterator))


def _convert_frame(frame: Any, parameter: str) -> Array:
    """Return a C-contiguous array of shape (height, width) or (height, width, 3)."""
    if isinstance(frame, str | os.PathLike):
        frame = image_reader.read_image(Path(frame))
    elif isinstance(frame, Image.Image):
        frame = ImageOps.exif_transpose(frame)
        frame = frame if frame.mode.startswith(("I", "F")) else frame.convert("RGB")
    image = convert_to_array(frame, parameter)
    if image.ndim == 3 and image.shape[-1] not in CHANNEL_COUNTS:
        image = np.moveaxis(image, 0, -1) if len(image) in CHANNEL_COUNTS else image
    if not image.size or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise VosflowError(
            f"{parameter}: has shape {image.shape}; expected (height, width), "
            "(height, width, channels) or (channels, height, width), with 1, 3 or 4 channels"
        )
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise VosflowError(
            f"{parameter}: shape {image.shape} is over the limit of {MAX_PIXELS:,} pixels"
        )
    if image.ndim == 3:
        image = image[..., 0] if image.shape[2] == 1 else image[..., :3]
    return np.ascontiguousarray(image)


def _check_frame(image: Array, index: int, first_image: Array) -> None:
    if index >= MAX_FRAMES:
        raise VosflowError(f"video: over the limit of {MAX_FRAMES:,} frames")
    if (image.shape, image.dtype) != (first_image.shape, first_image.dtype):
        raise VosflowError(
            f"video[{index}]: is {image.dtype} of shape {image.shape}, but video[0] is "
            f"{first_image.dtype} of shape {first_image.shape}"
        )


def store_mask(mask: ImageLike, directory: Path, parameter: str) -> Path:
    """Write the mask to `directory`/mask-<hash>/mask.png, which is read like any mask file."""
    if isinstance(mask, Image.Image) and mask.mode not in ("F", "I"):
        image = ImageOps.exif_transpose(mask)
        image = image.convert("RGB") if image.mode in ("CMYK", "YCbCr", "HSV") else image
    else:
        image = _convert_mask(convert_to_array(mask, parameter), parameter)
    content = hashlib.sha256(image.tobytes()).hexdigest()
    key = hash_values(content, image.mode, image.size, image.getpalette(), image.info)
    # A number in the file's name would be read as a frame number.
    path = directory / f"mask-{key}" / "mask.png"
    if not path.exists():
        with atomic_write(path) as temporary_path:
            image.save(temporary_path, "PNG")
    return path


def _convert_mask(array: Array, parameter: str) -> Image.Image:
    shape = array.shape
    if array.ndim == 4 and shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 3 and shape[-1] == 1:
        array = array[..., 0]
    if array.ndim == 3 and shape[-1] in (3, 4) and array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.ndim not in (2, 3) or not array.size:
        raise VosflowError(
            f"{parameter}: has shape {shape}; expected (height, width) or (objects, height, width)"
        )
    if array.ndim == 3 and len(array) > 1:
        labels = _merge_instances(array, parameter)
    else:
        labels = _convert_labels(array.reshape(array.shape[-2:]), parameter)
    if not labels.any():
        raise VosflowError(f"{parameter}: the mask is empty")
    image = Image.fromarray(labels)
    image.putpalette(PALETTE.tobytes())
    return image


def _convert_labels(values: Array, parameter: str) -> Labels:
    """Interpret (height, width) values: IDs if integral, and otherwise probabilities or logits."""
    if not np.isfinite(values).all():
        raise VosflowError(f"{parameter}: contains NaN or infinity")
    if values.dtype.kind == "f" and not np.array_equal(values, values.round()):
        if values.min() >= 0 and values.max() > 1:
            raise VosflowError(f"{parameter}: has fractional values above 1; expected object IDs")
        return (values > (0 if values.min() < 0 else 0.5)).astype(np.uint8)
    if values.min() < 0 or values.max() > VOID_LABEL:
        raise VosflowError(
            f"{parameter}: has values from {values.min()} to {values.max()}; expected 0 for the "
            f"background and object IDs from 1 to {MAX_OBJECT_ID}"
        )
    labels = values.astype(np.uint8)
    is_void = labels == VOID_LABEL
    # Beside object IDs, 255 is void, as in DAVIS. Alone, it is the foreground of a binary mask.
    return labels * ~is_void if labels[~is_void].any() else is_void.astype(np.uint8)


def _merge_instances(masks: Array, parameter: str) -> Labels:
    """Give mask i of (objects, height, width) the ID i + 1. The smaller mask wins an overlap."""
    if len(masks) > MAX_OBJECT_ID:
        raise VosflowError(f"{parameter}: {len(masks)} masks are over the limit of {MAX_OBJECT_ID}")
    instances = []
    for index, values in enumerate(masks):
        instance_labels = _convert_labels(values, f"{parameter}[{index}]")
        if len(np.unique(instance_labels[instance_labels > 0])) != 1:
            raise VosflowError(f"{parameter}[{index}]: expected the mask of exactly one object")
        instances.append(instance_labels > 0)
    labels = np.zeros(masks.shape[1:], np.uint8)
    for index in np.argsort([-instance.sum() for instance in instances], kind="stable").tolist():
        labels[instances[index]] = index + 1
    if hidden_ids := set(range(1, len(masks) + 1)) - set(np.unique(labels).tolist()):
        raise VosflowError(f"{parameter}[{min(hidden_ids) - 1}]: other masks cover it completely")
    return labels
