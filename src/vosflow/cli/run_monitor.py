"""Turns the events of a workflow's processes into messages and the whole run's progress."""

import logging
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from vosflow.utils.events import logger

# Below this fraction, start-up dominates the elapsed time.
MIN_FRACTION_FOR_ESTIMATE = 0.05


class RunProgress(NamedTuple):
    stage: str
    fraction: float  # of the whole run, from 0 to 1
    remaining_seconds: float | None  # None until it can be estimated


class RunMonitor:
    def __init__(self) -> None:
        self.errors: list[str] = []
        self._stage, self._start_time = "planning", time.monotonic()
        self._costs: dict[str, float] = {}
        self._fractions: dict[str, float] = {}

    def handle_event(self, event: Mapping[str, Any]) -> None:
        match event:
            case {"type": "plan", "costs": costs}:
                self._costs, self._start_time = costs, time.monotonic()
            case {"type": "progress", "stage": stage, "job": job, "fraction": fraction}:
                self._stage, self._fractions[job] = stage, fraction
            case {"type": "log", "level": level, "message": message} if level < logging.ERROR:
                logger.log(level, "%s", message)
            case {"type": "log", "message": message} if message not in self.errors:
                self.errors.append(message)

    def get_progress(self) -> RunProgress:
        finished = sum(cost * self._fractions.get(job, 0) for job, cost in self._costs.items())
        fraction = finished / (sum(self._costs.values()) or 1)
        if fraction < MIN_FRACTION_FOR_ESTIMATE:
            return RunProgress(self._stage, fraction, None)
        elapsed_seconds = time.monotonic() - self._start_time
        return RunProgress(self._stage, fraction, elapsed_seconds * (1 - fraction) / fraction)
