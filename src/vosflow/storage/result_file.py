"""A video's result, in a file that needs neither the cache nor the video."""

from pathlib import Path

from vosflow.storage import hdf5
from vosflow.structures.result import Result
from vosflow.structures.schemas import Tracks


def write_result(path: Path, result: Result) -> None:
    names = ("video", "shape", "frame_names", "times", "objects")
    hdf5.write_tables(path, {name: getattr(result, name) for name in names}, result.tracks)


def read_result(path: Path) -> Result:
    metadata = hdf5.read_metadata(path)
    objects = {int(object_id): name for object_id, name in metadata["objects"].items()}
    return Result(
        metadata["video"],
        tuple(metadata["shape"]),
        metadata["frame_names"],
        metadata["times"],
        dict(sorted(objects.items())),
        hdf5.read_table(path, Tracks),
    )
