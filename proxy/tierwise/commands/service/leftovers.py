"""Removing what the service has written. It goes by name, since the user's own files may share a folder."""

import shutil
from pathlib import Path

from tierwise.archive.databases.sqlite import FILE_NAME, NEXT_FOLDER
from tierwise.commands.launch.keeper import LOG_FILE
from tierwise.commands.service import record
from tierwise.engine.token_counts import FOLDER

_DATABASE = (FILE_NAME, f"{FILE_NAME}-wal", f"{FILE_NAME}-shm")
_OF_ARCHIVE = (*_DATABASE, NEXT_FOLDER, FOLDER, "write.lock", "mirror.lock", LOG_FILE)


def of_archive(data_dir: Path) -> list[Path]:
    return [data_dir / name for name in _OF_ARCHIVE if (data_dir / name).exists()]


def remove_archive(data_dir: Path) -> None:
    for path in of_archive(data_dir):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def remove_notes(place: Path) -> None:
    """Removes the files beside the record."""
    record.failure_beside(place).unlink(missing_ok=True)
    record.log_beside(place).unlink(missing_ok=True)
