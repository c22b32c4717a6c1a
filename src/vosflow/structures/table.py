"""Tables: frozen dataclasses of equal-length NumPy columns."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from vosflow.structures.types import Array


def declare_column(
    dtype: DTypeLike, *shape: int, description: str = "", unit: str = "", optional: bool = False
) -> Any:
    """Declare a column whose rows each have `shape`. Text has the dtype `object`.

    An `optional` column defaults to None, which the table's `__post_init__` must replace.
    """
    metadata = {"dtype": dtype, "shape": shape, "description": description, "unit": unit}
    return field(default=None, metadata=metadata) if optional else field(metadata=metadata)


@dataclass(frozen=True, eq=False)
class Table:
    def __post_init__(self) -> None:
        for column in fields(self):
            values = np.asarray(getattr(self, column.name), column.metadata["dtype"])
            if not len(values):
                values = values.reshape(0, *column.metadata["shape"])
            object.__setattr__(self, column.name, values)
        if len({len(values) for values in self.columns().values()}) > 1:
            raise ValueError(f"{type(self).__name__} has columns of different lengths")

    def columns(self) -> dict[str, Array]:
        return {column.name: getattr(self, column.name) for column in fields(self)}

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: values[rows] for name, values in self.columns().items()})

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        """Build a table from one mapping per row. The rows may omit optional columns."""
        row_list = list(rows)
        names = [
            column.name
            for column in fields(cls)
            if column.default is MISSING or all(column.name in row for row in row_list)
        ]
        return cls(**{name: [row[name] for row in row_list] for name in names})

    @classmethod
    def concatenate(cls, tables: Iterable[Self]) -> Self:
        parts = [table.columns() for table in tables if len(table)]
        if not parts:
            return cls.from_rows([])
        return cls(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def group_rows(*keys: Array) -> dict[Any, Array]:
    """Map each value (or tuple of values) of `keys`, in ascending order, to its row indices."""
    key_lists = [key.tolist() for key in keys]
    values = key_lists[0] if len(keys) == 1 else zip(*key_lists, strict=True)
    groups: dict[Any, list[int]] = {}
    for row, value in enumerate(values):
        groups.setdefault(value, []).append(row)
    return {value: np.array(groups[value]) for value in sorted(groups)}
