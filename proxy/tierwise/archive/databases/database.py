"""What the archive needs of a database. Its SQL is the same for SQLite and PostgreSQL, with ? for each value."""

import asyncio
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from tierwise.archive.schema import MIGRATIONS
from tierwise.archive.upgrade import from_format1

if TYPE_CHECKING:
    from tierwise.archive.databases.read_ahead import Questions

TIMEOUT = 2.0  # seconds; a request would rather fail open than wait longer for a lock
LONG_TIMEOUT = 30.0  # for a start or an operator's command, which would rather wait
MOST_VALUES = 500  # in one IN list
_DEADLINE = 5.0  # seconds for a request's work in all, its wait in the queue included

Result = TypeVar("Result")


class StoreError(Exception):
    """The archive can't be opened, read or written; the message says why."""


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class Presuming:
    """A connection that can leave it to the server to check a row, and so needn't wait for it. See `presumed`."""

    def presume(self, sql: str, parameters: Sequence[Any], row: Sequence[Any] | None) -> Any:
        raise NotImplementedError


class Foreseeing:
    """A connection that has read some rows ahead."""

    def foreseen(self, sql: str, parameters: Sequence[Any]) -> list[Any] | None:
        """Returns the rows of a query, or None if it would have to ask for them."""
        raise NotImplementedError


class Database(ABC):
    name: str  # safe to show
    directory: Path  # for this machine's locks; an archive in memory has none
    secret: bytes  # the key of the archive's keyed hashes
    is_remote = False  # each statement takes a round trip

    def __init__(self, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, "archive")

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """Lends a connection on which each statement sees what has been committed by then."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Connection]:
        """Lends a connection on which every statement sees the same moment, while writers go on."""

    @abstractmethod
    def write(self, timeout: float = TIMEOUT, lock: bytes = b"") -> AbstractContextManager[Connection]:
        """Lends a connection for one transaction. Transactions with the same `lock` take turns."""

    @abstractmethod
    def size(self) -> int:
        """Returns the bytes that the archive takes, its free space included."""

    @abstractmethod
    def scrub(self) -> None:
        """Removes what is left of erased rows, as far as the database allows."""

    def transact(self, lock: bytes, work: Callable[[Connection], Result]) -> Result:
        """Does a request's small transaction, in as few round trips as can be. `work` may be called a second time."""
        with self.write(lock=lock) as db:
            return work(db)

    async def read_ahead(self, ask: "Callable[[Questions], None]") -> None:
        """Reads in one round trip what `ask` foresees, within `read_ahead.answering`. Only a server is worth it."""
        return

    def stream(self, db: Connection, sql: str) -> Iterator[Any]:
        """Yields the rows of a query within a transaction, without holding them all in memory."""
        yield from db.execute(sql)

    async def look(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does a request's few quick reads, in whichever way is fastest for this database."""
        return await self.run(work, *arguments)

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does a request's work in a thread, and raises StoreError if that takes too long.

        The work is done even if the caller is cancelled, so that an answer is stored although its client has left.
        """
        loop = asyncio.get_running_loop()
        future = loop.run_in_executor(self._executor, work, *arguments)
        await asyncio.wait([future], timeout=_DEADLINE)
        if not future.done():
            future.cancel()
            raise StoreError(f"{self.name}: no answer within {_DEADLINE:.0f} seconds")
        return future.result()

    def close(self) -> None:
        self._executor.shutdown()

    def _migrate(self, db: Connection, version: int, translate: Callable[[str], str] = str) -> None:
        """Brings the tables from that format to ours, and reads the secret. `translate` adapts each statement."""
        if version > len(MIGRATIONS):
            raise StoreError(f"{self.name} has format {version}, from a newer Tierwise; upgrade to open it")
        for migration in MIGRATIONS[version:]:
            for statement in _statements(migration):
                db.execute(translate(statement))
        if version == 0:
            db.execute("INSERT INTO meta VALUES ('secret', ?)", [secrets.token_hex(32)])
        if version == 1:
            from_format1.upgrade(self, db)

        row = db.execute("SELECT value FROM meta WHERE name = 'secret'").fetchone()
        if row is None:
            raise StoreError(f"{self.name} is damaged: its secret is missing; restore it from a backup")
        self.secret = bytes.fromhex(row[0])


def slots(values: Sequence[Any]) -> str:
    """Returns a ? for each value, joined by commas."""
    return ",".join("?" * len(values))


def column(db: Connection, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
    """Returns the values of a query that selects one column."""
    rows = db.execute(sql, parameters).fetchall()
    return [value for (value,) in rows]


def insert(db: Connection, table: str, /, **row: Any) -> None:
    """Adds one row, whose values are named by their columns."""
    values = list(row.values())
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({slots(values)})", values)


def presumed(db: Connection, sql: str, parameters: Sequence[Any], row: Sequence[Any] | None = None) -> Any:
    """Returns the one row of a query, or None. It is very likely what has been read ahead, or else `row`.

    Within `transact` on a server, it returns that at once. If it was wrong, the work is undone and done again.
    """
    if isinstance(db, Presuming):
        return db.presume(sql, parameters, row)
    return db.execute(sql, parameters).fetchone()


def select_among(db: Connection, sql: str, values: Sequence[Any]) -> list[Any]:
    """Ends a query with `IN (values)` and returns its rows. It asks in batches, since a statement's size is limited."""
    rows: list[Any] = []
    if isinstance(db, Foreseeing):
        query = for_one(sql)
        known = {value: db.foreseen(query, [value]) for value in values}
        rows = [row for found in known.values() for row in found or ()]
        values = [value for value, found in known.items() if found is None]
    for start in range(0, len(values), MOST_VALUES):
        batch = values[start : start + MOST_VALUES]
        rows += db.execute(f"{sql} IN ({slots(batch)})", batch).fetchall()
    return rows


def for_one(sql: str) -> str:
    """Ends a query of `select_among` for a single value."""
    return f"{sql} = ?"


def _statements(script: str) -> list[str]:
    without_comments = re.sub("--.*", "", script)
    return [statement for statement in without_comments.split(";") if statement.strip()]
