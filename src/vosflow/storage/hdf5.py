"""Tables in HDF5: a group for each table, and a dataset for each column."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vosflow.errors import VosflowError
from vosflow.structures.table import Table
from vosflow.structures.types import Array
from vosflow.utils.atomic_write import atomic_write

FORMAT_VERSION = 1
FILTERS = {"compression": "gzip", "shuffle": True, "fletcher32": True}
METADATA_DATASET = "about"


class CorruptFileError(VosflowError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: missing or damaged")
        self.path = path


class _DeferredErrorFile(io.FileIO):
    """Raises write errors on closing, because HDF5 crashes the process when a write fails."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        try:
            while remaining:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.error = error
        return size or 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error


@contextmanager
def create_file(path: Path, metadata: Mapping[str, Any] | None = None) -> Iterator[h5py.File]:
    """Write an HDF5 file atomically, with no timestamps and no HDF5 lock."""
    with (
        atomic_write(path) as temporary_path,
        _DeferredErrorFile(temporary_path, "w+") as raw_file,
        h5py.File(raw_file, "w", libver=("v110", "v110")) as file,
    ):
        file.attrs["format_version"] = FORMAT_VERSION
        if metadata is not None:
            encoded = _encode_text(json.dumps(metadata, sort_keys=True))
            file.create_dataset(METADATA_DATASET, data=encoded, **FILTERS)
        yield file


@contextmanager
def open_file(path: Path) -> Iterator[h5py.File]:
    with translate_read_errors(path):
        file = h5py.File(path, "r", locking=False)
    with file:
        with translate_read_errors(path):
            version = file.attrs["format_version"]
        if version > FORMAT_VERSION:
            raise VosflowError(f"{path}: written by a newer vosflow (format {version})")
        yield file


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert the exceptions that h5py raises for a damaged file to CorruptFileError."""
    try:
        yield
    except (OSError, KeyError, RuntimeError) as error:
        raise CorruptFileError(path) from error


def add_table(parent: h5py.Group, table: Table) -> None:
    """Store `table` in a subgroup of `parent` that is named after its class, in lower case."""
    group = parent.create_group(type(table).__name__.lower())
    for column in fields(table):
        values = getattr(table, column.name)
        if values.dtype == object:
            # HDF5's variable-length strings get neither compression nor checksums.
            values = _encode_text("".join(f"{text}\n" for text in values))
        dataset = group.create_dataset(column.name, data=values, **(FILTERS if values.size else {}))
        describe_dataset(dataset, column.metadata.get("description"), column.metadata.get("unit"))


def describe_dataset(dataset: h5py.Dataset, description: str | None, unit: str | None) -> None:
    for name, text in ("description", description), ("unit", unit):
        if text:
            dataset.attrs[name] = np.array(
                text.encode(), h5py.string_dtype(length=len(text.encode()))
            )


def write_tables(path: Path, metadata: Mapping[str, Any], *tables: Table) -> None:
    with create_file(path, metadata) as file:
        for table in tables:
            add_table(file, table)


def read_table[T: Table](path: Path, table_type: type[T], parent_name: str = "/") -> T:
    """Read a table below the group `parent_name`. Only a column with a default may be absent."""
    with open_file(path) as file, translate_read_errors(path):
        group, columns = file[parent_name][table_type.__name__.lower()], {}
        for column in fields(table_type):
            if column.default is MISSING or column.name in group:
                values = group[column.name][()]
                is_text = column.metadata["dtype"] == "O"
                columns[column.name] = _decode_lines(values) if is_text else values
        return table_type(**columns)


def read_metadata(path: Path, parent_name: str = "/") -> dict[str, Any]:
    with open_file(path) as file, translate_read_errors(path):
        return dict(json.loads(file[parent_name][METADATA_DATASET][()].tobytes()))


def _encode_text(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def _decode_lines(encoded: Array) -> list[str]:
    return encoded.tobytes().decode().split("\n")[:-1]
