"""The archive in one SQLite file."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tierwise.archive.database import PATIENCE, Connection, Database, Result, StoreError
from tierwise.archive.locks import Busy, Lock, insist
from tierwise.archive.schema import MIGRATIONS

FILE_NAME = "archive.db"
_LONG_PATIENCE = 30
_CHECKPOINT_ROWS = 400  # about 4 MB of log
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Sqlite(Database):
    """One writer, and a pool of readers.

    A lock across processes covers each write with its checkpoint, since SQLite up to 3.51.2 can corrupt a file when
    two connections write and checkpoint at once.
    """

    def __init__(self, directory: Path, create: bool = True) -> None:
        super().__init__(directory, threads=1)
        self.path = directory / FILE_NAME
        self.name = str(self.path)
        self._readers: list[sqlite3.Connection] = []
        self._hurried: int | None = None  # the thread that must not wait
        self._rows = self._checkpointed = 0  # changed so far
        if not create and not self.path.exists():
            raise StoreError(f"there is no archive in {directory}")
        with self._explained():
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.chmod(0o700)
            self._lock = Lock(directory / "write.lock")
            with self._lock.held(_LONG_PATIENCE):
                self._create()
                self._writer = self._connect()
                self._writer.execute("PRAGMA journal_mode = WAL")
                self._writer.execute("PRAGMA wal_autocheckpoint = 0")
                self._writer.execute("PRAGMA busy_timeout = 0")
        with self.write(_LONG_PATIENCE) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            self._migrate(db, version)
            if version < len(MIGRATIONS):
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
                connection.execute("PRAGMA query_only = ON")
            try:
                yield connection
            finally:
                self._readers.append(connection)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self.read() as db:
            db.execute("BEGIN")
            try:
                yield db
            finally:
                db.execute("ROLLBACK")

    @contextlib.contextmanager
    def write(self, patience: float = PATIENCE, lock: bytes = b"") -> Iterator[Connection]:
        is_hurried = self._hurried == threading.get_ident()
        with self._explained(), self._lock.held(0 if is_hurried else patience):
            insist(self._begin, 0 if is_hurried else patience)
            try:
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")
            self._rows = self._writer.total_changes
            if self._needs_checkpoint and not is_hurried:
                self._checkpointed = self._rows
                with contextlib.suppress(sqlite3.Error):  # the write stands, and the next checkpoint tries again
                    self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")

    async def run_small(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """At once, unless it would have to wait for a lock or for the disk."""
        if not self._needs_checkpoint:
            self._hurried = threading.get_ident()
            try:
                return work(*arguments)
            except StoreError as error:
                if not isinstance(error.__cause__, Busy):
                    raise
            finally:
                self._hurried = None
        return await self.run(work, *arguments)

    async def look(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """A reader never waits, and is done sooner than a thread could be woken."""
        return work(*arguments)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.directory.glob(f"{FILE_NAME}*"))

    def scrub(self) -> None:
        with self._explained(), self._lock.held(_LONG_PATIENCE):
            try:
                insist(lambda: not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0], 5)
            except Busy:
                raise StoreError(
                    f"erased, but a program that is reading {self.path} keeps old pages in its write-ahead log;"
                    " they go when every program has closed it"
                ) from None

    def close(self) -> None:
        super().close()
        with contextlib.suppress(TimeoutError), self._lock.held(PATIENCE):
            for connection in (*self._readers, self._writer):
                connection.close()

    def _create(self) -> None:
        """Closing a file drops this process's locks on it, so one that exists is left alone."""
        if not self.path.exists() or not self.path.stat().st_size:
            log = self.path.with_name(f"{FILE_NAME}-wal")
            if log.exists() and log.stat().st_size:  # SQLite would delete it
                raise StoreError(f"{self.path} is missing or empty, but its write-ahead log is not; restore it")
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA journal_size_limit = 4000000")
        return connection

    def _begin(self) -> bool:
        try:
            self._writer.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        return self._writer.in_transaction

    @property
    def _needs_checkpoint(self) -> bool:
        return self._rows - self._checkpointed >= _CHECKPOINT_ROWS

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            is_damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED
            advice = "; it is damaged, so restore it from a backup or move it aside" if is_damaged else ""
            raise StoreError(f"{self.path}: {error}{advice}") from error
