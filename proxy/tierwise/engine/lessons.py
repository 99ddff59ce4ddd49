"""Keeps the archive's lessons at hand, so that a request seldom has to read them."""

import contextlib
from typing import NamedTuple

from tierwise.archive.databases.database import StoreError
from tierwise.archive.tables import lessons
from tierwise.archive.tables.lessons import Way
from tierwise.engine.failures import report_failure
from tierwise.engine.parts import Parts
from tierwise.engine.request import Request
from tierwise_core.apis.body import Body
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.lessons import Lesson, Lessons
from tierwise_core.common.model_names import LONGEST_NAME

_FRESH_SECONDS = 30  # until then, a replica may meet a refusal that another has already learned from


class _Copy(NamedTuple):
    lessons: Lessons
    read_at: float


class KnownLessons:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._copies: BoundedCache[Way, _Copy] = BoundedCache(10_000)

    async def of(self, way: Way) -> Lessons:
        now = self._parts.clock()
        copy = self._copies.get(way)
        if copy and now - copy.read_at < _FRESH_SECONDS:
            return copy.lessons

        known = copy.lessons if copy else Lessons()
        database = self._parts.database
        with contextlib.suppress(StoreError):  # the request's own look-up will say so
            known = await database.look(lessons.read, database, way, now)
        self._copies.put(way, _Copy(known, now))
        return known

    async def learn(self, way: Way, lesson: Lesson, seconds: float) -> None:
        known = await self.of(way)
        now = self._parts.clock()
        self._copies.put(way, _Copy(known.adding(lesson), now))
        database = self._parts.database
        try:
            await database.run(lessons.write, database, way, lesson, now, seconds)
        except StoreError as error:
            report_failure(self._parts.metrics, "store", error)


def way_of(request: Request, body: Body) -> Way:
    proxied = request.proxied
    upstream = proxied.upstream if proxied else ""
    model = proxied.model if proxied else body.model
    return Way(request.stored_scope.tenant, upstream, body.api.name, model[:LONGEST_NAME])
