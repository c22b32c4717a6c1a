"""Writes into a run's directory without changing a file that vosflow did not write."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from vosflow.errors import VosflowError
from vosflow.utils.atomic_write import TEMPORARY_SUFFIX, write_text_atomically
from vosflow.utils.hashing import hash_bytes, hash_file

RUN_METADATA_DIRECTORY = ".vosflow"


class _Entry(NamedTuple):
    """One line of a manifest. `input_key` identifies what the file was generated from."""

    name: str
    content_hash: str
    input_key: str = ""


class OutputManifest:
    """Lists the files of one part of a run, such as a video, with their content hashes.

    File names are relative to `directory`, the run's directory.
    """

    def __init__(self, directory: Path, part: str) -> None:
        self.directory = directory
        self.path = directory / RUN_METADATA_DIRECTORY / f"{part}.jsonl"
        self._previous: dict[str, list[_Entry]] = {}
        self._current: dict[str, _Entry] = {}
        self._staged: list[tuple[Path, _Entry]] | None = None
        self._staging_directory = self.path.with_suffix(".staging")
        self._temporary_ids: Iterator[int] | None = None  # None without a staging directory
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            # A killed process can leave a partial line.
            with suppress(ValueError, TypeError):
                entry = _Entry(*json.loads(line))
                self._previous.setdefault(entry.name, []).append(entry)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Defer the block's writes to its end, so that an error replaces no file."""
        self._staged = []
        try:
            yield
            self._commit(self._staged)
        finally:
            self._staged = None
            self._remove_staging_directory()

    @contextmanager
    def open_output(self, name: str, input_key: str = "", content_hash: str = "") -> Iterator[Path]:
        """Yield a temporary path that becomes the file `name` if the block succeeds.

        A caller that knows the `content_hash` saves reading the file back.
        """
        if self._temporary_ids is None:
            # A killed process may have left a hard link to an output here.
            self._remove_staging_directory()
            self._staging_directory.mkdir(parents=True, exist_ok=True)
            self._temporary_ids = count()
        temporary = self._staging_directory / f"{next(self._temporary_ids)}{TEMPORARY_SUFFIX}"
        try:
            yield temporary
            entry = _Entry(name, content_hash or hash_file(temporary), input_key)
            existing_hash = self._hash_existing(name)
            if existing_hash == entry.content_hash:
                temporary.unlink()
            else:
                self._check_ownership(name, existing_hash)
                if self._staged is None:
                    self._commit([(temporary, entry)])
                else:
                    self._staged.append((temporary, entry))
            self._current[name] = entry
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise

    def write_bytes(self, name: str, content: bytes, input_key: str = "") -> None:
        with self.open_output(name, input_key, hash_bytes(content)) as path:
            path.write_bytes(content)

    def write_text(self, name: str, text: str) -> None:
        self.write_bytes(name, text.encode())

    def copy_file(self, name: str, source: Path, input_key: str = "") -> None:
        with self.open_output(name, input_key) as path:
            shutil.copyfile(source, path)

    def list_previous_files(self) -> list[str]:
        """List the names of the files that previous runs wrote and that still exist."""
        return [name for name in self._previous if (self.directory / name).is_file()]

    def is_unmodified(self, name: str) -> bool:
        """Return whether the file `name` exists with content that a previous run wrote."""
        return self._find_entry(name, self._hash_existing(name)) is not None

    def reuse(self, name: str, input_key: str) -> bool:
        """Keep the file `name` if it is unmodified and was generated from `input_key`."""
        entry = _Entry(name, self._hash_existing(name) or "", input_key)
        if entry not in self._previous.get(name, ()):
            return False
        self._current[name] = entry
        return True

    def write_group(self, input_key: str, write_files: Callable[[], None]) -> None:
        """Call `write_files`, unless the files that it wrote for `input_key` are all unmodified.

        Only `close` stores the key, so a group that a killed process began is never reused.
        """
        names = [
            entry.name
            for entry in chain.from_iterable(self._previous.values())
            if input_key and entry.input_key == input_key
        ]
        other_entries, self._current = self._current, {}
        if not (names and all(self.reuse(name, input_key) for name in names)):
            self._current = {}
            write_files()
        self._current = other_entries | {
            name: entry._replace(input_key=input_key or entry.input_key)
            for name, entry in self._current.items()
        }

    def close(self, remove_stale: bool = True) -> list[Path]:
        """Remove previous runs' unmodified files that were not written again; list the others."""
        entries = list(self._current.values())
        for name in self._previous.keys() - self._current.keys():
            if not remove_stale:
                entries += self._previous[name]
            elif self.is_unmodified(name):
                self._remove_file(name)
        # A line without an input key has two items.
        lines = (json.dumps([item for item in entry if item]) for entry in entries)
        write_text_atomically(self.path, "\n".join(lines))
        self._remove_staging_directory()
        return [self.directory / name for name in self._current]

    def _remove_staging_directory(self) -> None:
        shutil.rmtree(self._staging_directory, ignore_errors=True)
        self._temporary_ids = None

    def _hash_existing(self, name: str) -> str | None:
        path = self.directory / name
        return hash_file(path) if path.is_file() else None

    def _find_entry(self, name: str, content_hash: str | None) -> _Entry | None:
        entries = self._previous.get(name, ())
        return next((entry for entry in entries if entry.content_hash == content_hash), None)

    def _check_ownership(self, name: str, existing_hash: str | None) -> None:
        path = self.directory / name
        if os.path.lexists(path) and self._find_entry(name, existing_hash) is None:
            raise VosflowError(
                f"{path}: vosflow did not write this file as it is now, so it will not "
                "replace it. Move it away, or choose another --name."
            )

    def _commit(self, files: list[tuple[Path, _Entry]]) -> None:
        # Entries are logged first, so that a kill never leaves a file without an owner.
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as log:
            log.writelines("\n" + json.dumps(entry) for _, entry in files)
        for parent in {entry.name.rpartition("/")[0] for _, entry in files}:
            (self.directory / parent).mkdir(parents=True, exist_ok=True)
        for temporary, entry in files:
            os.replace(temporary, self.directory / entry.name)

    def _remove_file(self, name: str) -> None:
        (self.directory / name).unlink()
        # rmdir fails at the first parent that is not empty.
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.directory / parent).rmdir()


def open_video_manifest(run_directory: Path, video: str) -> OutputManifest:
    """Return the manifest of the masks, tables and exports of one video."""
    return OutputManifest(run_directory, f"videos/{video}")
