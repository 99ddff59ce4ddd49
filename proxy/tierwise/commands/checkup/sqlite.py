"""Checks of an archive in SQLite, and of the directory that holds it."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from tierwise.archive.databases.keys import Key
from tierwise.archive.databases.sqlite import FILE_NAME
from tierwise.archive.databases.sqlite_connector import Connector, connector_for
from tierwise.commands.checkup.findings import Finding, fault, ok, warning
from tierwise.commands.checkup.stored_format import check_format

_MB = 1 << 20
_GB = 1 << 30
_LOW_SPACE = _GB
_NO_SPACE = 50 * _MB
_GROUP_AND_OTHERS = 0o077  # their bits in a file's mode
_RESTORE = "Restore it from a backup, or move it away to start afresh."


def check(directory: Path, key: Key | None) -> Iterator[Finding]:
    """Checks the archive in a data directory, or that one can be made there. Raises StoreError about its key."""
    archive = directory / FILE_NAME
    connector = connector_for(archive, key)
    try:
        nearest = _nearest_existing(directory)
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            remedy = "Give this user the directory, or choose another data_dir."
            yield fault("store", f"{nearest} is not a directory that can be written", remedy)
            return
        if archive.exists():
            yield from _permissions(archive)
            yield _contents(connector, "is encrypted and sound" if key else "is sound")
        else:
            yield ok("store", f"no archive yet; it will be made in {directory}")
        yield _space(nearest)
    except OSError as error:
        yield fault("store", f"{directory}: {error.strerror}", "Choose another data_dir.")


def _nearest_existing(directory: Path) -> Path:
    candidates = (directory, *directory.absolute().parents)
    return next(path for path in candidates if path.exists())


def _permissions(archive: Path) -> Iterator[Finding]:
    if not os.access(archive, os.R_OK | os.W_OK):
        yield fault("store", f"{archive} can't be read and written", "Make this user its owner.")
    if os.name != "posix":
        return
    private_modes = {archive.parent: "700", archive: "600"}
    for path, mode in private_modes.items():
        if path.stat().st_mode & _GROUP_AND_OTHERS:
            yield warning("store", f"{path} is open to other users", f"Run chmod {mode} on it.")


def _contents(connector: Connector, if_sound: str) -> Finding:
    archive = connector.path
    try:
        connector.check_key()
        with contextlib.closing(connector.connect("mode=ro")) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except connector.error as error:
        return fault("store", f"{archive} can't be read: {error}", _RESTORE)
    if verdict != "ok":
        damage = " ".join(verdict.split())
        return fault("store", f"{archive} is damaged: {damage}", _RESTORE)
    return check_format(str(archive), if_sound, version)


def _space(directory: Path) -> Finding:
    free = shutil.disk_usage(directory).free
    if free >= _LOW_SPACE:
        return ok("disk", f"{free // _GB:,} GB free")
    text = f"only {free // _MB} MB free"
    remedy = "Free some space. While the archive can't be written, nothing is saved."
    if free < _NO_SPACE:
        return fault("disk", text, remedy)
    return warning("disk", text, remedy)
