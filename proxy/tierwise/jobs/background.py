"""Work that no request waits for. A job runs once among all processes, and a group that keeps failing backs off."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine, Hashable

from tierwise.archive.database import StoreError
from tierwise.archive.jobs import Jobs
from tierwise_core.common.caches import BoundedCache

log = logging.getLogger("tierwise")

CLAIM_SECONDS = 180  # longer than a side call may take
_FIRST_PAUSE, _LONGEST_PAUSE = 30, 3600
_MOST_RUNNING = 32  # each holds a request's body in memory

Job = Callable[[], Awaitable[bool]]  # says whether it worked


class Background:
    def __init__(self, jobs: Jobs, clock: Callable[[], float]) -> None:
        self._jobs, self._clock = jobs, clock
        self._running: dict[str, asyncio.Task[None]] = {}
        self._failures: BoundedCache[Hashable, tuple[int, float]] = BoundedCache(
            10_000
        )  # how many in a row, and when to try again

    def start(self, name: str, group: Hashable, job: Job, seconds: float = CLAIM_SECONDS) -> bool:
        _, not_before = self._failures.get(group) or (0, 0.0)
        if name in self._running or len(self._running) >= _MOST_RUNNING or self._clock() < not_before:
            return False
        self._running[name] = asyncio.create_task(self._run(name, group, job, seconds))
        return True

    def keep(self, name: str, loop: Coroutine[None, None, None]) -> None:
        """Runs until the proxy stops."""
        self._running[name] = asyncio.create_task(loop)

    async def stop(self) -> None:
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _run(self, name: str, group: Hashable, job: Job, seconds: float) -> None:
        database, is_ours = self._jobs.database, False
        try:
            if is_ours := await database.run(self._jobs.claim, name, self._clock(), seconds):
                self._note(group, await job())
        except Exception as error:
            log.error("A background job failed: %s", error, exc_info=not isinstance(error, StoreError))
            self._note(group, worked=False)
        finally:
            if is_ours:
                with contextlib.suppress(StoreError):
                    await database.run(self._jobs.release, name)
            self._running.pop(name, None)

    def _note(self, group: Hashable, worked: bool) -> None:
        failures = 0 if worked else (self._failures.get(group) or (0, 0.0))[0] + 1
        pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures - 1, 10)) if failures else 0
        self._failures.put(group, (failures, self._clock() + pause))
