"""Keeps what a holdout has measured in /metrics.

It reads a month of requests, so a scrape gets the last result, and only sets off a new one when that has grown old.
"""

import asyncio
import logging
import math

from tierwise.archive.databases.database import StoreError
from tierwise.archive.reports.holdout import Comparison, compare
from tierwise.archive.reports.totals import Period
from tierwise.common.intervals import Difference
from tierwise.engine.parts import Parts

log = logging.getLogger("tierwise")

FRESH_SECONDS = 600
_DAYS = 30
_SECONDS_A_DAY = 86_400
_NOTHING = Comparison(0, 0, None, None, Difference(), Difference(), Difference(), Difference())


class Measuring:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._due = -math.inf
        self._task: asyncio.Task[None] | None = None

    def refresh(self) -> None:
        now = self._parts.clock()
        is_running = self._task and not self._task.done()
        if self._parts.settings.holdout and now >= self._due and not is_running:
            self._due = now + FRESH_SECONDS
            self._task = asyncio.create_task(asyncio.to_thread(self._measure, now))

    async def finish(self) -> None:
        """Waits for a measurement in hand, since the archive is about to be closed."""
        if self._task:
            await asyncio.wait([self._task])

    def _measure(self, now: float) -> None:
        parts = self._parts
        days = min(_DAYS, parts.settings.keep_days or _DAYS)  # of older ones, only the long-lived are left
        try:
            self._show(compare(parts.database, Period(now - days * _SECONDS_A_DAY)) or _NOTHING)
        except Exception as error:
            log.error("The holdout's metrics stay as they were: %s", error, exc_info=not isinstance(error, StoreError))

    def _show(self, found: Comparison) -> None:
        metrics = self._parts.metrics
        for measure, difference in _differences(found).items():
            bounds = {"value": difference.change, "low": difference.low, "high": difference.high}
            for bound, value in bounds.items():
                metrics.holdout_change.labels(measure, bound).set(math.nan if value is None else value)
        metrics.holdout_units.labels("on").set(found.rewritten_units)
        metrics.holdout_units.labels("holdout").set(found.held_out_units)


def _differences(found: Comparison) -> dict[str, Difference]:
    return {
        "cost": found.metered.measured if found.metered else Difference(),
        "subscription": found.subscription.measured if found.subscription else Difference(),
        "prompt_tokens": found.prompt_tokens,
        "requests_per_turn": found.requests_per_turn,
        "repeated_reads": found.repeated_reads,
        "failed_calls": found.failed_calls,
    }
