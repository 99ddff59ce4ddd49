"""From the paths that a user names to recordings."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tierwise.archive import export
from tierwise.archive.browse import Archive
from tierwise.archive.sqlite import FILE_NAME, Sqlite
from tierwise.commands.replay import traces
from tierwise.commands.replay.formats import bodies, claude_code, codex, exported
from tierwise.commands.replay.records import Damaged, LogError, NoLog, Record, records, stem
from tierwise.commands.replay.traces import Recording

Read = Callable[[str, Sequence[Record]], list[Recording]]

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_BYTES_PER_MESSAGE = 2000
_UNKNOWN = "not a Claude Code or Codex log, a request body, a trace or an archive's export"


class Source(NamedTuple):
    """What one process reads at a time: a file, or one conversation of an archive."""

    path: Path
    size: int  # roughly, in bytes
    is_named: bool = True  # by the user, and not just found in a folder
    conversation: str | None = None


def found(paths: Sequence[Path]) -> tuple[list[Source], list[str]]:
    """The sources, and notes on what was passed over."""
    sources: dict[tuple[Path, str | None], Source] = {}
    notes: list[str] = []
    for path in paths:
        files = sorted(_walk(path, notes)) if path.is_dir() else [path]
        logs = [file for file in files if file == path or file.name == FILE_NAME or _may_be_log(file)]
        if others := len(files) - len(logs):
            notes.append(f"Skipped {others} file{'s' * (others > 1)} in {path} that can't be logs, by their names.")
        for file in logs:
            own = _archived(file) if file.name == FILE_NAME else [Source(file, _size(file), file == path)]
            sources |= {(source.path.resolve(), source.conversation): source for source in own}
    return list(sources.values()), notes


def read(source: Source) -> list[Recording]:
    path = source.path
    try:
        lines = _exported(path, source.conversation) if source.conversation else records(path)
    except Damaged as error:
        raise (LogError if _reader(error.readable) else NoLog)(str(error)) from None
    if (reader := _reader(lines)) is None:
        raise NoLog(f"{path}:{lines[0].line}: {_UNKNOWN}" if lines else f"{path}: it is empty")
    return reader(stem(path), lines)


def _reader(lines: Sequence[Record]) -> Read | None:
    for line in lines:
        if line.get("body") is not None and "dialect" in line.value:
            return _traces
        for known in (claude_code, codex, exported, bodies):
            if known.recognises(line):
                reader: Read = known.read
                return reader
    return None


def _traces(name: str, lines: Sequence[Record]) -> list[Recording]:
    loaded = [traces.from_record(f"{name}:{line.line}" if len(lines) > 1 else name, line) for line in lines]
    return [Recording(trace.name, [trace]) for trace in loaded]


def _walk(folder: Path, notes: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        notes.append(f"Skipped {error.filename}: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=note):
        yield from (Path(parent, name) for name in names)


def _may_be_log(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and path.is_file()


def _size(path: Path) -> int:
    try:
        return path.stat().st_size * (4 if path.suffix == ".gz" else 1)
    except OSError as error:
        raise LogError(f"{path}: {error.strerror}") from None


def _archived(path: Path) -> list[Source]:
    with contextlib.closing(Sqlite(path.parent, create=False)) as database:
        conversations = Archive(database).conversations()
    return [Source(path, each.length * _BYTES_PER_MESSAGE, False, each.id) for each in reversed(conversations)]


def _exported(path: Path, conversation: str) -> list[Record]:
    with contextlib.closing(Sqlite(path.parent, create=False)) as database:
        archive = Archive(database)
        if (stored := archive.get(conversation)) is None:
            raise NoLog(f"{path}: conversation {conversation} has just been erased")
        lines = enumerate(export.json_lines(archive, stored), 1)
        return [Record(path, number, json.loads(line)) for number, line in lines]
