"""Shorter forms of a text. Limits are in characters."""

import re
from itertools import islice
from typing import Any

from tierwise_core.agents.actions import first_line
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.tiers.placeholders import Placeholder, size_of

_TROUBLE = re.compile(r"rror|ERROR|FAIL|ailed|xception|Traceback|panic|fatal|denied|\(fail\)|\nE   |\.\w+:\d+:\d+: ")
_FRAME = re.compile(r"\s*(</?\w+>|<returncode>.*|exit code:? -?\d+)\s*", re.IGNORECASE)
_LINE_CHARS = 300
_MOST_ERROR_LINES = 50
_MARK_CHARS = 60  # a cut that saves less than its mark takes is not made
_SHORTEST_VALUE = 40  # to which a string in JSON is cut
_PREVIEWED_VALUE = 100  # a string with no more room than this keeps only its start
_LONGEST_WORD = 300


def excerpt(text: str, limit: int, placeholder: Placeholder) -> str:
    """Shortens a tool's output. JSON keeps its shape; other text keeps its head, its tail and its error lines."""
    if _is_short(text, limit):
        return text
    outline = json_outline(text, limit, placeholder)
    if outline:
        return outline
    return head_and_tail(text, limit, placeholder, errors=limit // 4)


def head_and_tail(text: str, limit: int, placeholder: Placeholder, errors: int = 0) -> str:
    """Cuts out the middle of a text, but for about `errors` characters of its lines that tell of errors."""
    if _is_short(text, limit):
        return text
    head_end = _head_end(text, limit * 3 // 5)
    tail_start = _tail_start(text, limit * 2 // 5)
    head = text[:head_end]
    middle = text[head_end:tail_start]
    tail = text[tail_start:]
    cut = f"{size_of(middle)} cut"
    kept = error_lines(middle, errors)
    if not kept:
        return "\n".join([head, placeholder(cut), tail])
    mark = placeholder(f"{cut}, but for these")
    return "\n".join([head, mark, *kept, "…", tail])


def _head_end(text: str, room: int) -> int:
    """Ends the head between two lines, unless that loses most of its room."""
    newline = text.rfind("\n", room // 2, room)
    if newline < 0:
        return room
    return newline


def _tail_start(text: str, room: int) -> int:
    """Starts the tail between two lines, unless that loses most of its room."""
    start = len(text) - room
    newline = text.find("\n", start, start + room // 2)
    if newline < 0:
        return start
    return newline + 1


def error_lines(text: str, limit: int) -> list[str]:
    """Picks the first lines that tell of an error, each once, until they fill the limit."""
    lines: list[str] = []
    position = 0
    for _ in range(_MOST_ERROR_LINES):
        if limit <= 0:
            break
        found = _TROUBLE.search(text, position)
        if not found:
            break
        line_start = text.rfind("\n", 0, found.end() - 1) + 1
        line_end = text.find("\n", found.end()) + 1
        position = line_end or len(text)
        start = max(line_start, found.start() - _LINE_CHARS // 2)
        end = min(position, start + _LINE_CHARS)
        line = text[start:end].rstrip()
        if start > line_start:
            line = f"…{line}"
        if end < position - 1:
            line = f"{line}…"
        if line not in lines:
            lines.append(line)
            limit -= len(line)
    return lines


def is_frame(line: str) -> bool:
    """Whether a line only frames a command's output, as a bare tag or an exit code does."""
    return _FRAME.fullmatch(line) is not None


def json_outline(text: str, limit: int, placeholder: Placeholder) -> str | None:
    """Shortens JSON to valid JSON of the same shape, with fewer and shorter values. Other text gives None."""
    opening = text[:100].lstrip()
    if not opening.startswith(("{", "[")):
        return None
    try:
        value = loads(text)
    except BadJson:
        return None
    chars = limit // 2
    width = max(8, limit // 100)
    while width:
        shortened = shorten_values(value, chars, placeholder, width, depth=3 + width)
        outline = dumps(shortened).decode()
        if len(outline) <= limit * 3 // 2:
            return outline
        chars = max(_SHORTEST_VALUE, chars // 2)
        width //= 2
    shortest = shorten_values(value, _SHORTEST_VALUE, placeholder, width=1, depth=1)
    return dumps(shortest).decode()


def shorten_values(value: Any, chars: int, placeholder: Placeholder, width: int, depth: int = 8) -> Any:
    """Cuts the strings in parsed JSON to about `chars`, arrays to `width` elements and objects to a few times that."""
    if isinstance(value, str):
        if chars > _PREVIEWED_VALUE and not _is_one_word(value):
            return head_and_tail(value, chars, placeholder)
        return preview(value, chars, placeholder)
    if not isinstance(value, dict | list) or not value:
        return value
    if depth == 0:
        return placeholder(f"{len(value)} entries cut")

    def shorten(inner: Any) -> Any:
        return shorten_values(inner, chars, placeholder, width, depth - 1)

    if isinstance(value, list):
        elements = [shorten(inner) for inner in value[:width]]
        left_out = len(value) - len(elements)
        if left_out:
            elements.append(placeholder(f"{left_out} more"))
        return elements
    names = islice(value, width * 4 + 8)
    fields = {name: shorten(value[name]) for name in names}
    left_out = len(value) - len(fields)
    if left_out:
        fields["…"] = placeholder(f"{left_out} more")
    return fields


def preview(text: str, limit: int, placeholder: Placeholder) -> str:
    """Keeps the start of a text. A single short word, such as a path, stays whole, since its start is of no use."""
    if _is_short(text, limit) or _is_one_word(text):
        return text
    start = first_line(text, limit)
    mark = placeholder(f"{size_of(text)} in all")
    return f"{start} {mark}"


def _is_one_word(text: str) -> bool:
    return len(text) < _LONGEST_WORD and len(text.split()) == 1


def start_of(text: str, limit: int) -> str:
    """Returns the first words of a text, on one line."""
    opening = text[: limit * 3]  # enough to fill the line, even if most of it is white space
    line = " ".join(opening.split())
    if len(line) <= limit and opening == text:
        return line
    space = line.rfind(" ", limit // 2, limit + 1)
    if space > 0:
        return line[:space] + "…"
    return line[:limit] + "…"


def _is_short(text: str, limit: int) -> bool:
    return len(text) <= limit + _MARK_CHARS
