"""The run lock, and the termination of a run's processes when their parent is killed."""

import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from vosflow.errors import VosflowError
from vosflow.utils.paths import METADATA_DIRECTORY

if TYPE_CHECKING:
    from filelock import BaseFileLock

# The parent states its PID, because a child that starts after the parent's death cannot learn it.
PARENT_PID_VARIABLE = "VOSFLOW_PARENT_PID"
POLL_INTERVAL_SECONDS = 0.2
# Long enough for the processes of a killed run to exit.
LOCK_TIMEOUT_SECONDS = 2


def acquire_run_lock(output_directory: Path) -> "BaseFileLock":
    """Lock `output_directory`. The operating system releases the lock when the process exits."""
    from filelock import FileLock, Timeout

    lock = FileLock(output_directory / METADATA_DIRECTORY / "lock", thread_local=False)
    try:
        lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except Timeout:
        raise VosflowError(
            f"another run is live in {output_directory}; wait for it, or choose another --out"
        ) from None
    return lock


def exit_with_parent() -> None:
    """Exit as soon as the process named by VOSFLOW_PARENT_PID is no longer the parent."""
    parent_pid = int(os.environ.get(PARENT_PID_VARIABLE) or os.getppid())

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(POLL_INTERVAL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()
