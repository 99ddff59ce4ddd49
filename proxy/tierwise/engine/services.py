"""The long-lived parts that requests share."""

import asyncio
from collections.abc import Callable

from tierwise.archive.jobs import Jobs
from tierwise.archive.mirror import Mirror
from tierwise.archive.opening import open_database
from tierwise.archive.store import Store
from tierwise.common.catalog import Catalog, token_counter
from tierwise.common.metrics import Metrics
from tierwise.common.scope import Scopes
from tierwise.engine.features import Features
from tierwise.engine.turns import Turns
from tierwise.jobs.background import Background
from tierwise.jobs.side_calls import SideCalls
from tierwise.memory.dreamer import Dreamer
from tierwise.memory.service import Memory
from tierwise.recall.index import Indexes
from tierwise.server.cohorts import Cohorts
from tierwise.settings import Settings
from tierwise.steering.notes_files import NotesFiles
from tierwise.steering.summaries import Summaries
from tierwise.upstream import litellm_library
from tierwise.upstream.http import Http
from tierwise.upstream.router import Router
from tierwise_core.conversation.reader import Reader


class Services:
    http: Http

    def __init__(self, settings: Settings, clock: Callable[[], float]) -> None:
        self.settings, self.clock = settings, clock
        self.database = open_database(settings)
        self.metrics, self.cohorts = Metrics(), Cohorts()
        self.catalog = Catalog(settings.model_overrides)
        self.reader = Reader(token_counter())
        self.scopes = Scopes(settings, self.database.secret)
        self.router = Router(settings, self.scopes)
        self.store, self.jobs, self.indexes = Store(self.database), Jobs(self.database), Indexes()
        self.side_calls = SideCalls(
            settings, self.router, self.catalog, self.jobs, self.metrics, self.reader.count, clock
        )
        self.background, self.notes_files = Background(self.jobs, clock), NotesFiles(settings)
        self.summaries = Summaries(settings, self.store, self.side_calls, self.background, self.metrics)
        self.memory = Memory(settings, self.database, self.reader, self.metrics, clock) if settings.memory else None
        self.dreamer = Dreamer(settings, self.jobs, self.reader, self.side_calls, self.background, self.metrics, clock)
        self.features = Features(settings, self.indexes, self.notes_files, self.summaries, self.memory, self.dreamer)
        self.turns = Turns(settings, self.store, self.reader, self.features, self.metrics, clock)
        self.mirror = Mirror(self.database, settings.mirror_dir) if settings.mirror_dir else None
        self.refuses_usage_option: set[str] = set()  # names of targets
        self.explained: set[str] = set()  # notices that the log gives only once

    async def start(self) -> None:
        self.http = self.router.http = Http(self.settings.upstream_timeout)
        if self.memory:
            self.background.keep("dreamer", self.dreamer.watch())
        if self.mirror:
            self.turns.on_stored = self.mirror.note
            self.mirror.start()

    async def stop(self) -> None:
        await self.background.stop()
        await self.http.close()
        await litellm_library.close()
        if self.mirror:
            await asyncio.to_thread(self.mirror.stop)
        await asyncio.to_thread(self.indexes.close)
        if self.memory:
            await asyncio.to_thread(self.memory.close)
        self.database.close()
