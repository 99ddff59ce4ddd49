"""The archive in one SQLite file."""

import contextlib
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tierwise.archive.databases.database import LONG_TIMEOUT, TIMEOUT, Connection, Database, Result, StoreError
from tierwise.archive.databases.keys import Key
from tierwise.archive.databases.locks import Busy, Lock, retry_until
from tierwise.archive.databases.sqlite_check import DamagedFile, FileCheck, log_size
from tierwise.archive.databases.sqlite_connector import connector_for, error_code
from tierwise.archive.schema import MIGRATIONS

FILE_NAME = "archive.db"
NEXT_FOLDER = "rekeying"  # where a file with another key is made
_LOCK_NAME = "write.lock"
_CHECKPOINT_ROWS = 1500  # about 10 MB of log
_SCRUB_TIMEOUT = 5.0  # seconds
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_WRITER_PRAGMAS = (
    "synchronous = NORMAL",
    "secure_delete = ON",
    "journal_size_limit = 12000000",
    "journal_mode = WAL",
    "wal_autocheckpoint = 0",  # we checkpoint ourselves, after a look at the file
    "busy_timeout = 0",  # we wait ourselves, for as long as each write allows
)


class Sqlite(Database):
    """Requests write in one thread, with one transaction for each write. Readers borrow connections of their own.

    A lock across processes covers each write with its checkpoint, since SQLite up to 3.51.2 can corrupt a file when
    two connections write and checkpoint at once. Once damage has been seen, nothing more is written.
    """

    def __init__(self, directory: Path, create: bool = True, key: Key | None = None) -> None:
        super().__init__(threads=1)
        self.directory = directory
        self.path = directory / FILE_NAME
        self.name = str(self.path)
        self.key = key
        self._connector = connector_for(self.path, key)
        self._file_check = FileCheck(self._connector)
        self._idle_readers: list[sqlite3.Connection] = []
        self._no_waiting_until = 0.0  # a write has just waited in vain, so those behind it don't wait too
        self._damage: str | None = None
        self._rows_at_checkpoint = 0
        if not create and not self.path.exists():
            raise StoreError(f"there is no archive in {directory}; a proxy makes one when it first starts")

        with contextlib.ExitStack() as on_failure, self._as_store_errors():
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            directory.chmod(0o700)
            self._lock = Lock(directory / _LOCK_NAME)
            with self._lock.held(LONG_TIMEOUT):
                self._open(on_failure)
            self._upgrade()
            on_failure.pop_all()

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._as_store_errors():
            try:
                reader = self._idle_readers.pop()
            except IndexError:
                self._file_check.check_presence()
                reader = self._connect("ro")
            try:
                yield reader
            finally:
                self._idle_readers.append(reader)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self.read() as db:
            db.execute("BEGIN")
            try:
                yield db
            finally:
                db.execute("ROLLBACK")

    @contextlib.contextmanager
    def write(self, timeout: float = TIMEOUT, lock: bytes = b"") -> Iterator[Connection]:
        """Lends the one connection that writes, so all transactions take turns, whatever their `lock`."""
        began = time.monotonic()
        if timeout <= TIMEOUT and began < self._no_waiting_until:
            timeout = 0
        deadline = began + timeout

        with self._as_store_errors(), self._lock.held(timeout):
            self._refuse_if_damaged()
            retry_until(self._try_to_begin, deadline - time.monotonic())
            self._no_waiting_until = 0.0
            try:
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")
            self._checkpoint_if_due()

    async def look(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Reads on the event loop, since a reader never waits and is done sooner than a thread could be woken."""
        return work(*arguments)

    def size(self) -> int:
        files = self.directory.glob(f"{FILE_NAME}*")
        return sum(file.stat().st_size for file in files)

    def scrub(self) -> None:
        """Empties the write-ahead log, which holds old pages. In the file, deleting has overwritten them."""
        with self._as_store_errors():
            try:
                retry_until(self._try_to_empty_log, _SCRUB_TIMEOUT)
            except Busy:
                raise StoreError(
                    f"erased, but a program that is reading {self.path} keeps old pages in its write-ahead log;"
                    " they go when every program has closed it"
                ) from None

    def vacuum(self) -> None:
        """Writes the file anew, without its free pages."""
        try:
            with self._lock.held(LONG_TIMEOUT), contextlib.closing(self._connect("rw", LONG_TIMEOUT)) as db:
                db.execute("PRAGMA temp_store = FILE")  # the copy may not fit in memory, and has the archive's key
                db.execute("VACUUM")
        except self._connector.error as error:
            raise StoreError(str(error)) from error
        self.scrub()  # the new pages are in the log until then

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps others from opening the archive, and raises StoreError if any has it open. Close it afterwards.

        Only a lone connection can leave WAL mode, and then the file holds all, with no log beside it.
        """
        with self._as_store_errors(), self._lock.held(LONG_TIMEOUT):
            self._close_readers()
            self._guard.close()
            if not self._try("PRAGMA journal_mode = DELETE"):
                raise StoreError(f"{self.path} is in use; stop every server and command that has it open")
            yield

    def replace_with(self, other: Path) -> None:
        """Puts another file in this one's place, in one step. Call it while `alone`."""
        self._close_readers()
        self._writer.close()
        other.replace(self.path)

    def close(self) -> None:
        super().close()
        with contextlib.suppress(Busy), self._lock.held(TIMEOUT):
            with contextlib.suppress(StoreError), self._as_store_errors():
                self._file_check.check()
            self._close_readers()
            if self._damage:
                self._writer.close()
                self._guard.close()
            else:
                self._guard.close()
                self._writer.close()

    def _open(self, on_failure: contextlib.ExitStack) -> None:
        """Opens the writer, and a guard that keeps the log from being copied into a damaged file.

        The last connection to close copies the log into the file, unless it can only read. The guard can only read,
        so it is closed last if anything is wrong. It counts as open once it has read something.
        """
        self._connector.check_key()
        self._create_if_missing()
        self._file_check.check()
        shutil.rmtree(self.directory / NEXT_FOLDER, ignore_errors=True)  # a kill may have left a plain copy there

        self._guard = self._connect("ro")
        on_failure.callback(self._guard.close)
        if log_size(self.path):
            _stored_format(self._guard)

        self._writer = self._connect("rw")
        on_failure.callback(self._writer.close)
        for pragma in _WRITER_PRAGMAS:
            self._writer.execute(f"PRAGMA {pragma}")
        _stored_format(self._guard)
        self._file_check.check()

    def _create_if_missing(self) -> None:
        """Makes an owner-only file. One that exists is left alone, since closing it would drop our locks on it."""
        if self.path.exists() and self.path.stat().st_size:
            return
        if log_size(self.path):  # SQLite would delete it
            raise StoreError(f"{self.path} is missing or empty, but its write-ahead log is not; restore it")
        descriptor = os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600)
        os.close(descriptor)

    def _upgrade(self) -> None:
        with self.write(LONG_TIMEOUT) as db:
            version = _stored_format(db)
            self._migrate(db, version)
            if version < len(MIGRATIONS):
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _connect(self, mode: str, timeout: float = TIMEOUT) -> sqlite3.Connection:
        return self._connector.connect(f"mode={mode}", timeout)

    def _close_readers(self) -> None:
        while self._idle_readers:
            self._idle_readers.pop().close()

    def _try_to_begin(self) -> bool:
        return self._try("BEGIN IMMEDIATE")

    def _try(self, statement: str) -> bool:
        """Runs a statement, unless another connection is in its way."""
        try:
            self._writer.execute(statement).fetchall()
        except self._connector.error as error:
            if error_code(error) != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def _try_to_empty_log(self) -> bool:
        """Takes the lock for each try, so that requests can write while a reader is in the way."""
        with self._lock.held(LONG_TIMEOUT):
            self._refuse_if_damaged()
            self._file_check.check()
            is_blocked, _, _ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_blocked

    def _checkpoint_if_due(self) -> None:
        rows = self._writer.total_changes
        if rows - self._rows_at_checkpoint < _CHECKPOINT_ROWS:
            return
        self._rows_at_checkpoint = rows
        # The write stands. The next one reports any damage, or the next checkpoint tries again.
        with contextlib.suppress(StoreError), self._as_store_errors():
            self._file_check.check()
            self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _refuse_if_damaged(self) -> None:
        if self._damage:
            raise StoreError(self._damage)

    @contextlib.contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        """Raises each failure as a StoreError, and remembers those that later writes must heed."""
        try:
            yield
        except (self._connector.error, OSError, DamagedFile) as error:
            message = f"{self.path}: {error}"
            if isinstance(error, Busy):
                self._no_waiting_until = time.monotonic() + TIMEOUT
            elif isinstance(error, DamagedFile) or error_code(error) in _DAMAGE_CODES:
                message += "; it is damaged, so restore it from a backup or move it aside"
                self._damage = message
            raise StoreError(message) from error


def _stored_format(db: Connection) -> int:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    return int(version)
