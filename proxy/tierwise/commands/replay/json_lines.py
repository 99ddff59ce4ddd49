"""Finds the JSON values in a file's bytes, however it was saved and whatever tore its lines."""

import codecs
import contextlib
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import orjson

from tierwise.common.text_files import decoded

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_PADDING = " \t\0\ufeff"  # A crash leaves NULs, and files that were joined have a byte-order mark at the start of each.
_GAP = re.compile(f"[{_PADDING}]*")
_OBJECT_START = '{"'
_MOST_TRIES = 1000  # at the objects in one torn line


class Line(NamedTuple):
    number: int
    values: list[Any]
    fault: str = ""  # why some of it is no JSON


def lines_in(raw: bytes) -> Iterator[Line]:
    """Yields each line that is not blank. A file that is one value, or an array of them, is one line."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raw = decoded(raw).encode(errors="replace")
    numbered = _numbered(raw)
    opening = list(islice(numbered, 2))
    if not opening:
        return
    first = _read(*opening[0])
    if len(opening) == 1:
        yield _spread(first)
        return
    if first.fault:
        document = _as_document(first.number, raw)
        is_indented = decoded(opening[0][1]).strip() == "{"  # then no line of it is a record
        if is_indented or not document.fault:
            yield document
            return
    yield from _each_once(raw)


def _as_document(number: int, raw: bytes) -> Line:
    try:
        return _spread(Line(number, [parse(decoded(raw))]))
    except json.JSONDecodeError as error:
        return Line(error.lineno, [], error.msg)


def parse(text: str) -> Any:
    """Parses JSON for measuring only: orjson rounds huge integers, so no result may be forwarded or kept."""
    with contextlib.suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    value, end = _value_at(text, len(text) - len(text.lstrip()))
    if text[end:].strip():
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def _numbered(raw: bytes) -> Iterator[tuple[int, bytes]]:
    for number, found in enumerate(_LINE.finditer(raw), 1):
        if found[1].strip():
            yield number, found[1]


def _each_once(raw: bytes) -> Iterator[Line]:
    """Leaves out a line that was written twice: straight after itself, or with the very same time."""
    timed: set[int] = set()
    previous = b""
    for number, text in _numbered(raw):
        if text == previous or hash(text) in timed:
            continue
        previous = text
        line = _read(number, text)
        if any(isinstance(value, dict) and "timestamp" in value for value in line.values):
            timed.add(hash(text))
        yield line


def _spread(line: Line) -> Line:
    match line.values:
        case [list() as elements]:
            return line._replace(values=elements)
    return line


def _read(number: int, raw: bytes) -> Line:
    with contextlib.suppress(orjson.JSONDecodeError):
        return Line(number, [orjson.loads(raw)])
    # Each line is decoded alone, so that a torn character garbles no other.
    text = decoded(raw).strip(_PADDING)
    if not text:
        return Line(number, [], "it is filled with NULs" if b"\0" in raw else "")
    try:
        return Line(number, [parse(text)])
    except json.JSONDecodeError as error:
        values, is_all = _whole_objects(text)
        return Line(number, values, "" if is_all else error.msg)


def _whole_objects(text: str) -> tuple[list[Any], bool]:
    """Returns the records in a line that lost a newline or the end of a record, and whether they are all of it."""
    values = []
    is_all = True
    at = 0
    for _ in range(_MOST_TRIES):
        start = text.find(_OBJECT_START, at)
        if start < 0:
            break
        try:
            value, end = _value_at(text, start)
        except json.JSONDecodeError:
            is_all = False
            at = start + 1
            continue
        gap = _GAP.match(text, end)
        end = gap.end() if gap else end
        # An object within a torn record is followed by more of that record.
        is_record = (is_all and start == at) or end == len(text) or text[end] == "{"
        if is_record:
            values.append(value)
        is_all &= start == at
        at = end
    return values, is_all and at == len(text)


def _value_at(text: str, start: int) -> tuple[Any, int]:
    """The standard library is slower than orjson, but it takes half an emoji, and tells where a value ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise json.JSONDecodeError("it is nested too deeply", text, start) from None


def _integer(digits: str) -> int | str:
    """Leaves a number as text if it has more digits than Python will convert."""
    try:
        return int(digits)
    except ValueError:
        return digits


_DECODER = json.JSONDecoder(parse_int=_integer)
