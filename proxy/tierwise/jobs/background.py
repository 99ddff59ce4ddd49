"""Work that no request waits for. A job runs once among all processes, and a group that keeps failing backs off."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import NamedTuple, TypeVar

from tierwise.archive.databases.database import StoreError
from tierwise.archive.tables.jobs import Jobs
from tierwise_core.common.caches import BoundedCache

log = logging.getLogger("tierwise")

CLAIM_SECONDS = 180  # longer than a side call may take
_FIRST_PAUSE = 30
_LONGEST_PAUSE = 3600
_MOST_RUNNING = 32  # each holds a request's body in memory

Job = Callable[[], Awaitable[bool]]  # says whether it worked
Result = TypeVar("Result")


class _Failures(NamedTuple):
    in_a_row: int = 0
    try_again_at: float = 0.0


class Background:
    def __init__(self, jobs: Jobs, clock: Callable[[], float]) -> None:
        self._jobs = jobs
        self._clock = clock
        self._running: dict[str, asyncio.Task[None]] = {}
        self._loops: list[asyncio.Task[None]] = []
        self._failures: BoundedCache[Hashable, _Failures] = BoundedCache(10_000)

    def start(self, name: str, group: Hashable, job: Job, seconds: float = CLAIM_SECONDS) -> bool:
        """Starts a job, unless it is running, too many are, or its group is backing off."""
        if name in self._running or len(self._running) >= _MOST_RUNNING:
            return False
        if self._clock() < self._failures_of(group).try_again_at:
            return False
        self._running[name] = asyncio.create_task(self._run(name, group, job, seconds))
        return True

    def keep(self, loop: Coroutine[None, None, None]) -> None:
        """Runs a loop until `stop`."""
        self._loops.append(asyncio.create_task(loop))

    async def finish(self) -> None:
        """Waits until no job is running."""
        while self._running:
            await asyncio.wait(self._running.values())

    async def stop(self) -> None:
        tasks = [*self._running.values(), *self._loops]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._running.clear()  # of those that were cancelled before they began

    async def _run(self, name: str, group: Hashable, job: Job, seconds: float) -> None:
        database = self._jobs.database
        is_ours = False
        try:
            is_ours = await database.run(self._jobs.claim, name, self._clock(), seconds)
            if is_ours:
                self._note(group, worked=await job())
        except Exception as error:
            log.error("A background job failed: %s", error, exc_info=not isinstance(error, StoreError))
            self._note(group, worked=False)
        finally:
            if is_ours:
                with contextlib.suppress(StoreError):
                    await database.run(self._jobs.release, name)
            self._running.pop(name, None)

    def _failures_of(self, group: Hashable) -> _Failures:
        return self._failures.get(group) or _Failures()

    def _note(self, group: Hashable, worked: bool) -> None:
        if worked:
            self._failures.put(group, _Failures())
            return
        earlier = self._failures_of(group).in_a_row
        pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(earlier, 10))
        self._failures.put(group, _Failures(earlier + 1, self._clock() + pause))


async def in_thread(work: Callable[[], Result], stopping: threading.Event) -> Result:
    """Runs work in a thread. If cancelled, it sets `stopping` and waits, since the archive is about to close."""
    task = asyncio.create_task(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        stopping.set()
        await asyncio.gather(task, return_exceptions=True)
        raise
