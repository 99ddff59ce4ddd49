"""The archive in one SQLite file."""

import asyncio
import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from tierwise.archive.database import LONG_TIMEOUT, TIMEOUT, Connection, Database, Result, StoreError
from tierwise.archive.file_check import FileCheck, Unsound
from tierwise.archive.locks import Busy, Lock, retry_until
from tierwise.archive.schema import MIGRATIONS

FILE_NAME = "archive.db"
_CHECKPOINT_ROWS = 1500  # about 10 MB of log
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class _Batch(NamedTuple):
    works: list[Callable[[], Any]]
    results: list[Any]  # once all are committed


class Sqlite(Database):
    """One writer, and a pool of readers.

    A lock across processes covers each write with its checkpoint, since SQLite up to 3.51.2 can corrupt a file when
    two connections write and checkpoint at once. Once damage has been seen, nothing more is written.
    """

    def __init__(self, directory: Path, create: bool = True) -> None:
        super().__init__(threads=1)
        self.directory = directory
        self.path = directory / FILE_NAME
        self.name = str(self.path)
        self._log, self._file_check = directory / f"{FILE_NAME}-wal", FileCheck(self.path)
        self._readers: list[sqlite3.Connection] = []
        self._batch = _Batch([], [])
        self._hurried: int | None = None  # the thread that is writing a batch, and must not wait
        self._jammed_until = 0.0  # a write has just waited in vain, so those behind it don't wait too
        self._damage: str | None = None
        self._rows = self._checkpointed = 0  # changed so far
        if not create and not self.path.exists():
            raise StoreError(f"there is no archive in {directory}")
        with contextlib.ExitStack() as on_failure, self._explained():
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.chmod(0o700)
            self._lock = Lock(directory / "write.lock")
            with self._lock.held(LONG_TIMEOUT):
                self._create()
                self._file_check.check()
                # The last connection to close copies the log into the file, unless it is one that can only read.
                self._witness = on_failure.enter_context(contextlib.closing(self._connect("ro")))
                if self._has_log:
                    self._witness.execute("PRAGMA user_version").fetchall()
                self._writer = on_failure.enter_context(contextlib.closing(self._connect("rw")))
                self._writer.execute("PRAGMA synchronous = NORMAL")
                self._writer.execute("PRAGMA secure_delete = ON")
                self._writer.execute("PRAGMA journal_size_limit = 12000000")
                self._writer.execute("PRAGMA journal_mode = WAL")
                self._writer.execute("PRAGMA wal_autocheckpoint = 0")
                self._writer.execute("PRAGMA busy_timeout = 0")
                self._witness.execute("PRAGMA user_version").fetchall()
                self._file_check.check()
            with self.write(LONG_TIMEOUT) as db:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                self._migrate(db, version)
                if version < len(MIGRATIONS):
                    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
            on_failure.pop_all()

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained():
            try:
                connection = self._readers.pop()
            except IndexError:
                self._file_check.check_presence()
                connection = self._connect("ro")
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

    def write(self, timeout: float = TIMEOUT, lock: bytes = b"") -> contextlib.AbstractContextManager[Connection]:
        is_in_batch = self._hurried == threading.get_ident()
        return contextlib.nullcontext(self._writer) if is_in_batch else self._transaction(timeout)

    async def run_small(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """On the event loop, unless it would have to wait for a lock or for the disk.

        Writes that are ready together share a transaction, since its start and end cost as much as they do.
        """
        if self._needs_checkpoint or self._lock.is_ours:
            # Writing in the thread as well would keep it busy, and send every later write the same slow way.
            await self.run(self._checkpoint_if_due)
        batch, place = self._batch, len(self._batch.works)
        batch.works.append(partial(work, *arguments))
        try:
            await asyncio.sleep(0)
        finally:
            if batch is self._batch:
                self._write_batch()
        return cast(Result, batch.results[place]) if batch.results else await self.run(work, *arguments)

    async def look(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """A reader never waits, and is done sooner than a thread could be woken."""
        return work(*arguments)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.directory.glob(f"{FILE_NAME}*"))

    def scrub(self) -> None:
        with self._explained(), self._lock.held(LONG_TIMEOUT):
            self._refuse_if_damaged()
            self._file_check.check()
            try:
                retry_until(lambda: not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0], 5)
            except Busy:
                raise StoreError(
                    f"erased, but a program that is reading {self.path} keeps old pages in its write-ahead log;"
                    " they go when every program has closed it"
                ) from None

    def close(self) -> None:
        super().close()
        with contextlib.suppress(TimeoutError), self._lock.held(TIMEOUT):
            with contextlib.suppress(StoreError), self._explained():
                self._file_check.check()
            last = (self._writer, self._witness) if self._damage else (self._witness, self._writer)
            for connection in (*self._readers, *last):
                connection.close()

    @contextlib.contextmanager
    def _transaction(self, timeout: float) -> Iterator[Connection]:
        is_hurried = self._hurried == threading.get_ident()
        began = time.monotonic()
        if timeout <= TIMEOUT and began < self._jammed_until:
            timeout = 0
        with self._explained(), self._lock.held(timeout):
            self._refuse_if_damaged()
            retry_until(self._begin, began + timeout - time.monotonic())
            self._jammed_until = 0.0
            try:
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")
            self._rows = self._writer.total_changes
            if self._needs_checkpoint and not is_hurried:
                self._checkpointed = self._rows
                # The write stands. The next one reports any damage, or the next checkpoint tries again.
                with contextlib.suppress(StoreError), self._explained():
                    self._file_check.check()
                    self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _write_batch(self) -> None:
        """If anything fails, nothing is written, and each writer tries alone and gets its own error."""
        batch, self._batch, self._hurried = self._batch, _Batch([], []), threading.get_ident()
        try:
            with contextlib.suppress(Exception):
                with self._transaction(timeout=0):
                    results = [work() for work in batch.works]
                batch.results.extend(results)
        finally:
            self._hurried = None

    def _create(self) -> None:
        """Closing a file drops this process's locks on it, so one that exists is left alone."""
        if not self.path.exists() or not self.path.stat().st_size:
            if self._has_log:  # SQLite would delete it
                raise StoreError(f"{self.path} is missing or empty, but its write-ahead log is not; restore it")
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?mode={mode}"
        return sqlite3.connect(uri, timeout=TIMEOUT, isolation_level=None, check_same_thread=False, uri=True)

    def _refuse_if_damaged(self) -> None:
        if self._damage:
            raise StoreError(self._damage)

    @property
    def _has_log(self) -> bool:
        return self._log.exists() and self._log.stat().st_size > 0

    def _begin(self) -> bool:
        try:
            self._writer.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        return self._writer.in_transaction

    def _checkpoint_if_due(self) -> None:
        if self._needs_checkpoint:
            with self.write():
                pass

    @property
    def _needs_checkpoint(self) -> bool:
        return self._rows - self._checkpointed >= _CHECKPOINT_ROWS

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, Unsound) as error:
            message = f"{self.path}: {error}"
            if isinstance(error, Busy) and self._hurried != threading.get_ident():
                self._jammed_until = time.monotonic() + TIMEOUT
            elif isinstance(error, Unsound) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                message = self._damage = f"{message}; it is damaged, so restore it from a backup or move it aside"
            raise StoreError(message) from error
