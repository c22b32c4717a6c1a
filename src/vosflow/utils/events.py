"""Log messages and progress that workflow processes send to the process that launched them.

Each process appends JSON lines to its own file in a shared directory, which also works from the
nodes of a cluster. Under plain Snakemake there is no such directory, and messages go to stderr.
"""

import json
import logging
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

EVENT_DIRECTORY_VARIABLE = "VOSFLOW_EVENT_DIRECTORY"
logger = logging.getLogger("vosflow")


def has_launcher() -> bool:
    return EVENT_DIRECTORY_VARIABLE in os.environ


def send_event(event_type: str, **fields: object) -> None:
    directory = os.environ.get(EVENT_DIRECTORY_VARIABLE)
    if directory and os.path.isdir(directory):  # noqa: PTH112
        path = Path(directory, f"{platform.node()}-{os.getpid()}.jsonl")
        with path.open("a", encoding="ascii") as file:
            file.write(json.dumps({"type": event_type, **fields}) + "\n")


class EventReader:
    """Follows the files of an event directory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._offsets: dict[Path, int] = {}

    def read_new_events(self) -> Iterator[dict[str, Any]]:
        for path in sorted(self._directory.glob("*.jsonl"), key=os.path.getmtime):
            with path.open("rb") as file:
                file.seek(self._offsets.setdefault(path, 0))
                # The last line may be only partly written.
                *lines, _ = file.read().split(b"\n")
            self._offsets[path] += sum(len(line) + 1 for line in lines)
            yield from map(json.loads, lines)


class _EventHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        send_event("log", level=record.levelno, message=record.getMessage())


class _ConsoleFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "vosflow: " if record.levelno > logging.INFO else ""
        return "\n".join(prefix + line for line in record.getMessage().splitlines())


def configure_logging(console: TextIO) -> None:
    """Send messages of level INFO and above to the launcher if there is one, else to `console`."""
    handler = _EventHandler() if has_launcher() else logging.StreamHandler(console)
    handler.setFormatter(_ConsoleFormatter())
    handler.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.DEBUG)
