"""What the archive needs of a database. Its SQL is the same for SQLite and PostgreSQL, with ? for each value."""

import asyncio
import contextlib
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

from tierwise.archive.schema import MIGRATIONS

TIMEOUT = 2.0  # seconds; a request would rather fail open than wait longer for a lock
LONG_TIMEOUT = 30.0  # for a start or an operator's command, which would rather wait
_DEADLINE = 5.0  # seconds for a request's work in all, its wait in the queue included

Result = TypeVar("Result")


class StoreError(Exception):
    """The archive can't be opened, read or written; the message says why."""


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class Database(ABC):
    name: str  # safe to show
    directory: Path  # for this machine's locks; an archive in memory has none
    secret: bytes  # the key of the archive's keyed hashes

    def __init__(self, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, "archive")

    @abstractmethod
    def read(self) -> contextlib.AbstractContextManager[Connection]:
        """Each statement sees what has been committed by then."""

    @abstractmethod
    def snapshot(self) -> contextlib.AbstractContextManager[Connection]:
        """Every statement sees the same moment, and writers go on meanwhile."""

    @abstractmethod
    def write(self, timeout: float = TIMEOUT, lock: bytes = b"") -> contextlib.AbstractContextManager[Connection]:
        """One transaction. Those with the same `lock` take turns."""

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def scrub(self) -> None:
        """After erasing: removes what is left of the old rows, as far as the database allows."""

    def stream(self, db: Connection, sql: str) -> Iterator[Any]:
        """The rows of a query within a transaction, without holding them all in memory."""
        yield from db.execute(sql)

    async def look(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does a request's few quick reads."""
        return await self.run(work, *arguments)

    async def run_small(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does a request's one small transaction."""
        return await self.run(work, *arguments)

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does a request's work off the event loop."""
        try:
            async with asyncio.timeout(_DEADLINE):
                return await asyncio.get_running_loop().run_in_executor(self._executor, work, *arguments)
        except TimeoutError:
            raise StoreError(f"{self.name}: no answer within {_DEADLINE:.0f} seconds") from None

    def close(self) -> None:
        self._executor.shutdown()

    def _migrate(self, db: Connection, version: int, spelled: Callable[[str], str] = str) -> None:
        """Brings the tables from that format to ours."""
        if version > len(MIGRATIONS):
            raise StoreError(f"{self.name} has format {version}, from a newer Tierwise; upgrade to open it")
        for migration in MIGRATIONS[version:]:
            for statement in filter(str.strip, re.sub("--.*", "", migration).split(";")):
                db.execute(spelled(statement))
        if not version:
            db.execute("INSERT INTO meta VALUES ('secret', ?)", [secrets.token_hex(32)])
        if not (secret := db.execute("SELECT value FROM meta WHERE name = 'secret'").fetchone()):
            raise StoreError(f"{self.name} is damaged: its secret is missing; restore it from a backup")
        self.secret = bytes.fromhex(secret[0])


def slots(values: Sequence[Any]) -> str:
    """The placeholders for an IN list."""
    return ",".join("?" * len(values))
