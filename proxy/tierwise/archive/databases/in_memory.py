"""An archive that leaves nothing on disk, for `store = "memory"`, replay, eval and the benchmarks."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tierwise.archive.databases.database import Connection, Database, Result, StoreError
from tierwise.archive.databases.sqlite_connector import error_code

_PAGE_BYTES = 4096
_MOST_PAGES = 2**31 - 1


class InMemory(Database):
    """One SQLite connection, at which threads take turns. All that it holds is gone once it is closed.

    A write that would take it past `most_bytes` fails, as on a full disk.
    """

    name = "the archive in memory"

    def __init__(self, most_bytes: int = _MOST_PAGES * _PAGE_BYTES) -> None:
        super().__init__(threads=1)
        self.most_bytes = most_bytes
        self._turn = threading.RLock()
        self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        self._connection.execute("PRAGMA temp_store = MEMORY")
        with self.unbounded(), self.write() as db:
            self._migrate(db, version=0)

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._turn:
            try:
                yield self._connection
            except sqlite3.Error as error:
                if error_code(error) == sqlite3.SQLITE_FULL:
                    raise StoreError(f"{self.name} is full; raise store_megabytes") from error
                raise StoreError(f"{self.name}: {error}") from error

    def snapshot(self) -> contextlib.AbstractContextManager[Connection]:
        """Writers wait until it ends, since there is only one connection."""
        return self.read()

    @contextlib.contextmanager
    def write(self, timeout: float = 0, lock: bytes = b"") -> Iterator[Connection]:
        with self.read() as db:
            db.execute("BEGIN")
            with self._connection:  # commits, or rolls back
                yield db

    @contextlib.contextmanager
    def unbounded(self) -> Iterator[None]:
        """Lifts the limit for this thread alone, since even erasing can need a page."""
        with self.read() as db:
            db.execute(f"PRAGMA max_page_count = {_MOST_PAGES}")
            try:
                yield
            finally:
                db.execute(f"PRAGMA max_page_count = {self.most_bytes // _PAGE_BYTES}")

    def size(self) -> int:
        """Returns the bytes in use. Free pages don't count, since nothing gives them back."""
        with self.read() as db:
            (pages,) = db.execute("PRAGMA page_count").fetchone()
            (free,) = db.execute("PRAGMA freelist_count").fetchone()
        return int(pages - free) * _PAGE_BYTES

    def scrub(self) -> None:
        """There is no file in which old rows could stay behind."""

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does the work at once, since nothing here waits for a disk or a server."""
        return work(*arguments)

    def close(self) -> None:
        super().close()
        with self._turn:
            self._connection.close()
