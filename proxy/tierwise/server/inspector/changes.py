"""Where a client's request differs from the one before it, and the first difference there."""

from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tierwise.archive.browse import Archive, Node, Preamble
from tierwise.archive.text import plain
from tierwise.server.inspector.falls import Answered
from tierwise_core.common.exact_json import dumps, loads
from tierwise_core.conversation.studying import is_attribution

_BEFORE = 80  # characters
_AFTER = 160


class Difference(NamedTuple):
    same: str  # what leads up to it
    old: str
    new: str


class Change(NamedTuple):
    where: str  # "model", "tools", "system text", another field's name, or what happened at `position`
    difference: Difference | None = None
    position: int | None = None


def changes(archive: Archive, before: Answered, after: Answered) -> list[Change]:
    """Lists each part of the preamble that differs, and then the first message."""
    found = []
    if before.request.preamble != after.request.preamble:
        old, new = _preamble(archive, before), _preamble(archive, after)
        for name in old | new:
            if old.get(name) != new.get(name):
                found.append(Change(name, _difference(old.get(name, ""), new.get(name, ""))))
    return [*found, *_in_messages(archive, before, after)]


def _preamble(archive: Archive, answered: Answered) -> dict[str, str]:
    """Writes each part as text, without what the provider's cache takes no notice of."""
    api = answered.conversation.dialect
    fields = loads(archive.fields(Preamble(answered.request.preamble, answered.request.number)))
    tools = api.tools_in(fields)
    for marked in (tools, fields.get("system"), fields["head"]):
        api.unmark(marked)
    system = {name: fields.pop(name) for name in ("head", *api.system_fields) if name in fields}
    lines = plain.preamble(api, dumps(system)).split("\n")
    parts = {
        "model": str(fields.pop("model", "")),
        "tools": "\n".join(dumps(tool).decode() for tool in tools),
        "system text": "\n".join(line for line in lines if not is_attribution(line)),
    }
    others = {name: value for name, value in fields.items() if not api.tools_in({name: value})}
    return parts | {name: dumps(value, sort=True).decode() for name, value in others.items()}


def _in_messages(archive: Archive, before: Answered, after: Answered) -> Iterator[Change]:
    old_path = archive.history(before.conversation, before.request)
    new_path = archive.history(after.conversation, after.request)
    for old, new in zip(old_path, new_path, strict=False):
        if old.position != new.position:
            yield Change("dropped", position=min(old.position, new.position))
            return
        if old.blob != new.blob:
            yield Change("changed", _between(archive, after, old, new), new.position)
            return
    if len(new_path) < len(old_path):
        yield Change("dropped", position=old_path[len(new_path)].position)


def _between(archive: Archive, answered: Answered, *nodes: Node) -> Difference:
    """Compares two messages as text, or as JSON if they read alike, as two with different signatures do."""
    old, new = archive.messages(answered.conversation, nodes)
    if old.text != new.text:
        return _difference(old.text, new.text)
    return _difference(old.raw.decode(errors="replace"), new.raw.decode(errors="replace"))


def _difference(old: str, new: str) -> Difference:
    at = sum(takewhile(bool, map(eq, old, new)))
    start = max(0, at - _BEFORE)
    return Difference(("…" if start else "") + old[start:at], _rest(old, at), _rest(new, at))


def _rest(text: str, start: int) -> str:
    end = start + _AFTER
    return text[start:end] + ("…" if end < len(text) else "")
