"""Gives an archive's free space back to the file system. Requests that have to wait for it fail open."""

from tierwise.archive.databases.database import Database, StoreError
from tierwise.archive.databases.sqlite import Sqlite
from tierwise.archive.schema import TABLES


def shrink(database: Database) -> None:
    """Writes the tables anew, which needs as much room again as they will take."""
    try:
        if isinstance(database, Sqlite):
            database.vacuum()
        else:
            _vacuum_postgresql(database)
    except (StoreError, OSError) as error:
        raise StoreError(f"can't give the free space back: {error}") from None


def _vacuum_postgresql(database: Database) -> None:
    with database.read() as db:
        db.execute("SET lock_timeout = 1000")  # while we waited for a backup to end, requests would wait for us
        try:
            db.execute(f"VACUUM FULL {', '.join(TABLES)}")
        finally:
            db.execute("RESET lock_timeout")
