"""The long-lived parts that an engine's requests share."""

import asyncio
from collections.abc import Callable, Set

from tierwise.archive.databases.database import Database
from tierwise.archive.databases.in_memory import InMemory
from tierwise.archive.store import Store
from tierwise.archive.tables.jobs import Jobs
from tierwise.archive.text.mirror import Mirror
from tierwise.common.metrics import Metrics
from tierwise.common.scope import Scope
from tierwise.common.unsaved import Announcer
from tierwise.engine.reading import Reading
from tierwise.jobs.background import Background
from tierwise.jobs.eviction import Eviction
from tierwise.jobs.expiry import Expiry
from tierwise.jobs.indexing import Indexing
from tierwise.jobs.side_calls import SideCalls
from tierwise.memory.dreamer import Dreamer
from tierwise.memory.service import Memory
from tierwise.recall.index import Indexes
from tierwise.settings import Settings
from tierwise.steering.notes_files import NotesFiles
from tierwise.steering.summaries import Summaries


class Parts:
    def __init__(self, settings: Settings, database: Database, clock: Callable[[], float]) -> None:
        self.settings = settings
        self.database = database
        self.clock = clock
        self.metrics = Metrics()
        self.unsaved = Announcer(self.metrics)
        self.reading = Reading(database, settings.commands)
        self.reader = self.reading.reader
        self.store = Store(database)
        self.mirror = Mirror(database, settings.mirror_dir) if settings.mirror_dir else None
        self.indexes = Indexes()
        self.notes_files = NotesFiles(settings)

        jobs = Jobs(database)
        self.background = Background(jobs, clock)
        self.side_calls = SideCalls(settings.side_tokens_per_day, jobs, self.metrics, self.reader.count, clock)
        self.summaries = Summaries(self.store, self.side_calls, self.background, self.metrics)
        self.dreamer = Dreamer(settings, jobs, self.reader, self.side_calls, self.background, self.metrics, clock)
        self.memory = Memory(settings, database, self.reader, self.metrics, clock) if settings.memory else None
        days = settings.keep_days
        self.expiry = Expiry(days, jobs, self.background, self.metrics, clock) if days else None
        self.on_release: list[Callable[[Set[Scope]], None]] = []  # for the caches that are kept elsewhere

    def release(self, erased: Set[Scope]) -> None:
        """Lets go of what this process holds of erased scopes. A cache that can't tell whose an entry is goes whole."""
        self.reader.drop_bodies()
        self.store.drop_views()
        self.indexes.release(erased)
        if self.memory:
            self.memory.release(erased)
        for release in self.on_release:
            release(erased)

    def start(self) -> None:
        self.background.keep(Indexing(self.database, self.background, self.indexes.idle_gate, self.clock).watch())
        if self.expiry:
            self.background.keep(self.expiry.watch())
        if self.settings.stores_in_memory and isinstance(self.database, InMemory):
            self.background.keep(Eviction(self.database, self.metrics, self.clock).watch())
        if self.memory:
            self.background.keep(self.dreamer.watch())
        if self.mirror:
            self.mirror.start()

    async def stop(self) -> None:
        await self.background.stop()
        if self.mirror:
            await asyncio.to_thread(self.mirror.stop)
        await asyncio.to_thread(self.indexes.close)
        if self.memory:
            await asyncio.to_thread(self.memory.close)
        self.database.close()
        await asyncio.to_thread(self.reading.close)
