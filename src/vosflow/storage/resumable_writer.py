"""Frame arrays that survive an interruption: a series of closed files, merged at the end."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vosflow.storage import hdf5
from vosflow.storage.frame_arrays import copy_frames
from vosflow.structures.checkpointer import Checkpointer

SAVE_EVERY_SECONDS = 60


class ResumableWriter(Checkpointer):
    """Frames are written to `file`, which is replaced by a new part at each checkpoint."""

    file: h5py.File

    def __init__(self, directory: Path, open_files: ExitStack) -> None:
        self._directory, self._open_files = directory, open_files
        self._state_path = directory / "state.part"
        self._closed_part_count = 0
        with suppress(hdf5.CorruptFileError):
            self._load_state()
        self._open_part()

    def list_parts(self) -> list[Path]:
        return [self._directory / f"{index}.part" for index in range(self._closed_part_count + 1)]

    def save_if_due(self, get_state: Callable[[], bytes]) -> None:
        if time.monotonic() - self._part_start_time < SAVE_EVERY_SECONDS:
            return
        self._open_files.close()
        self._closed_part_count += 1
        with hdf5.create_file(self._state_path) as file:
            file.attrs["part_count"] = self._closed_part_count
            file.create_dataset("state", data=np.frombuffer(get_state(), np.uint8), fletcher32=True)
        self._open_part()

    def _open_part(self) -> None:
        self.file = self._open_files.enter_context(hdf5.create_file(self.list_parts()[-1]))
        self._part_start_time = time.monotonic()

    def _load_state(self) -> None:
        with hdf5.open_file(self._state_path) as file, hdf5.translate_read_errors(self._state_path):
            self.saved = file["state"][()].tobytes()
            self._closed_part_count = int(file.attrs["part_count"])


@contextmanager
def open_resumable_writer(
    path: Path, metadata: Mapping[str, Any]
) -> Iterator[tuple[ResumableWriter, h5py.File]]:
    """Yield the writer for frame arrays, and the result's own file for tables."""
    directory = path.with_suffix(".parts")
    with hdf5.create_file(path, metadata) as result_file:
        with ExitStack() as open_files:
            writer = ResumableWriter(directory, open_files)
            yield writer, result_file
        try:
            copy_frames(writer.list_parts(), result_file)
        except hdf5.CorruptFileError:
            shutil.rmtree(directory)
            raise
    shutil.rmtree(directory, ignore_errors=True)
