"""Copies one moment of an archive into an empty one, of either kind: for backups, and for moving."""

import contextlib
import itertools
import shutil
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import msgpack

from tierwise.archive.databases.database import LONG_TIMEOUT, Connection, Database, StoreError, slots
from tierwise.archive.databases.keys import Key
from tierwise.archive.databases.sqlite import FILE_NAME, Sqlite
from tierwise.archive.databases.sqlite_check import log_size
from tierwise.archive.schema import TABLES
from tierwise.archive.upkeep import verify

_BATCH = 200  # rows
_COPIED_TABLES = [table for table in TABLES if table != "claims"]  # jobs in hand belong to the source's servers
_COPIED_META = "meta WHERE name <> 'format'"  # each store keeps its own format number


def back_up(source: Database, directory: Path, key: Key | None) -> int:
    """Makes a new data directory, whose archive appears whole or not at all. Returns how many conversations it has."""
    _make_new(directory)
    partial = directory / "partial"
    try:
        with contextlib.closing(Sqlite(partial, key=key)) as target, target.write(LONG_TIMEOUT) as db:
            count = _copy(source, target, db)
        if log_size(target.path):  # closing empties the log, and is silent if it can't
            raise StoreError(f"can't finish {directory}; is its disk full?")
        target.path.rename(directory / FILE_NAME)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    shutil.rmtree(partial)
    return count


def move(source: Database, target: Database) -> int:
    """Copies in one transaction, committed only if the copy is sound. Returns how many conversations it has."""
    with source.snapshot() as db:  # checked here and not in the copy, whose transaction must not stand idle
        fault = next(verify.faults(source, db), None)
    if fault:
        raise StoreError(f"nothing was moved, since {source.name} is damaged: {fault}")
    with target.write(LONG_TIMEOUT, lock=b"schema") as db:
        if not _is_empty(db):
            raise StoreError(f"{target.name} already holds an archive; move into an empty database")
        return _copy(source, target, db)


def _make_new(directory: Path) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        raise StoreError(f"{directory} exists; a backup goes into a new directory") from None
    except OSError as error:
        raise StoreError(f"can't make {directory}: {error.strerror}") from None


def _is_empty(db: Connection) -> bool:
    for table in _COPIED_TABLES:
        if table != "meta" and db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
            return False
    return True


def _copy(source: Database, target: Database, db: Connection) -> int:
    """Copies each table within the target's transaction `db`, and reads it back."""
    db.execute(f"DELETE FROM {_COPIED_META}")  # the source's secret keeps its tenants' names
    with source.snapshot() as original:
        for table in _COPIED_TABLES:
            query = f"SELECT * FROM {_COPIED_META if table == 'meta' else table}"
            written = _insert_all(db, table, source.stream(original, query))
            read_back = _fingerprint(target.stream(db, query))
            if read_back != written:
                raise StoreError(f"the table {table} reads back differently from {target.name}, so nothing was kept")
    (count,) = db.execute("SELECT COUNT(*) FROM conversations").fetchone()
    return int(count)


def _insert_all(db: Connection, table: str, rows: Iterable[Any]) -> int:
    """Inserts the rows a batch at a time, and returns their fingerprint."""
    remaining = iter(rows)
    fingerprint = 0
    while batch := list(itertools.islice(remaining, _BATCH)):
        db.executemany(f"INSERT INTO {table} VALUES ({slots(batch[0])})", batch)
        fingerprint += _fingerprint(batch)
    return fingerprint


def _fingerprint(rows: Iterable[Any]) -> int:
    """Returns the sum of the rows' hashes, which is the same in any order."""
    total = 0
    for row in rows:
        hashed = sha256(msgpack.encode(row)).digest()
        total += int.from_bytes(hashed)
    return total
