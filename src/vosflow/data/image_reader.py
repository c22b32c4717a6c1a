"""Image files, as a viewer shows them."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags
from PIL import Image as PILImage

from vosflow.data.file_names import sort_file_names
from vosflow.data.intensity import IntensityRange, convert_to_rgb
from vosflow.data.limits import MAX_FRAMES, check_frame_count, check_frame_size
from vosflow.data.stack_reader import STACK_SUFFIXES, apply_orientation, open_stack
from vosflow.errors import VosflowError
from vosflow.structures.types import Array, Image, Shape

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
    | {".avif", ".jp2", ".pgm", ".ppm"}
)


class ImageHeader(NamedTuple):
    shape: Shape  # after the orientation is applied
    is_8_bit: bool
    frame_count: int = 1


def list_file_names(directory: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[str]:
    """List, unsorted, the files with one of `suffixes`, but not hidden ones such as ._0001.jpg."""
    endings, names = tuple(suffixes), []
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.lower().endswith(endings) and entry.name[0] != "." and not entry.is_dir():
                names.append(entry.name)
                if len(names) > MAX_FRAMES:
                    check_frame_count(directory, len(names))
    return names


def list_frame_names(directory: Path) -> list[str]:
    """List, unsorted, a directory's images or, if it has none, its .npy files."""
    return list_file_names(directory) or list_file_names(directory, frozenset({".npy"}))


def list_files(directory: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    """List the files that `list_file_names` names, in numeric order."""
    return [directory / name for name in sort_file_names(list_file_names(directory, suffixes))]


@contextmanager
def open_image(path: Path) -> Iterator[PILImage.Image]:
    """Open `path` with Pillow. A read error inside the block becomes VosflowError."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            PILImage.open(file) as image,
        ):
            check_frame_size(path, (image.height, image.width))
            yield image
    except (OSError, SyntaxError, ValueError, PILImage.DecompressionBombError) as error:
        cause = "not an image" if isinstance(error, PILImage.UnidentifiedImageError) else error
        raise VosflowError(f"{path}: cannot be read ({cause})") from error


def get_orientation(image: PILImage.Image) -> int:
    """Return the EXIF orientation, 1 to 8."""
    # The base class reads only the header, while a PNG's own method decodes all the pixels.
    orientation = PILImage.Image.getexif(image).get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def read_image_header(path: Path) -> ImageHeader:
    if path.suffix.lower() in STACK_SUFFIXES:
        with open_stack(path) as stack:
            return ImageHeader(stack.shape, stack.dtype == np.uint8, len(stack))
    with open_image(path) as image:
        shape = image.size if get_orientation(image) > 4 else (image.height, image.width)
        return ImageHeader(shape, not (_is_deep_gray(image) or _is_deep_color_png(image)))


def read_image_shape(path: Path) -> Shape:
    return read_image_header(path).shape


def read_pixels(path: Path) -> Array:
    """Read (height, width) or (height, width, 3) samples at the file's bit depth."""
    if path.suffix.lower() in STACK_SUFFIXES:
        with open_stack(path) as stack:
            return stack.read_pixels(0)
    with open_image(path) as image:
        orientation = get_orientation(image)
        if _is_deep_color_png(image):
            # Pillow would keep only the high byte.
            import imagecodecs

            try:
                pixels = imagecodecs.png_decode(path.read_bytes())
            except imagecodecs.PngError as error:
                raise ValueError(error) from error
            pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
        elif image.mode in ("RGB", "L") or _is_deep_gray(image):
            pixels = np.asarray(image)
        else:
            pixels = np.asarray(image.convert("RGB"))
        return apply_orientation(pixels, orientation)


def read_image(path: Path, intensity_range: IntensityRange | None = None) -> Image:
    """Read (height, width, 3) uint8 RGB. `intensity_range` scales samples of more than 8 bits."""
    return convert_to_rgb(read_pixels(path), intensity_range)


def _is_deep_gray(image: PILImage.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _is_deep_color_png(image: PILImage.Image) -> bool:
    tiles = getattr(image, "tile", None)
    is_color_png = image.format == "PNG" and not _is_deep_gray(image)
    return bool(is_color_png and tiles and str(tiles[0].args).endswith(";16B"))
