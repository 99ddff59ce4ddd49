"""Copies one moment of an archive into an empty one, of either kind: for backups, and for moving."""

import contextlib
import hashlib
import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from tierwise.archive import verify
from tierwise.archive.database import LONG_TIMEOUT, Connection, Database, StoreError, slots
from tierwise.archive.schema import TABLES
from tierwise.archive.sqlite import FILE_NAME, Sqlite

_BATCH = 200  # rows
# Jobs in hand belong to the source's servers, and each store keeps its own format number.
_COPIED = {table: table for table in TABLES if table != "claims"} | {"meta": "meta WHERE name <> 'format'"}


def back_up(source: Database, directory: Path) -> int:
    """Makes a new data directory, whose archive appears whole or not at all. Returns how many conversations it has."""
    try:
        directory.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        raise StoreError(f"{directory} exists; a backup goes into a new directory") from None
    except OSError as error:
        raise StoreError(f"can't make {directory}: {error.strerror}") from None
    partial = directory / "partial"
    try:
        with contextlib.closing(Sqlite(partial)) as target, target.write(LONG_TIMEOUT) as db:
            count = _copy(source, target, db)
        if (partial / f"{FILE_NAME}-wal").exists():  # closing empties the log, and is silent if it can't
            raise StoreError(f"can't finish {directory}; is its disk full?")
        (partial / FILE_NAME).rename(directory / FILE_NAME)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    shutil.rmtree(partial)
    return count


def move(source: Database, target: Database) -> int:
    """One transaction, which ends only if the copy is sound. Returns how many conversations it has."""
    with source.snapshot() as db:  # checked here and not in the copy, whose transaction must not stand idle
        if fault := next(verify.faults(source, db), None):
            raise StoreError(f"nothing was moved, since {source.name} is damaged: {fault}")
    with target.write(LONG_TIMEOUT, lock=b"schema") as db:
        if any(db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in _COPIED if table != "meta"):
            raise StoreError(f"{target.name} already holds an archive; move into an empty database")
        return _copy(source, target, db)


def _copy(source: Database, target: Database, db: Connection) -> int:
    db.execute(f"DELETE FROM {_COPIED['meta']}")  # the source's secret keeps its tenants' names
    with source.snapshot() as original:
        for table, part in _COPIED.items():
            rows, expected = source.stream(original, f"SELECT * FROM {part}"), 0
            while batch := list(itertools.islice(rows, _BATCH)):
                db.executemany(f"INSERT INTO {table} VALUES ({slots(batch[0])})", batch)
                expected += _fingerprint(batch)
            if _fingerprint(target.stream(db, f"SELECT * FROM {part}")) != expected:
                raise StoreError(f"the table {table} reads back differently from {target.name}, so nothing was kept")
    return int(db.execute("SELECT COUNT(*) FROM conversations").fetchone()[0])


def _fingerprint(rows: Iterable[Any]) -> int:
    """The same in any order."""
    return sum(int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(row)).digest()) for row in rows)
