"""Stored messages as plain text, for people and for grep."""

import re
import unicodedata
from datetime import UTC, datetime
from typing import Any

from tierwise_core.apis.api import Api
from tierwise_core.apis.messages import Items
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.common.transcript import Call, Part, Result, Text, Thinking, value_at

# What a terminal would obey, what reorders or breaks a line, and what UTF-8 can't hold.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSEEN_LETTER = re.compile("[\u061c\u200f]")  # marks that order a line as a right-to-left letter would
_ENCODED = re.compile(r"[A-Za-z0-9+/=_-]{1000,}")


def inert(text: str) -> str:
    """Turns control characters into JSON's escapes, so that inside a JSON string the value stays the same."""
    text = text.replace("\r\n", "\n")
    if _UNSEEN_LETTER.search(text):
        text = "\n".join(map(_with_stray_marks_escaped, text.split("\n")))
    return _UNSAFE.sub(_escape, text)


def for_page(value: object) -> object:
    """Makes inert whatever text a template prints, before that is escaped. Markup is left as it is."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return inert(value)
    return value


def one_line(text: str) -> str:
    return inert(text).replace("\n", " ").replace("\t", " ")


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def message(api: Api, raw: bytes) -> str:
    return "\n".join(parts(api, raw))


def parts(api: Api, raw: bytes) -> list[str]:
    """Returns the text of each part of a message, or its JSON if it has no text."""
    items = api.items(raw)
    texts = [_part(part, items) for part in api.parts(items)]
    return texts if any(texts) else [_json(items)]


def preamble(api: Api, raw: bytes) -> str:
    """Returns a preamble's system text, and then a line for each tool and setting."""
    fields = loads(raw)
    lines = []
    for item in fields.pop("head"):
        lines.append(message(api, api.pack([item])))
    for name in api.system_fields:
        lines += _system_text(api, fields.pop(name, None))
    for name, value in fields.items():
        values = value if isinstance(value, list) else [value]
        for each in values:
            lines.append(f"[{name}] {_json(each)}")
    return "\n".join(lines)


def _system_text(api: Api, content: Any) -> list[str]:
    as_message = [{"content": content}]
    return [_part(part, as_message) for part in api.content_parts(content, (0, "content"))]


def _part(part: Part, items: Items) -> str:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Thinking):
        return f"[thinking]\n{part.text}" if part.text else "[thinking, encrypted]"
    if isinstance(part, Call):
        return f"[call {part.id}: {part.name}]\n{arguments(part)}"
    if isinstance(part, Result):
        outcome = "failure" if part.failed else "result"
        return f"[{outcome} of {part.call_id}]\n{part.text}"
    block = value_at(items, part.at)
    return f"[{part.kind}] {_json(block)}"


def arguments(call: Call) -> str:
    """Writes a call's JSON anew, since a model may spell any letter as an escape that no search would match."""
    if call.free_text:
        return call.text
    try:
        return dumps(loads(call.text)).decode()
    except BadJson:
        return call.text


def _json(value: Any) -> str:
    """Returns JSON in which encoded data, such as an image, is replaced by its length."""
    text = dumps(value).decode()
    return _ENCODED.sub(_length, text)


def _with_stray_marks_escaped(line: str) -> str:
    """Keeps the marks that Arabic and Hebrew need: in a line that is mostly theirs, or after one of their letters.

    Elsewhere they would reorder code, unseen.
    """
    directions = [unicodedata.bidirectional(letter) for letter in line if letter.isalpha()]
    if 2 * directions.count("L") < len(directions):
        return line

    shown = []
    direction = "L"
    for character in line:
        if character.isalpha():
            direction = unicodedata.bidirectional(character)
        shown.append(_UNSEEN_LETTER.sub(_escape, character) if direction == "L" else character)
    return "".join(shown)


def _escape(character: re.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"


def _length(encoded: re.Match[str]) -> str:
    return f"<{len(encoded[0])} encoded characters>"
