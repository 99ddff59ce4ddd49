"""The SQLite file behind the archive."""

import asyncio
import contextlib
import os
import re
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

import filelock

from tierwise.archive.schema import MIGRATIONS

FILE_NAME = "archive.db"
_PATIENCE = 2.0  # seconds; a request would rather fail open than wait longer for a lock

Result = TypeVar("Result")


class StoreError(Exception):
    """The archive can't be opened, read or written; the message says why."""


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class Database:
    """One writer, and a reader for each thread.

    A lock across processes covers each write with its checkpoint, since SQLite up to 3.51.2 can corrupt a file when
    two connections write and checkpoint at once.
    """

    def __init__(self, directory: Path, create: bool = True) -> None:
        self.path = directory / FILE_NAME
        self._readers = threading.local()
        self._connections: list[sqlite3.Connection] = []
        self._thread_lock = threading.Lock()
        self._process_lock = filelock.FileLock(directory / "write.lock", mode=0o600, thread_local=False)
        self._executor = ThreadPoolExecutor(1, "archive")
        if not create and not self.path.exists():
            raise StoreError(f"there is no archive in {directory}")
        with self._explained():
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.chmod(0o700)
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
            with self._locked(patience=30):
                self._writer = self._connect()
                self._writer.execute("PRAGMA journal_mode = WAL")
        self.secret = self._migrate()

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained():
            if not hasattr(self._readers, "connection"):
                self._readers.connection = self._connect()
            yield self._readers.connection

    @contextlib.contextmanager
    def write(self, patience: float = _PATIENCE) -> Iterator[Connection]:
        """One transaction."""
        with self._explained(), self._locked(patience):
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does a request's writing off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._executor, work, *arguments)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.path.parent.glob(f"{FILE_NAME}*"))

    def scrub(self) -> None:
        """After erasing: removes the old pages that the write-ahead log still holds."""
        with self._explained(), self._locked(patience=30):
            attempts = (self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() for _ in range(5))
            if all(busy for busy, _, _ in attempts):
                raise StoreError(
                    f"erased, but a program that is reading {self.path} keeps old pages in its write-ahead log;"
                    " they go when every program has closed it"
                )

    def close(self) -> None:
        self._executor.shutdown()
        with contextlib.suppress(filelock.Timeout), self._locked(_PATIENCE):
            for connection in self._connections:
                connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        self._connections.append(connection)
        return connection

    def _migrate(self) -> bytes:
        """Returns the key of the archive's keyed hashes."""
        with self.write(patience=30) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > len(MIGRATIONS):
                raise StoreError(f"{self.path} has format {version}, from a newer Tierwise; upgrade to open it")
            for number, migration in enumerate(MIGRATIONS[version:], version + 1):
                for statement in re.sub("--.*", "", migration).split(";"):
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {number}")
            db.execute("INSERT INTO meta VALUES ('secret', ?) ON CONFLICT DO NOTHING", [secrets.token_hex(32)])
            return bytes.fromhex(db.execute("SELECT value FROM meta WHERE name = 'secret'").fetchone()[0])

    @contextlib.contextmanager
    def _locked(self, patience: float) -> Iterator[None]:
        with self._thread_lock, self._process_lock.acquire(patience, poll_interval=0.001):
            yield

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self.path}: {error}") from error


def slots(values: Sequence[Any]) -> str:
    """The placeholders for an IN list."""
    return ",".join("?" * len(values))
