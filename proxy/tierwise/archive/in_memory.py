"""An archive that leaves nothing on disk, for replay, eval and the benchmarks."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tierwise.archive.database import Connection, Database, Result, StoreError


class InMemory(Database):
    """One SQLite connection, at which threads take turns. All that it holds is gone once it is closed."""

    name = "the archive in memory"

    def __init__(self) -> None:
        super().__init__(threads=1)
        self._turn = threading.RLock()
        self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        with self.write() as db:
            self._migrate(db, version=0)

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._turn:
            try:
                yield self._connection
            except sqlite3.Error as error:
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

    def size(self) -> int:
        with self.read() as db:
            (pages,) = db.execute("PRAGMA page_count").fetchone()
            (page_size,) = db.execute("PRAGMA page_size").fetchone()
        return int(pages * page_size)

    def scrub(self) -> None:
        """There is no file in which old rows could stay behind."""

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does the work at once, since nothing here waits for a disk or a server."""
        return work(*arguments)

    def close(self) -> None:
        super().close()
        with self._turn:
            self._connection.close()
