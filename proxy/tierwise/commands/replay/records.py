"""A log as records, each with its line number. A record that can't be read is noted, and the rest go on."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from tierwise.commands.replay import unpacking
from tierwise.commands.replay.json_lines import Line, lines_in
from tierwise.commands.replay.skips import LogError, Reason, Skip, skip_of

Shape = TypeVar("Shape")

SUFFIXES = (".jsonl", ".ndjson", ".json")


class Record(NamedTuple):
    """One JSON value, and where it was found."""

    path: Path
    line: int
    value: Any

    def read(self, shape: type[Shape]) -> Shape:
        """Returns the value as `shape`, or raises an error that names this line and the field that is wrong."""
        try:
            return msgspec.convert(self.value, shape, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise self.error(str(error)) from None

    def error(self, cause: str) -> LogError:
        return LogError(self.path, Reason.SHAPE, cause, self.line)

    def get(self, name: str) -> Any:
        """Returns a field of the value, or None if the value is no object or lacks the field."""
        if isinstance(self.value, dict):
            return self.value.get(name)
        return None


class Log:
    """One file, and all that was skipped in reading it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._skips: dict[Reason, Skip] = {}

    @property
    def name(self) -> str:
        """The file's name without the suffixes of its format."""
        name = self.path.name
        for suffix in (*unpacking.SUFFIXES, *SUFFIXES):
            name = name.removesuffix(suffix)
        return name

    @property
    def skips(self) -> list[Skip]:
        return list(self._skips.values())

    def lines(self) -> Iterator[Line]:
        """Yields the file's lines, and notes those that are damaged."""
        raw, is_whole = unpacking.contents(self.path)
        if not is_whole:
            self._note(skip_of(self.path, Reason.COMPRESSION))
        unfinished = None  # the number of a last line that has no end
        if not raw.endswith((b"\n", b"\r")):
            unfinished = raw.count(b"\n") + 1
        for line in lines_in(raw):
            if line.fault:
                reason = Reason.UNFINISHED if line.number == unfinished != 1 else Reason.NOT_JSON
                self._note(skip_of(self.path, reason, line.fault, line.number))
            yield line

    def records(self, lines: Iterable[Line]) -> list[Record]:
        return [Record(self.path, line.number, value) for line in lines for value in line.values]

    def each(self, records: Iterable[Record], read: Callable[[Record], Shape]) -> list[Shape]:
        """Returns what `read` makes of each record, and notes those that it refuses."""
        found = []
        for record in records:
            try:
                found.append(read(record))
            except LogError as error:
                self._note(error.skip)
        return found

    def _note(self, skip: Skip) -> None:
        known = self._skips.setdefault(skip.reason, skip)
        if known is not skip:
            known.lines += skip.lines


def seconds(moment: datetime) -> float:
    """Returns Unix seconds, and takes a time without a zone to be UTC."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()
