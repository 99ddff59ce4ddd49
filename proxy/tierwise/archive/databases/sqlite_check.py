"""A look at SQLite's file before its log is copied into it, which would write over whatever is there.

All reading goes through SQLite, since closing a descriptor of our own would drop this process's locks on the file.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

from tierwise.archive.databases.sqlite_connector import Connector, error_code


class DamagedFile(Exception):
    """The message says what is wrong with the file."""


class FileCheck:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._path = connector.path
        self._last: os.stat_result | None = None  # the file at the last check

    def check_presence(self) -> os.stat_result:
        """Checks that the file is still there, since SQLite would take an empty one for new and delete its log."""
        try:
            now = self._path.stat()
        except FileNotFoundError:
            raise DamagedFile("the file has been removed") from None
        if self._last:
            is_replaced = now.st_ino != self._last.st_ino
            is_emptied = self._last.st_size > 0 and now.st_size == 0
            if is_replaced or is_emptied:
                raise DamagedFile("the file has been emptied or replaced")
        return now

    def check(self) -> None:
        """Reads the header, and every page only if the file seems to be cut short. Call it under the write lock."""
        now = self.check_presence()
        if now.st_size and self._seems_short(now.st_size):
            self._check_pages(now.st_size)
        self._last = now

    def _seems_short(self, size: int) -> bool:
        """Gives only a suspicion, since VACUUM and a checkpoint that could not finish leave the file short too."""
        has_all_pages = self._has_all_pages(size)  # at every check, since this raises if the header is damaged
        if self._last:
            return size < self._last.st_size
        return not has_all_pages

    def _has_all_pages(self, size: int) -> bool:
        with self._opened("immutable=1") as file_without_log:
            try:
                return 0 < _size_in_header(file_without_log) <= size
            except self._connector.error as error:
                if error_code(error) != sqlite3.SQLITE_CORRUPT:
                    raise
                return False

    def _check_pages(self, size: int) -> None:
        with self._opened("mode=ro") as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            needed = _size_in_header(db)
            available = size + log_size(self._path)
        if verdict != "ok" or not 0 < needed <= available:
            raise DamagedFile("the file has been cut short")

    def _opened(self, option: str) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return contextlib.closing(self._connector.connect(option))


def log_size(path: Path) -> int:
    """Returns the size of this file's write-ahead log, which is 0 if it has none."""
    log = path.with_name(f"{path.name}-wal")
    return log.stat().st_size if log.exists() else 0


def _size_in_header(db: sqlite3.Connection) -> int:
    (pages,) = db.execute("PRAGMA page_count").fetchone()
    (page_size,) = db.execute("PRAGMA page_size").fetchone()
    return int(pages) * int(page_size)  # SQLCipher gives the size as text
