"""Encrypts an archive, decrypts it or changes its key. The old file is replaced only by a whole, checked copy."""

import contextlib
import shutil
from pathlib import Path

from tierwise.archive.databases.database import StoreError, column
from tierwise.archive.databases.keys import Key
from tierwise.archive.databases.sqlite import FILE_NAME, NEXT_FOLDER, Sqlite
from tierwise.archive.databases.sqlite_connector import NeedsKey, NeedsNoKey, connector_for
from tierwise.archive.text import mirror_files
from tierwise.archive.upkeep.copying import back_up


def rekey(directory: Path, old: Key | None, new: Key | None) -> int:
    """Returns how many conversations the archive has. A key of None stands for a plain file."""
    staging = directory / NEXT_FOLDER
    connector_for(staging / FILE_NAME, new)  # so that a missing extra is found before anything is touched
    with contextlib.closing(_opened(directory, old)) as source, source.alone():
        if new:
            _refuse_beside_a_mirror(source)
        try:
            count = back_up(source, staging, new)
            _check(staging, new)
            source.replace_with(staging / FILE_NAME)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return count


def _opened(directory: Path, key: Key | None) -> Sqlite:
    """Rewords the advice about keys, which is meant for those who serve."""
    path = directory / FILE_NAME
    try:
        return Sqlite(directory, create=False, key=key)
    except NeedsKey:
        raise StoreError(f"{path} is encrypted already; to change its key, give --old-key-env") from None
    except NeedsNoKey:
        raise StoreError(f"{path} is not encrypted, so it has no key to change or remove") from None


def _refuse_beside_a_mirror(source: Sqlite) -> None:
    """The files are left to their owner, since the archive in hand may be only a copy of the one that they mirror."""
    for root in mirror_files.roots(source):
        if any(root.glob("*/*/*/about.txt")):
            raise StoreError(f"the mirror in {root} still holds conversations in plain files; delete it first")


def _check(directory: Path, key: Key | None) -> None:
    """Opens the copy afresh, so that every page is read from the disk, and with the key."""
    with contextlib.closing(Sqlite(directory, create=False, key=key)) as copy, copy.read() as db:
        verdicts = column(db, "PRAGMA integrity_check")
    if verdicts != ["ok"]:
        raise StoreError(f"the copy in {directory} reads back with faults, so nothing was changed")
