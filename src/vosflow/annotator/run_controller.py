"""Runs the workflow in a background thread, so that its progress outlives any one page."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from vosflow.cli.run_monitor import RunProgress
from vosflow.errors import RunCancelledError, VosflowError

logger = logging.getLogger(__name__)

# Runs the workflow, given a progress callback and a cancellation event.
type RunFunction = Callable[[Callable[[RunProgress], None], threading.Event], object]


@dataclass(frozen=True)
class RunStatus:
    status: Literal["idle", "running", "cancelling", "cancelled", "failed", "done"] = "idle"
    stage: str | None = None
    fraction: float = 0.0
    remaining_seconds: float | None = None
    error: str | None = None

    @property
    def is_active(self) -> bool:
        return self.status in ("running", "cancelling")


class RunController:
    def __init__(self, run_workflow: RunFunction) -> None:
        self.status = RunStatus()
        self._run_workflow = run_workflow
        self._cancel_event = threading.Event()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self.status.is_active:
                raise VosflowError("A run is already in progress.")
            self.status = RunStatus("running")
            self._cancel_event.clear()
            self._thread = threading.Thread(target=self._run, name="vosflow-run")
            self._thread.start()

    def cancel(self) -> None:
        with self._lock:
            if self.status.is_active:
                self.status = replace(self.status, status="cancelling")
                self._cancel_event.set()

    def close(self) -> None:
        """Cancel the run, if any, and wait until it has stopped."""
        self.cancel()
        if self._thread is not None:
            self._thread.join()

    def _update_progress(self, progress: RunProgress) -> None:
        with self._lock:
            self.status = RunStatus(
                self.status.status, progress.stage, progress.fraction, progress.remaining_seconds
            )

    def _run(self) -> None:
        try:
            self._run_workflow(self._update_progress, self._cancel_event)
            final_status = RunStatus("done", fraction=1.0)
        except RunCancelledError:
            final_status = RunStatus("cancelled")
        except Exception as error:
            if not isinstance(error, VosflowError):
                logger.exception("The run failed")
            final_status = RunStatus("failed", error=str(error))
        with self._lock:
            self.status = final_status
