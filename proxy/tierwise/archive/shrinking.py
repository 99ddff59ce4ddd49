"""Gives an archive's free space back to the file system. Requests that have to wait for it fail open."""

import contextlib
import sqlite3

from tierwise.archive.database import LONG_TIMEOUT, Database, StoreError
from tierwise.archive.locks import Lock
from tierwise.archive.schema import TABLES
from tierwise.archive.sqlite import Sqlite


def shrink(database: Database) -> None:
    """Writes the tables anew, which needs as much room again as they will take."""
    try:
        if isinstance(database, Sqlite):
            _shrink_file(database)
        else:
            _shrink_tables(database)
    except (StoreError, sqlite3.Error, OSError) as error:
        raise StoreError(f"can't give the free space back: {error}") from None


def _shrink_file(database: Sqlite) -> None:
    with (
        Lock(database.directory / "write.lock").held(LONG_TIMEOUT),
        contextlib.closing(sqlite3.connect(database.path, timeout=LONG_TIMEOUT, isolation_level=None)) as db,
    ):
        db.execute("VACUUM")
    database.scrub()  # the new pages are in the log until then


def _shrink_tables(database: Database) -> None:
    with database.read() as db:
        db.execute("SET lock_timeout = 1000")  # while we waited for a backup to end, requests would wait for us
        try:
            db.execute(f"VACUUM FULL {', '.join(TABLES)}")
        finally:
            db.execute("RESET lock_timeout")
