"""Any stage's cached result as a pandas table, found by run, stage and video."""

from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vosflow.errors import VosflowError
from vosflow.outputs.measurements import BOX_COLUMNS
from vosflow.outputs.summary import resolve_video_name
from vosflow.storage.cache_lookup import open_stage_group, read_cached_sequence
from vosflow.storage.frame_arrays import open_flow
from vosflow.storage.shard_reader import VideoGroup
from vosflow.structures import schemas
from vosflow.structures.table import Table
from vosflow.structures.types import Array, Shape

if TYPE_CHECKING:
    from pandas import DataFrame

# The row-aligned tables that make up each name, with the stage that stores each of them.
_MASKS = "masks", schemas.Detections
STAGE_TABLES: dict[str, list[tuple[str, type[Table]]]] = {
    "prompts": [("prompts", schemas.PromptMasks)],
    "flow": [("flow", schemas.FrameStatistics)],
    "detections": [("detections", schemas.Detections)],
    "masks": [_MASKS],
    "tracklets": [_MASKS, ("tracklets", schemas.Tracklets)],
    "reid": [_MASKS, ("reid", schemas.Embeddings)],
    "selection": [_MASKS, ("tracks", schemas.SelectionResults)],
    "tracks": [("tracks", schemas.Tracks)],
    "onavos": [("onavos", schemas.Tracks)],
    "scores": [("scores", schemas.FrameMetrics)],
}


@dataclass(frozen=True, repr=False)
class FlowField:
    """The flow from one frame to an adjacent one, which `numpy.asarray` reads from the cache.

    The array has the shape (rows, columns, 2): x and y offsets in frame pixels, on a coarse grid.
    """

    group: VideoGroup
    frame: int
    adjacent_frame: int
    frame_shape: Shape

    def __repr__(self) -> str:
        return f"FlowField({self.frame} → {self.adjacent_frame})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        with open_flow(self.group) as flow:
            cells = flow.field(self.adjacent_frame, self.frame)
        cell_size = np.divide(self.frame_shape, cells.shape[:2])[::-1]
        return np.asarray(cells * cell_size, dtype or np.float32)


def load_stage(run: str | PathLike[str], stage: str, video: str | None = None) -> "DataFrame":
    """Return a stage's table for one video of the run's directory `run`.

    `stage` is prompts, flow, detections, masks, tracklets, reid, selection, tracks, onavos or
    scores. `attrs` holds the frames' `shape`, the `objects`, and each column's description and
    unit. `video` may be omitted if the run's last input was a single video.
    """
    from pandas import DataFrame

    run_directory = Path(run)
    video = resolve_video_name(run_directory, video)
    values = read_stage_columns(run_directory, stage, video)
    sequence = read_cached_sequence(run_directory, video)
    columns: dict[str, Any] = {}
    for name, column in values.items():
        if name == "box":
            columns |= dict(zip(BOX_COLUMNS, column.T, strict=True))
        else:
            columns[name] = list(column) if column.ndim > 1 else column
    if stage == "flow":
        group = open_stage_group(run_directory, stage, video)
        frame_count, shape = len(sequence.video), sequence.video.shape
        columns = {"frame": np.arange(frame_count)} | columns
        for name, step in ("to_previous", -1), ("to_next", 1):
            columns[name] = np.full(frame_count, None)
            for frame in range(max(-step, 0), frame_count - max(step, 0)):
                columns[name][frame : frame + 1].fill(FlowField(group, frame, frame + step, shape))
    table = DataFrame(columns)
    table.attrs = {
        "shape": sequence.video.shape,
        "objects": sequence.objects,
        **_describe_columns(stage),
    }
    return table


def read_stage_columns(run_directory: Path, stage: str, video: str) -> dict[str, Array]:
    """Return the columns of a key of STAGE_TABLES, as they are stored."""
    if stage not in STAGE_TABLES:
        raise VosflowError(f"unknown stage {stage}; expected one of {', '.join(STAGE_TABLES)}")
    columns: dict[str, Array] = {}
    for source_stage, table_type in STAGE_TABLES[stage]:
        group = open_stage_group(run_directory, source_stage, video)
        columns |= group.read_table(table_type).columns()
    return columns


def _describe_columns(stage: str) -> dict[str, dict[str, str]]:
    metadata = {
        name: column.metadata
        for _, table_type in STAGE_TABLES[stage]
        for column in fields(table_type)
        for name in (BOX_COLUMNS if column.name == "box" else [column.name])
    }
    return {
        f"{key}s": {name: values[key] for name, values in metadata.items() if values[key]}
        for key in ("description", "unit")
    }
