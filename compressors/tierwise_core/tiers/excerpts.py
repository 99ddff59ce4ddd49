"""Shorter forms of a text. Limits are in characters."""

import re
from typing import Any

from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.tiers.placeholders import Placeholder, size_of

_TROUBLE = re.compile(r"rror|ERROR|FAIL|ailed|xception|Traceback|panic|fatal|denied")
_LINE_CHARS = 200
_MARK_CHARS = 60


def excerpt(text: str, limit: int, placeholder: Placeholder) -> str:
    """JSON keeps its shape; other text keeps its head, its tail and its error lines."""
    if len(text) <= limit + _MARK_CHARS:
        return text
    return json_outline(text, limit, placeholder) or head_and_tail(text, limit, placeholder, errors=limit // 4)


def head_and_tail(text: str, limit: int, placeholder: Placeholder, errors: int = 0) -> str:
    if len(text) <= limit + _MARK_CHARS:
        return text
    head_end, tail_start = limit * 3 // 5, len(text) - limit * 2 // 5
    # Cut between lines, unless that loses most of the room.
    if (newline := text.rfind("\n", head_end // 2, head_end)) >= 0:
        head_end = newline
    if (newline := text.find("\n", tail_start, (tail_start + len(text)) // 2)) >= 0:
        tail_start = newline + 1
    middle = text[head_end:tail_start]
    kept = error_lines(middle, errors)
    note = placeholder(f"{size_of(middle)} cut" + (", but for these" if kept else ""))
    return "\n".join([text[:head_end], note, *kept, *(["…"] if kept else []), text[tail_start:]])


def error_lines(text: str, limit: int) -> list[str]:
    lines: dict[str, None] = {}
    position = 0
    for _ in range(50):
        if limit <= 0 or not (found := _TROUBLE.search(text, position)):
            break
        start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - _LINE_CHARS // 2)
        position = text.find("\n", found.end()) + 1 or len(text)
        line = text[start : min(position, start + _LINE_CHARS)].strip()
        if line not in lines:
            lines[line], limit = None, limit - len(line)
    return list(lines)


def json_outline(text: str, limit: int, placeholder: Placeholder) -> str | None:
    """Valid JSON with the same shape and fewer, shorter values; None for other text."""
    if text[:100].lstrip()[:1] not in ("{", "["):
        return None
    try:
        value = loads(text)
    except BadJson:
        return None
    chars, width = limit // 2, max(8, limit // 100)
    while width:
        outline = dumps(shorten_values(value, chars, placeholder, width, depth=3 + width)).decode()
        if len(outline) <= limit * 3 // 2:
            return outline
        chars, width = max(40, chars // 2), width // 2
    return dumps(shorten_values(value, 40, placeholder, 1, depth=1)).decode()


def shorten_values(value: Any, chars: int, placeholder: Placeholder, width: int, depth: int = 8) -> Any:
    """Strings are cut to about `chars`, arrays to `width` elements and objects to a few times that."""
    if isinstance(value, str):
        return head_and_tail(value, chars, placeholder) if chars > 100 else preview(value, chars, placeholder)
    if not isinstance(value, dict | list) or not value:
        return value
    if depth == 0:
        return placeholder(f"{len(value)} entries cut")
    if isinstance(value, list):
        kept = [shorten_values(inner, chars, placeholder, width, depth - 1) for inner in value[:width]]
        return kept + ([placeholder(f"{len(value) - width} more")] if len(value) > width else [])
    names = list(value)[: width * 4 + 8]
    fields = {name: shorten_values(value[name], chars, placeholder, width, depth - 1) for name in names}
    return fields | ({"…": placeholder(f"{len(value) - len(names)} more")} if len(value) > len(names) else {})


def preview(text: str, limit: int, placeholder: Placeholder) -> str:
    """The start of a text. One that is a single short word, such as a path, is worth more whole."""
    if len(text) <= limit + _MARK_CHARS or (len(text) < 300 and len(text.split()) == 1):
        return text
    return f"{start_of(text, limit)} {placeholder(f'{size_of(text)} in all')}"


def start_of(text: str, limit: int) -> str:
    """The first words, on one line."""
    line = " ".join(text[: limit * 3].split())
    if len(line) <= limit and len(text) <= limit * 3:
        return line
    space = line.rfind(" ", limit // 2, limit + 1)
    return line[: space if space > 0 else limit] + "…"
