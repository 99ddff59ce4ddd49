"""Stored messages as plain text, for people and for grep."""

import re
from datetime import UTC, datetime
from typing import Any

from tierwise_core.apis.api import Api
from tierwise_core.apis.requests import Items
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.common.transcript import Call, Part, Result, Text, Thinking, value_at

# What a terminal would obey, what reorders or breaks a line, and what UTF-8 can't hold.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ENCODED = re.compile(r"[A-Za-z0-9+/=]{1000,}")


def inert(text: str) -> str:
    """Control characters become JSON's escapes, so inside a JSON string the value stays the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return inert(text).replace("\n", " ").replace("\t", " ")


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def message(api: Api, raw: bytes) -> str:
    items = api.items(raw)
    return "\n".join(_part(part, items) for part in api.parts(items)) or _json(items)


def preamble(api: Api, raw: bytes) -> str:
    fields = loads(raw)
    lines = [message(api, api.pack([item])) for item in fields.pop("head")]
    for name in ("system", "instructions"):
        content = [{"content": fields.pop(name, None)}]
        lines += [_part(part, content) for part in api.content_parts(content[0]["content"], (0, "content"))]
    for name, value in fields.items():
        lines += [f"[{name}] {_json(each)}" for each in (value if isinstance(value, list) else [value])]
    return "\n".join(lines)


def _part(part: Part, items: Items) -> str:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Thinking):
        return f"[thinking]\n{part.text}" if part.text else "[thinking, encrypted]"
    if isinstance(part, Call):
        return f"[call {part.id}: {part.name}]\n{_arguments(part)}"
    if isinstance(part, Result):
        return f"[{'failure' if part.failed else 'result'} of {part.call_id}]\n{part.text}"
    return f"[{part.kind}] {_json(value_at(items, part.at))}"


def _arguments(call: Call) -> str:
    """Written anew, since a model may spell any letter as an escape that no search would match."""
    try:
        return call.text if call.free_text else dumps(loads(call.text)).decode()
    except BadJson:
        return call.text


def _json(value: Any) -> str:
    return _ENCODED.sub(lambda found: f"<{len(found[0])} encoded characters>", dumps(value).decode())
