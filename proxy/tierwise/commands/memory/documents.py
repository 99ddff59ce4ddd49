"""Finds and reads the files that `ingest` compiles."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tierwise.archive.text import plain
from tierwise.common.text_files import decoded
from tierwise_core.memory import documents
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Origin, Refused

_SUFFIXES = (".md", ".markdown", ".txt", ".text")
_MOST_MEGABYTES = 5
_MOST_BYTES = _MOST_MEGABYTES * 10**6
_NOT_PLAIN_STARTS = (b"%PDF", b"{\\rtf")


def records(paths: Sequence[Path], origin: Origin, date: float | None) -> list[list[Said]]:
    """Returns the record of each file that has any text, oldest first. Raises Refused if one can't be read."""
    found = []
    for path, name in _files(paths).items():
        try:
            record = _record(path, name, origin, date)
        except OSError as error:
            raise Refused(f"{name}: {error.strerror}. Nothing was ingested.") from None
        except Refused as error:
            raise Refused(f"{name}: {error}. Nothing was ingested.") from None
        if record:
            found.append(record)
    return sorted(found, key=lambda record: record[0].at)


def _files(paths: Sequence[Path]) -> dict[Path, str]:
    """Returns each file with the name that its facts will cite, which shows no folder above the one that was given."""
    found: dict[Path, str] = {}
    for path in paths:
        if not path.is_dir():
            found.setdefault(path.resolve(), path.name)
            continue
        inside = list(_documents_in(path))
        if not inside:
            raise Refused(f"{path} holds no {', '.join(_SUFFIXES)} files")
        for file in inside:
            name = Path(path.resolve().name, file.relative_to(path))
            found.setdefault(file.resolve(), name.as_posix())
    return found


def _documents_in(folder: Path) -> Iterator[Path]:
    """Yields a folder's text files, but no hidden ones, and no links, which could lead out of the folder."""
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        is_hidden = any(part.startswith(".") for part in parts)
        if is_hidden or path.suffix.lower() not in _SUFFIXES:
            continue
        if path.is_file() and not path.is_symlink():
            yield path


def _record(path: Path, name: str, origin: Origin, date: float | None) -> list[Said]:
    text = _text(path)
    now = time.time()
    modified = min(now, path.stat().st_mtime)
    return documents.record(plain.one_line(name), text, origin, date, modified, now)


def _text(path: Path) -> str:
    with path.open("rb") as file:
        raw = file.read(_MOST_BYTES + 1)
    if len(raw) > _MOST_BYTES:
        raise Refused(f"it is larger than {_MOST_MEGABYTES} MB; split it")
    text = decoded(raw)
    if "\0" in text or raw.startswith(_NOT_PLAIN_STARTS):
        raise Refused("it is not plain text; save it as text or Markdown, in UTF-8")
    return text
