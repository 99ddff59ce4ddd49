"""Changing files so that each is always whole, and so that a failure can put all of them back."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tierwise.commands.service.record import ServiceError


class Replacement(NamedTuple):
    """A file's bytes as we found them, and as they are to be. None stands for no file."""

    path: Path
    old: bytes | None
    new: bytes | None

    def make(self, undo: contextlib.ExitStack) -> None:
        if read(self.path) != self.old:
            raise ServiceError(f"{self.path} was changed by another program just now. Try again")
        if self.new != self.old:
            check_writable(self.path)
            _write(self.path, self.new)
            undo.callback(_write, self.path, self.old)


def replace(path: Path, new: bytes | None, undo: contextlib.ExitStack) -> None:
    Replacement(path, read(path), new).make(undo)


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ServiceError(f"{path} can't be read: {error.strerror}") from None


def check_writable(path: Path) -> None:
    """Heeds the mode too, which says what the user wants even to root."""
    file_and_folder = [each for each in (path, *path.parents) if each.exists()][: 1 + path.exists()]
    for each in file_and_folder:
        if not os.access(each, os.W_OK) or not each.stat().st_mode & 0o222:
            raise ServiceError(f"{each} is read-only")


def missing(folders: Iterable[Path]) -> set[str]:
    """Returns those of the folders, and of their parents, that don't exist."""
    return {str(each) for folder in folders for each in (folder, *folder.parents) if not os.path.lexists(each)}


def remove_if_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):  # the inner ones first
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def _write(path: Path, raw: bytes | None) -> None:
    """A new file is for its owner alone, and an old one keeps its mode."""
    try:
        if raw is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tierwise-") as scratch:
            draft = Path(scratch, path.name)
            draft.touch(0o600)
            with draft.open("wb") as file:
                file.write(raw)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise ServiceError(f"{path} can't be written: {error.strerror}") from None
