"""Putting our values in a client's settings, and taking them out again. Nothing here touches a file."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tierwise.commands.launch import claude, codex
from tierwise.commands.service import json_text, toml_text
from tierwise.commands.service.record import Change, Edit, ServiceError

_FORMATS = {claude.NAME: json_text, codex.NAME: toml_text}
_BOM = "\ufeff"
_ABSENT = object()

Keys = tuple[str, ...]


class _Text:
    """A client's settings file. Its name doesn't say its format, since it may be the end of a link."""

    def __init__(self, client: str, path: Path, raw: bytes) -> None:
        self._path = path
        self._format = _FORMATS[client]
        try:
            whole = raw.decode()
            self.text = whole.removeprefix(_BOM)
            self._mark = whole.removesuffix(self.text)
            self._format.parsed(self.text)
        except UnicodeDecodeError:
            raise ServiceError(f"{path} is not UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise ServiceError(f"{path} is not valid {self._format.NAME}: {error}") from None

    def encoded(self) -> bytes:
        return (self._mark + self.text).encode()

    def at(self, keys: Sequence[str]) -> object:
        found = self._format.parsed(self.text)
        for key in keys:
            found = found.get(key, _ABSENT) if isinstance(found, dict) else _ABSENT
        return found

    def change_for(self, keys: Keys, value: str) -> Change:
        *tables, old = (self.at(keys[:depth]) for depth in range(len(keys) + 1))
        is_string = old is _ABSENT or isinstance(old, str)
        if not is_string or not all(table is _ABSENT or isinstance(table, dict) for table in tables):
            raise ServiceError(f"{self._path} has no place for a string at {'.'.join(keys)}")
        return Change(keys, value, old if isinstance(old, str) else None, tables.count(_ABSENT))

    def put(self, keys: Keys, value: str | None) -> None:
        """None removes the key."""
        try:
            if value is None:
                self.text = self._format.without(self.text, keys)
            else:
                self.text = self._format.with_value(self.text, keys, value)
        except ValueError as error:
            raise ServiceError(f"{self._path} can't be edited: {error}") from None

    def take_out(self, change: Change) -> None:
        """Undoes a change, unless the user has chosen another value since."""
        if self.at(change.keys) == change.ours:
            self.put(change.keys, change.before)
        for outward in range(1, change.new_tables + 1):
            if self.at(change.keys[:-outward]) == {}:
                self.put(change.keys[:-outward], None)


def check(client: str, path: Path, raw: bytes) -> None:
    """Raises ServiceError if a file can't be understood."""
    _Text(client, path, raw)


def has(client: str, path: Path, raw: bytes, keys: Keys) -> bool:
    return _Text(client, path, raw).at(keys) is not _ABSENT


def made(client: str, path: Path, raw: bytes | None, values: Mapping[Keys, str]) -> tuple[bytes, Edit]:
    """Returns a file's bytes with the values in them, and how to undo that. None stands for no file."""
    file = _Text(client, path, raw or b"")
    changes = []
    splices = []
    for keys, value in values.items():
        earlier = file.text
        changes.append(file.change_for(keys, value))
        file.put(keys, value)
        splices.append(_splice(file.text, earlier))
    edited = file.encoded()
    return edited, Edit(client, str(path), changes, raw is None, _digest(edited), splices)


def undone(edit: Edit, raw: bytes | None) -> bytes | None:
    """Returns the bytes of before our edit or, if the file has changed since, its bytes without our values."""
    if raw is None or not _may_hold(edit, raw):
        return raw
    file = _Text(edit.client, Path(edit.path), raw)
    if _digest(raw) == edit.digest:
        for start, end, old in reversed(edit.splices):
            file.text = file.text[:start] + old + file.text[end:]
    else:
        for change in reversed(edit.changes):
            file.take_out(change)
    is_bare = file.text.strip() in ("", "{}")
    return None if edit.is_new and is_bare else file.encoded()


def _may_hold(edit: Edit, raw: bytes) -> bool:
    """A file without our keys needs no change, even if it is broken. UTF-16 has zeros between their letters."""
    letters = raw.replace(b"\0", b"")
    return any(change.keys[-1].encode() in letters for change in edit.changes)


def _splice(new: str, old: str) -> tuple[int, int, str]:
    start = _shared_start(new, old)
    shared_end = _shared_start(new[start:][::-1], old[start:][::-1])
    return start, len(new) - shared_end, old[start : len(old) - shared_end]


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are no paths)


def _digest(raw: bytes) -> str:
    return hashlib.sha256(raw).hexdigest()
