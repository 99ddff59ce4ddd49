"""Finds the logs under the paths that a user names, and reads each with the reader of its format."""

import atexit
import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tierwise.archive.browse import Archive
from tierwise.archive.databases.database import StoreError
from tierwise.archive.databases.keys import key_in
from tierwise.archive.databases.sqlite import FILE_NAME
from tierwise.archive.databases.sqlite_read_only import ReadOnly
from tierwise.archive.text import export
from tierwise.commands.replay import traces, unpacking
from tierwise.commands.replay.formats import bodies, claude_code, codex, exported, pi
from tierwise.commands.replay.json_lines import parse
from tierwise.commands.replay.records import SUFFIXES, Log, Record
from tierwise.commands.replay.skips import LogError, Reason, Skip, skip_of
from tierwise.commands.replay.traces import Recording

Read = Callable[[Log, Sequence[Record]], list[Recording]]

_FORMATS = (traces, claude_code, codex, pi, exported, bodies)
_SUFFIXES = tuple(suffix + packed for suffix in SUFFIXES for packed in ("", *unpacking.SUFFIXES))
_TELLING_LINES = 5000  # a file in which none of the first so many is known is read no further
_BYTES_PER_MESSAGE = 2000
_PACKING_FACTOR = 4


class Stored(NamedTuple):
    """A conversation in an archive."""

    file: Path  # the archive's own, or a copy in today's format
    conversation: str
    key_env: str | None  # if it is encrypted


class Source(NamedTuple):
    """What one process reads at a time: a file, or one conversation of an archive."""

    path: Path
    size: int  # roughly, in bytes
    stored: Stored | None = None

    @property
    def conversation(self) -> str | None:
        return self.stored.conversation if self.stored else None


def found(paths: Sequence[Path], key_env: str | None = None) -> tuple[list[Source], list[Skip]]:
    """Returns each source once, however many paths lead to it, and what was passed over."""
    sources: dict[tuple[str, str | None], Source] = {}
    skips: list[Skip] = []
    for path in paths:
        files = sorted(_logs_in(path, skips)) if os.path.isdir(path) else [path]
        for file in files:
            try:
                for source in _sources_in(file, key_env):
                    sources.setdefault((os.path.realpath(file), source.conversation), source)
            except OSError as error:
                skips.append(_unreadable(error))
            except StoreError as error:
                skips.append(skip_of(file, Reason.UNREADABLE, str(error)))
    return list(sources.values()), skips


def read(source: Source) -> tuple[list[Recording], list[Skip]]:
    """Returns the conversations in a source, and what was skipped of it."""
    log = Log(source.path)
    try:
        reader, records = _recognised(source, log)
    except LogError as error:
        return [], [error.skip]
    recordings = [recording for recording in reader(log, records) if recording.traces]
    if recordings or log.skips:
        return recordings, log.skips
    return [], [skip_of(source.path, Reason.NO_REQUEST, source.conversation or "")]


def _recognised(source: Source, log: Log) -> tuple[Read, list[Record]]:
    """Returns a source's records, with the reader of the format that knows most of the first ones."""
    if source.stored:
        return exported.read, _exported(source.path, source.stored)
    lines = log.lines()
    first = log.records(islice(lines, _TELLING_LINES))
    known = {log_format: sum(map(log_format.recognises, first)) for log_format in _FORMATS}
    best = max(known, key=known.__getitem__)
    if not known[best]:
        raise _no_log(log, first)
    return best.read, first + log.records(lines)


def _no_log(log: Log, records: Sequence[Record]) -> LogError:
    """Gives one reason for a whole file, and not one for each of its lines."""
    objects = sum(isinstance(record.value, dict) for record in records)
    for skip in log.skips:
        if skip.reason is Reason.COMPRESSION:
            return LogError(log.path, skip.reason)
        if len(skip.lines) > objects:
            return LogError(log.path, Reason.NOT_JSON, f"line {skip.lines[0]}: {skip.detail}")
    return LogError(log.path, Reason.FOREIGN if records else Reason.EMPTY)


def _logs_in(folder: Path, skips: list[Skip]) -> Iterator[Path]:
    """Yields the files under a folder that may be logs, and notes the others."""
    for parent, folders, names in os.walk(folder, onerror=lambda error: skips.append(_unreadable(error))):
        for name in sorted(folders):
            if os.path.islink(Path(parent, name)):  # it may lead anywhere, or in a circle
                skips.append(skip_of(Path(parent, name), Reason.LINK))
        for name in sorted(names):
            path = Path(parent, name)
            if name != FILE_NAME and not name.lower().endswith(_SUFFIXES):
                skips.append(skip_of(path, Reason.NAME))
            elif os.path.isfile(path):
                yield path
            else:
                skips.append(skip_of(path, Reason.UNREADABLE, "a broken link, or no regular file"))


def _unreadable(error: OSError) -> Skip:
    return skip_of(error.filename, Reason.UNREADABLE, error.strerror or "")


def _sources_in(file: Path, key_env: str | None) -> list[Source]:
    size = file.stat().st_size
    if file.name == FILE_NAME:
        return _archived(file, key_env)
    if file.suffix in unpacking.SUFFIXES:
        size *= _PACKING_FACTOR
    return [Source(file, size)]


def _archived(path: Path, key_env: str | None) -> list[Source]:
    """Returns a source for each conversation in an archive, the oldest first."""
    with _opened(path, key_env) as database:
        file = database.upgraded_copy(_scratch_folder()) if database.is_outdated else path
    with _opened(file, key_env) as database:
        conversations = Archive(database).conversations()
    return [
        Source(path, each.length * _BYTES_PER_MESSAGE, Stored(file, each.id, key_env))
        for each in reversed(conversations)
    ]


def _exported(path: Path, stored: Stored) -> list[Record]:
    """Returns the lines that `tierwise archive export` would write for one conversation."""
    with _opened(stored.file, stored.key_env) as database:
        archive = Archive(database)
        conversation = archive.get(stored.conversation)
        if conversation is None:
            raise LogError(path, Reason.NO_REQUEST, f"{stored.conversation} has just been erased")
        lines = enumerate(export.json_lines(archive, conversation), 1)
        return [Record(path, number, parse(line)) for number, line in lines]


def _opened(path: Path, key_env: str | None) -> contextlib.closing[ReadOnly]:
    key = key_in(key_env) if key_env else None
    return contextlib.closing(ReadOnly(path, key))


def _scratch_folder() -> Path:
    """Makes a private folder that lasts as long as this process, since its workers read from it too."""
    folder = tempfile.mkdtemp(prefix="tierwise-replay-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
