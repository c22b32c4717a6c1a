"""File names with bytes that are not UTF-8, in JSON and in messages."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

# Python decodes each byte of a file name that is not UTF-8 as one of these surrogates.
_SURROGATE = re.compile("[\udc80-\udcff]")
# No file name contains NUL, so it can introduce such a byte in JSON.
_ENCODED_BYTE = re.compile("\0([89a-f][0-9a-f])")


def _encode_surrogates(value: str | Path) -> str:
    # fspath raises for a list, which makes pydantic try the next member of a union.
    return _SURROGATE.sub(lambda match: f"\0{ord(match[0]) & 0xFF:x}", os.fspath(value))


def _decode_surrogates(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _ENCODED_BYTE.sub(lambda match: chr(0xDC00 + int(match[1], 16)), value)


SURROGATE_DECODER = BeforeValidator(_decode_surrogates)
SURROGATE_ENCODER = PlainSerializer(_encode_surrogates, return_type=str, when_used="json")
SerializableText = Annotated[str, SURROGATE_DECODER, SURROGATE_ENCODER]
SerializablePath = Annotated[Path, SURROGATE_DECODER, SURROGATE_ENCODER]


def escape_file_name(text: str) -> str:
    """Replace each byte that is not UTF-8 with %XX, so that `text` can be printed and stored."""
    return _SURROGATE.sub(lambda match: f"%{ord(match[0]) & 0xFF:X}", text)
