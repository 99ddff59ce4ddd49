"""Setting and removing one value in the text of a JSON object, so that all the rest stays as it was typed."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

NAME = "JSON"

_SPACE = " \t\r\n"
_BETWEEN = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str
    start: int
    value: int  # where it starts
    end: int


def parsed(text: str) -> object:
    return json.loads(_or_empty(text))


def with_value(text: str, keys: Sequence[str], value: str) -> str:
    text = _or_empty(text)
    opening = text.index("{")
    for depth, key in enumerate(keys):
        member = _named(_members(text, opening), key)
        if member is None:
            return _inserted(text, opening, keys, depth, value)
        opening = member.value
    assert member
    return text[: member.value] + json.dumps(value) + text[member.end :]


def without(text: str, keys: Sequence[str]) -> str:
    """Removes a member that is there."""
    inner = text.index("{")
    for key in keys:
        opening = inner
        members = _members(text, opening)
        member = _named(members, key)
        assert member
        inner = member.value
    assert member
    place = members.index(member)
    if place > 0:
        return text[: members[place - 1].end] + text[member.end :]
    if len(members) > 1:
        return text[: member.start] + text[members[1].start :]
    return text[: opening + 1] + text[member.end :].lstrip(_SPACE)


def _or_empty(text: str) -> str:
    return text if text.strip(_SPACE) else "{}\n"


def _inserted(text: str, opening: int, keys: Sequence[str], depth: int, value: object) -> str:
    """Adds a last member to the object at a depth, laid out like its neighbours."""
    for key in reversed(keys[depth + 1 :]):
        value = {key: value}
    newline = "\r\n" if "\r\n" in text else "\n"
    first_indent = re.search(r'\n([ \t]+)"', text)
    indent = first_indent[1] if first_indent else "  "

    members = _members(text, opening)
    if members:
        before = text[: members[-1].start]
        gap = before[len(before.rstrip(_SPACE)) :]
        head, tail = text[: members[-1].end] + ",", text[members[-1].end :]
    else:
        gap = newline + indent * (depth + 1)
        head, tail = text[: opening + 1], newline + indent * depth + text[opening + 1 :].lstrip(_SPACE)
    spelled = json.dumps(value, indent=indent if "\n" in gap else None).replace("\n", gap)
    return f"{head}{gap}{json.dumps(keys[depth])}: {spelled}{tail}"


def _members(text: str, opening: int) -> list[_Member]:
    """Lists the members of the object that opens at a place in valid JSON."""
    members = []
    start = _next_token(text, opening + 1)
    while text[start] != "}":
        key, after_key = _DECODER.raw_decode(text, start)
        value = _next_token(text, after_key)
        _, end = _DECODER.raw_decode(text, value)
        members.append(_Member(key, start, value, end))
        start = _next_token(text, end)
    return members


def _named(members: list[_Member], key: str) -> _Member | None:
    """Of two with one name, a parser takes the last."""
    return next((member for member in reversed(members) if member.key == key), None)


def _next_token(text: str, place: int) -> int:
    between = _BETWEEN.match(text, place)
    assert between
    return between.end()
