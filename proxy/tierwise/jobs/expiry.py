"""Erases the conversations that have been idle for `keep_days`, while requests go on."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from tierwise.archive.tables.jobs import Jobs
from tierwise.archive.text import mirror_files
from tierwise.archive.upkeep import retention
from tierwise.archive.upkeep.erase import erase
from tierwise.common.metrics import Metrics
from tierwise.jobs.background import Background, in_thread

log = logging.getLogger("tierwise")

TICK_SECONDS = 600
_SWEEP_SECONDS = 540  # what is left by then waits for the next sweep
_CLAIM_SECONDS = 900
_PAUSE_SECONDS = 0.01  # before each conversation, so that requests have most of the time
_MOST_IN_A_SWEEP = 50_000
_SECONDS_A_DAY = 86_400


class Expiry:
    def __init__(
        self, days: float, jobs: Jobs, background: Background, metrics: Metrics, clock: Callable[[], float]
    ) -> None:
        self._days = days
        self._jobs = jobs
        self._background = background
        self._expired = metrics.expired.labels("age")
        self._clock = clock
        self._stopping = threading.Event()

    async def watch(self) -> None:
        """Starts a sweep now and then, unless another process is at one."""
        while True:
            self._background.start("expiry", "expiry", self._sweep_in_thread, _CLAIM_SECONDS)
            await asyncio.sleep(TICK_SECONDS)

    async def _sweep_in_thread(self) -> bool:
        await in_thread(self._sweep, self._stopping)
        return True

    def _sweep(self) -> None:
        database = self._jobs.database
        now = self._clock()
        since = now - self._days * _SECONDS_A_DAY
        self._jobs.forget_spending(before=since)
        due = retention.longest_idle(database, since, _MOST_IN_A_SWEEP)
        if not due:
            mirror_files.remove(database)  # another replica can't reach this machine's mirror
            return
        count = erase(database, self._paced(due), now, idle_since=since)
        self._expired.inc(count)
        log.info("keep_days: of the conversations idle for over %g days, %d erased", self._days, count)

    def _paced(self, conversations: Iterable[str]) -> Iterator[str]:
        deadline = time.monotonic() + _SWEEP_SECONDS
        for conversation in conversations:
            if self._stopping.wait(_PAUSE_SECONDS) or time.monotonic() > deadline:
                return
            yield conversation
