"""Keeps room in an archive in memory, by erasing the conversations that have been idle longest.

Those in use are spared even if it is full. Evicting them in turn would cost each its cache at every request, where a
request that can't be stored only goes out with its last view.
"""

import asyncio
import logging
from collections.abc import Callable

from tierwise.archive.databases.database import StoreError
from tierwise.archive.databases.in_memory import InMemory
from tierwise.archive.upkeep import retention
from tierwise.archive.upkeep.erase import erase
from tierwise.common.metrics import Metrics

log = logging.getLogger("tierwise")

TICK_SECONDS = 1.0
_IN_USE_SECONDS = 600
_CROWDED = 0.75  # of its size; the rest is for what arrives between two ticks
_MOST_IN_A_TICK = 1000


class Eviction:
    def __init__(self, database: InMemory, metrics: Metrics, clock: Callable[[], float]) -> None:
        self._database = database
        self._evicted = metrics.expired.labels("size")
        self._clock = clock

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            try:
                if self._is_crowded():
                    await self._make_room()
            except StoreError as error:
                log.error("store_megabytes: can't make room: %s", error)

    def _is_crowded(self) -> bool:
        return self._database.size() > _CROWDED * self._database.most_bytes

    async def _make_room(self) -> None:
        since = self._clock() - _IN_USE_SECONDS
        count = 0
        for conversation in retention.longest_idle(self._database, since, _MOST_IN_A_TICK):
            if not self._is_crowded():
                break
            count += self._evict(conversation, since)
            await asyncio.sleep(0)  # requests take their turn
        if count:
            self._evicted.inc(count)
            log.info("store_megabytes: of the conversations idle longest, %d erased", count)

    def _evict(self, conversation: str, idle_since: float) -> int:
        with self._database.unbounded():
            count = erase(self._database, [conversation], self._clock(), idle_since)
            with self._database.write() as db:
                db.execute("DELETE FROM tombstones")  # they would fill it in the end
        return count
