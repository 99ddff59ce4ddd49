"""A look at SQLite's file before its log is copied into it, which would write over whatever is there.

All reading goes through SQLite, since closing a descriptor of our own would drop this process's locks on the file.
"""

import contextlib
import os
import sqlite3
from pathlib import Path


class Unsound(Exception):
    """The message says what is wrong with the file."""


class FileCheck:
    def __init__(self, path: Path) -> None:
        self._path, self._uri = path, path.absolute().as_uri()
        self._seen: os.stat_result | None = None

    def check_presence(self) -> os.stat_result:
        """SQLite would take an empty file for a new one, and delete its log."""
        try:
            now = self._path.stat()
        except FileNotFoundError:
            raise Unsound("the file has been removed") from None
        if self._seen and (now.st_ino != self._seen.st_ino or (self._seen.st_size and not now.st_size)):
            raise Unsound("the file has been emptied or replaced")
        return now

    def check(self) -> None:
        """Call it under the write lock. It reads the header, and every page only if the file seems to be cut short."""
        now = self.check_presence()
        if now.st_size:
            is_whole = self._is_whole(now.st_size)
            # A checkpoint that could not finish leaves it short too, and VACUUM shrinks it.
            if now.st_size < self._seen.st_size if self._seen else not is_whole:
                self._check_pages(now.st_size)
        self._seen = now

    def _is_whole(self, size: int) -> bool:
        with self._opened("immutable=1") as file_alone:
            try:
                (pages,) = file_alone.execute("PRAGMA page_count").fetchone()
                return bool(size >= pages * file_alone.execute("PRAGMA page_size").fetchone()[0] > 0)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
                    raise
                return False

    def _check_pages(self, size: int) -> None:
        log = self._path.with_name(f"{self._path.name}-wal")
        with self._opened("mode=ro") as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            needed = db.execute("PRAGMA page_count").fetchone()[0] * db.execute("PRAGMA page_size").fetchone()[0]
            if verdict != "ok" or not 0 < needed <= size + (log.stat().st_size if log.exists() else 0):
                raise Unsound("the file has been cut short")

    def _opened(self, how: str) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return contextlib.closing(sqlite3.connect(f"{self._uri}?{how}", uri=True))
