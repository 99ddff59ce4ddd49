"""Keeps the search's index up with the archive, in the pauses between requests."""

import asyncio
import contextlib
import functools
import itertools
import logging
import threading
import time
from collections.abc import Callable

from tierwise.archive.browse import Archive
from tierwise.archive.databases.database import Database, StoreError
from tierwise.archive.search import search_index
from tierwise.jobs.background import Background, in_thread
from tierwise.jobs.idle_gate import IdleGate

log = logging.getLogger("tierwise")

TICK_SECONDS = 60
_TICKS_IN_A_ROUND = 60  # once a round we look at all conversations, and otherwise at those used lately
_LATELY_SECONDS = 3600
_IN_USE_SECONDS = 60  # its last sieve would soon be outgrown
_SWEEP_SECONDS = 540
_CLAIM_SECONDS = 900
_IDLE_TIMEOUT = 1.0  # seconds that each sieve waits for a pause between requests


class Indexing:
    def __init__(self, database: Database, background: Background, gate: IdleGate, clock: Callable[[], float]) -> None:
        self._archive = Archive(database)
        self._background = background
        self._gate = gate
        self._clock = clock
        self._stopping = threading.Event()
        self._looks_at_all = True

    async def watch(self) -> None:
        """Starts a sweep if there is work for one, unless another process is at it."""
        for tick in itertools.count(1):
            await asyncio.sleep(TICK_SECONDS)
            self._looks_at_all |= tick % _TICKS_IN_A_ROUND == 0
            with contextlib.suppress(StoreError):  # requests say so, if the archive is down
                if due := await in_thread(self._due, self._stopping):
                    self._background.start("indexing", "indexing", functools.partial(self._sweep, due), _CLAIM_SECONDS)

    def _due(self) -> list[str]:
        now = self._clock()
        since = 0 if self._looks_at_all else now - _LATELY_SECONDS
        due = search_index.behind(self._archive.database, since, now - _IN_USE_SECONDS)
        self._looks_at_all = False
        return due

    async def _sweep(self, due: list[str]) -> bool:
        deadline = time.monotonic() + _SWEEP_SECONDS
        for conversation in due:
            await in_thread(functools.partial(self._index, conversation), self._stopping)
            if time.monotonic() > deadline:
                self._looks_at_all = True  # the next sweep goes on with the rest
                break
        return True

    def _index(self, conversation_id: str) -> None:
        conversation = self._archive.get(conversation_id)
        if conversation is None:
            return
        try:
            search_index.sieved(self._archive, conversation, self._after_a_pause)
        except StoreError as error:
            if self._archive.get(conversation_id):  # otherwise it was erased while we read
                log.warning("Can't index conversation %s for the search: %s", conversation_id, error)

    def _after_a_pause(self) -> bool:
        self._gate.wait(_IDLE_TIMEOUT)
        return not self._stopping.is_set()
