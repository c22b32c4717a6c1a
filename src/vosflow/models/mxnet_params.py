"""Reads MXNet's `.params` files, in which the wide ResNet-38's weights are published.

MXNet has no build for current Python versions. The layout is that of its NDArray::Save.
"""

import math
import struct
from pathlib import Path

import numpy as np

from vosflow.errors import VosflowError
from vosflow.structures.types import Array

LIST_MAGIC = 0x112
# The oldest format has no magic number: an array starts with its dimension count.
ARRAY_V1_MAGIC, ARRAY_V2_MAGIC = 0xF993FAC8, 0xF993FAC9
FLOAT32_FLAG = 0


def read_mxnet_params(path: Path) -> dict[str, Array]:
    """Returns the float32 arrays by name, without the `arg:` and `aux:` prefixes."""
    reader = _BufferReader(path.read_bytes())
    try:
        magic, _reserved, array_count = reader.read_values("3Q")
        if magic != LIST_MAGIC:
            raise ValueError(f"the magic number is {magic:#x}")
        arrays = [reader.read_array() for _ in range(array_count)]
        (name_count,) = reader.read_values("Q")
        names = [reader.read_string().rpartition(":")[2] for _ in range(name_count)]
        return dict(zip(names, arrays, strict=True))
    except (struct.error, ValueError, OverflowError) as error:
        raise VosflowError(f"{path.resolve()}: not an MXNet .params file ({error})") from error


class _BufferReader:
    def __init__(self, buffer: bytes) -> None:
        self.buffer, self.offset = buffer, 0

    def read_values(self, format_codes: str) -> tuple[int, ...]:
        values = struct.unpack_from(f"<{format_codes}", self.buffer, self.offset)
        self.offset += struct.calcsize(f"<{format_codes}")
        return values

    def read_string(self) -> str:
        (length,) = self.read_values("Q")
        return bytes(self.read_values(f"{length}B")).decode()

    def read_array(self) -> Array:
        (header,) = self.read_values("I")
        if header == ARRAY_V2_MAGIC:
            self.read_values("i")  # the storage type, which is dense for weights
        if header in (ARRAY_V1_MAGIC, ARRAY_V2_MAGIC):
            (dimension_count,) = self.read_values("I")
            shape = self.read_values(f"{dimension_count}q")
        else:
            shape = self.read_values(f"{header}I")
        _device_type, _device_id, type_flag = self.read_values("3i")
        if type_flag != FLOAT32_FLAG:
            raise ValueError(f"an array has type flag {type_flag}, not float32")
        array = np.frombuffer(self.buffer, "<f4", math.prod(shape), self.offset)
        self.offset += array.nbytes
        return array.reshape(shape)
