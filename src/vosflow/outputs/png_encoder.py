"""PNG encoding."""

import zlib
from io import BytesIO

from PIL import Image as Pillow

from vosflow.structures.palette import PALETTE
from vosflow.structures.types import Array, Labels


def encode_labels(labels: Labels) -> bytes:
    """Encode object ids as an indexed image."""
    image, buffer = Pillow.fromarray(labels), BytesIO()
    image.putpalette(PALETTE.tobytes())
    image.save(buffer, "PNG", compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def encode_png(pixels: Array) -> bytes:
    """Encode uint8 gray, RGB or RGBA `pixels`."""
    from imagecodecs import PNG, png_encode

    # Pillow tries every filter on every row, which takes five times as long for 10% fewer bytes.
    return bytes(png_encode(pixels, 1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.UP))
