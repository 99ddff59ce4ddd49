"""Finds the logs under the paths that a user names, and reads each with the reader of its format."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tierwise.archive import export
from tierwise.archive.browse import Archive
from tierwise.archive.keys import key_in
from tierwise.archive.sqlite import FILE_NAME, Sqlite
from tierwise.commands.replay import traces
from tierwise.commands.replay.formats import bodies, claude_code, codex, exported
from tierwise.commands.replay.records import Damaged, LogError, NoLog, Record, parse, records, stem
from tierwise.commands.replay.traces import Recording

Read = Callable[[str, Sequence[Record]], list[Recording]]

_FORMATS = (traces, claude_code, codex, exported, bodies)
_SUFFIXES = (".json", ".jsonl", ".ndjson")
_BYTES_PER_MESSAGE = 2000
_GZIP_FACTOR = 4
_UNKNOWN = "not a Claude Code or Codex log, a request body, a trace or an archive's export"


class Source(NamedTuple):
    """What one process reads at a time: a file, or one conversation of an archive."""

    path: Path
    size: int  # roughly, in bytes
    is_named: bool = True  # by the user, and not just found in a folder
    conversation: str | None = None
    key_env: str | None = None  # of an encrypted archive


def found(paths: Sequence[Path], key_env: str | None = None) -> tuple[list[Source], list[str]]:
    """Returns each source once, however many paths lead to it, and notes on what was passed over."""
    sources = {}
    notes: list[str] = []
    for path in paths:
        files = _logs_in(path, notes) if path.is_dir() else [path]
        for file in files:
            for source in _sources_in(file, key_env, is_named=file == path):
                key = source.path.resolve(), source.conversation
                sources[key] = source
    return list(sources.values()), notes


def read(source: Source) -> list[Recording]:
    """Returns the conversations in a source. Raises NoLog if it is of no known format."""
    path = source.path
    lines = _records_of(source)
    if not lines:
        raise NoLog(f"{path}: it is empty")
    reader = _reader_for(lines)
    if reader is None:
        raise NoLog(f"{path}:{lines[0].line}: {_UNKNOWN}")
    return reader(stem(path), lines)


def _records_of(source: Source) -> list[Record]:
    if source.conversation:
        return _exported(source.path, source.key_env, source.conversation)
    try:
        return records(source.path)
    except Damaged as error:
        if _reader_for(error.readable):
            raise LogError(str(error)) from None
        raise NoLog(str(error)) from None


def _reader_for(lines: Sequence[Record]) -> Read | None:
    """Returns the reader of the first format that recognises one of the lines."""
    for line in lines:
        for log_format in _FORMATS:
            if log_format.recognises(line):
                reader: Read = log_format.read
                return reader
    return None


def _logs_in(folder: Path, notes: list[str]) -> list[Path]:
    """Returns the files under a folder that may be logs, and adds a note on the others."""
    files = sorted(_walk(folder, notes))
    logs = [file for file in files if _may_be_log(file)]
    others = len(files) - len(logs)
    if others:
        noun = "file" if others == 1 else "files"
        notes.append(f"Skipped {others} {noun} in {folder} that can't be logs, by their names.")
    return logs


def _walk(folder: Path, notes: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        notes.append(f"Skipped {error.filename}: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=note):
        for name in names:
            yield Path(parent, name)


def _may_be_log(path: Path) -> bool:
    if path.name == FILE_NAME:
        return True
    name = path.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) and path.is_file()


def _sources_in(file: Path, key_env: str | None, is_named: bool) -> list[Source]:
    if file.name == FILE_NAME:
        return _archived(file, key_env)
    return [Source(file, _size(file), is_named)]


def _size(path: Path) -> int:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise LogError(f"{path}: {error.strerror}") from None
    if path.suffix == ".gz":
        return size * _GZIP_FACTOR
    return size


def _archived(path: Path, key_env: str | None) -> list[Source]:
    """Returns a source for each conversation in an archive, the oldest first."""
    with _opened(path, key_env) as archive:
        conversations = archive.conversations()
    sources = []
    for conversation in reversed(conversations):
        size = conversation.length * _BYTES_PER_MESSAGE
        sources.append(Source(path, size, is_named=False, conversation=conversation.id, key_env=key_env))
    return sources


def _exported(path: Path, key_env: str | None, conversation: str) -> list[Record]:
    """Returns the lines that `tierwise archive export` would write for one conversation."""
    with _opened(path, key_env) as archive:
        stored = archive.get(conversation)
        if stored is None:
            raise NoLog(f"{path}: conversation {conversation} has just been erased")
        lines = enumerate(export.json_lines(archive, stored), 1)
        return [Record(path, number, parse(line)) for number, line in lines]


@contextlib.contextmanager
def _opened(path: Path, key_env: str | None) -> Iterator[Archive]:
    database = Sqlite(path.parent, create=False, key=key_in(key_env) if key_env else None)
    with contextlib.closing(database):
        yield Archive(database)
