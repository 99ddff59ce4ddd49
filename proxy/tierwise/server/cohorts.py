"""Requests that arrive together go through the pipeline together.

Each stage then runs for all of them while its code is still in the processor's caches, and their writes share a
transaction.
"""

import asyncio
import time

_PASSES = 8  # of the event loop; a body arrives in several reads, one in each
_SECONDS = 0.004  # a loop that is busy with streams takes long over each pass


async def keep_in_step() -> None:
    """Between two stages: the rest of the cohort finishes the first before anyone begins the second."""
    await asyncio.sleep(0)


class Cohorts:
    def __init__(self) -> None:
        self._forming: asyncio.Event | None = None

    async def join(self) -> None:
        """Waits for others that are about to be ready. It sets no timer, so an idle proxy loses only microseconds."""
        if (cohort := self._forming) is None:
            cohort = self._forming = asyncio.Event()
            self._gather(cohort, _PASSES, time.perf_counter() + _SECONDS)
        await cohort.wait()

    def _gather(self, cohort: asyncio.Event, passes: int, deadline: float) -> None:
        if passes and time.perf_counter() < deadline:
            asyncio.get_running_loop().call_soon(self._gather, cohort, passes - 1, deadline)
        else:
            self._forming = None
            cohort.set()
