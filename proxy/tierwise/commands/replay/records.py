"""Reads the JSON values in a file, each with its line number, however the file was saved."""

import contextlib
import gzip
import json
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import orjson

from tierwise.common.text_files import decoded

Shape = TypeVar("Shape")

_GZIP_MAGIC = b"\x1f\x8b"
_PADDING = " \t\ufeff"  # Files that were joined have a byte-order mark at the start of each.


class LogError(Exception):
    """A log can't be read; the message names the file, and the line if there is one."""


class NoLog(LogError):
    """A file is of no format that we know."""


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
        return LogError(f"{self.path}:{self.line}: {cause}")

    def get(self, name: str) -> Any:
        """Returns a field of the value, or None if the value is no object or lacks the field."""
        if isinstance(self.value, dict):
            return self.value.get(name)
        return None


class Damaged(LogError):
    """Some of a file is not JSON. The rest may show whether it was meant to be a log."""

    def __init__(self, message: str, readable: list[Record]) -> None:
        super().__init__(message)
        self.readable = readable


def records(path: Path) -> list[Record]:
    """Reads one JSON value, an array of them, or one on each line, of which the last may be half written."""
    text = decoded(_contents(path))
    try:
        return _read_as_one_value(path, text)
    except json.JSONDecodeError as error:
        whole_fault = _fault(path, error.lineno, error)

    found, line_faults = _read_line_by_line(path, text)
    if not line_faults:
        return found
    # Most lines of an indented document are no JSON by themselves, so their faults would mislead.
    objects = [record for record in found if isinstance(record.value, dict)]
    if len(objects) < len(line_faults):
        raise Damaged(whole_fault, found)
    raise Damaged(line_faults[0], found)


def parse(text: str) -> Any:
    """Parses JSON for measuring only: orjson rounds huge integers, so no result may be forwarded or kept."""
    with contextlib.suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    # The standard library is slower, but it takes half an emoji, and its errors show whether a line was cut short.
    try:
        return json.loads(text, parse_int=_integer)
    except RecursionError:
        raise json.JSONDecodeError("it is nested too deeply", text, 0) from None


def stem(path: Path) -> str:
    """Returns a log's name without the suffixes of its format."""
    name = path.name
    for suffix in (".gz", ".jsonl", ".ndjson", ".json"):
        name = name.removesuffix(suffix)
    return name


def seconds(moment: datetime) -> float:
    """Returns Unix seconds, and takes a time without a zone to be UTC."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()


def _read_as_one_value(path: Path, text: str) -> list[Record]:
    value = parse(text)
    start = len(text) - len(text.lstrip())
    line = 1 + text.count("\n", 0, start)
    if isinstance(value, list):
        return [Record(path, line, element) for element in value]
    return [Record(path, line, value)]


def _read_line_by_line(path: Path, text: str) -> tuple[list[Record], list[str]]:
    """Returns the lines that are JSON, and a message for each that is not."""
    lines = text.rstrip(_PADDING + "\n").split("\n")
    found: list[Record] = []
    faults = []
    for number, padded in enumerate(lines, 1):
        line = padded.strip(_PADDING)
        if not line:
            continue
        try:
            found.append(Record(path, number, parse(line)))
        except json.JSONDecodeError as error:
            is_last = number == len(lines)
            if found and is_last and _is_cut_short(line, error):
                break
            faults.append(_fault(path, number, error))
    return found, faults


def _fault(path: Path, line: int, error: json.JSONDecodeError) -> str:
    return f"{path}:{line}: not valid JSON: {error.msg}"


def _is_cut_short(line: str, error: json.JSONDecodeError) -> bool:
    """Tells an object that a client was still writing from one that is finished and wrong."""
    if not line.startswith("{") or error.msg == "Extra data":
        return False
    if error.msg.startswith("Unterminated"):
        return True
    return "}" not in line[error.pos :]


def _integer(digits: str) -> int | str:
    """Leaves a number as text if it has more digits than Python will convert."""
    try:
        return int(digits)
    except ValueError:
        return digits


def _contents(path: Path) -> bytes:
    try:
        raw = path.read_bytes()
        if raw.startswith(_GZIP_MAGIC):
            return gzip.decompress(raw)
        return raw
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise LogError(f"{path}: {cause}") from None
