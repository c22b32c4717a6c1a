"""CSV files that a spreadsheet can open safely."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from vosflow.evaluation.aggregation import MEASURES, ObjectMetrics
from vosflow.outputs.measurements import BOX_COLUMNS
from vosflow.structures.types import Array

# A velocity in real units can be of any magnitude, so it keeps significant digits.
_VELOCITY_COLUMNS = ("velocity_x", "velocity_y", "speed")
# Python numbers format faster than NumPy scalars, but need more memory than their array.
_BATCH_ROW_COUNT = 4096


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `rows`, with floats rounded to six decimals and None or NaN as an empty cell."""
    _write_cells(path, header, (map(format_cell, row) for row in rows))


def write_scores(path: Path, objects: list[ObjectMetrics]) -> None:
    """Write a row for each object, with a column for each measure that any object has."""
    names = list(dict.fromkeys(chain(MEASURES, *(metrics.measures for metrics in objects))))
    rows = (
        [f"{metrics.video}_{metrics.object}", *map(metrics.measures.get, names)]
        for metrics in objects
    )
    write_csv(path, ["Sequence", *names], rows)


def write_tracks(path: Path, columns: Mapping[str, Array]) -> None:
    """Write the columns of `compute_track_columns`."""
    formatters = dict.fromkeys(columns, format_cell)
    formatters |= dict.fromkeys(BOX_COLUMNS, _format_integer)
    formatters |= dict.fromkeys(_VELOCITY_COLUMNS, _format_significant_digits)

    def iter_rows() -> Iterator[Iterable[object]]:
        for start in range(0, len(columns["frame"]), _BATCH_ROW_COUNT):
            cells = (
                map(formatters[name], values[start : start + _BATCH_ROW_COUNT].tolist())
                for name, values in columns.items()
            )
            yield from zip(*cells, strict=True)

    _write_cells(path, list(columns), iter_rows())


def format_cell(cell: object) -> object:
    """Round a float, and prefix `'` to text that a spreadsheet would evaluate as a formula."""
    if isinstance(cell, float):
        return None if math.isnan(cell) else round(float(cell), 6)
    if isinstance(cell, str) and (
        cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r"))
    ):
        return f"'{cell}"
    return cell


def _format_integer(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and not math.isnan(cell) else None


def _format_significant_digits(cell: object) -> object:
    return f"{cell:.7g}" if isinstance(cell, float) and not math.isnan(cell) else None


def _write_cells(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
