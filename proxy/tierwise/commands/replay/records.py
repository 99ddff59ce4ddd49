"""The JSON values in a file, each with its line, however the file was saved."""

import contextlib
import gzip
import json
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from tierwise.common.text_files import decoded

Shape = TypeVar("Shape")
_GZIP = b"\x1f\x8b"


class LogError(Exception):
    """A log can't be read; the message names the file, and the line if there is one."""


class NoLog(LogError):
    """A file is of no format that we know."""


class Record(NamedTuple):
    path: Path
    line: int
    value: Any

    def read(self, shape: type[Shape]) -> Shape:
        try:
            return msgspec.convert(self.value, shape, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise self.error(str(error)) from None

    def error(self, cause: str) -> LogError:
        return LogError(f"{self.path}:{self.line}: {cause}")

    def get(self, name: str) -> Any:
        return self.value.get(name) if isinstance(self.value, dict) else None


class Damaged(LogError):
    """Some of a file is not JSON. The rest may show whether it was meant to be a log."""

    def __init__(self, message: str, readable: list[Record]) -> None:
        super().__init__(message)
        self.readable = readable


def records(path: Path) -> list[Record]:
    """One JSON value, an array of them, or one on each line, of which the last may be half written."""
    text = decoded(_contents(path))
    try:
        value, start = _parsed(text), 1 + text[: len(text) - len(text.lstrip())].count("\n")
        return [Record(path, start, each) for each in (value if isinstance(value, list) else [value])]
    except json.JSONDecodeError as error:
        whole_fault = f"{path}:{error.lineno}: not valid JSON: {error.msg}"
    # Files that were joined have a mark at the start of each.
    lines = [(number, bare) for number, line in enumerate(text.split("\n"), 1) if (bare := line.strip(" \t\ufeff"))]
    found, faults = [], []
    for number, line in lines:
        try:
            found.append(Record(path, number, _parsed(line)))
        except json.JSONDecodeError as error:
            if not (found and number == lines[-1][0] and _is_cut_short(line, error)):
                faults.append(f"{path}:{number}: not valid JSON: {error.msg}")
    if faults:
        is_by_line = sum(isinstance(record.value, dict) for record in found) >= len(faults)
        raise Damaged(faults[0] if is_by_line else whole_fault, found)
    return found


def stem(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".jsonl").removesuffix(".ndjson").removesuffix(".json")


def seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _is_cut_short(line: str, error: json.JSONDecodeError) -> bool:
    """Rather than finished and wrong."""
    ran_out = error.msg.startswith("Unterminated") or (error.msg != "Extra data" and "}" not in line[error.pos :])
    return line.startswith("{") and ran_out


def _parsed(text: str) -> Any:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    try:  # slower, but it takes half an emoji, and names the line of a fault
        return json.loads(text)
    except RecursionError:
        raise json.JSONDecodeError("it is nested too deeply", text, 0) from None


def _contents(path: Path) -> bytes:
    try:
        raw = path.read_bytes()
        return gzip.decompress(raw) if raw.startswith(_GZIP) else raw
    except (OSError, EOFError, zlib.error) as error:
        raise LogError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
