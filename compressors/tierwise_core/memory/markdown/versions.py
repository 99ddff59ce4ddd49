"""The comment in an export that holds every version of a fact."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from tierwise_core.common import format1, format2
from tierwise_core.memory.conversion import exported_fact, exported_links, with_links, working_fact
from tierwise_core.memory.facts import Fact

OPENING = "<!-- versions "

_Fields = dict[str, Any]

_EARLIEST = -2_300_000_000
_LATEST = 220_000_000_000
_MOST_VERSIONS = 10**12
_MOST_POSITIONS = 2**31


def comment(versions: Sequence[Fact]) -> str:
    """Returns the comment for a fact's versions. Each has only the fields that differ from the one before."""
    changes = []
    before: _Fields = {}
    for fact in versions:
        fields = msgspec.to_builtins(exported_fact(fact)) | msgspec.to_builtins(exported_links(fact))
        changes.append(_changed_fields(before, fields))
        before = fields
    text = json.dumps(changes, separators=(",", ":"))
    text = text.replace("<", "\\u003c").replace(">", "\\u003e")
    return f"{OPENING}{text} -->"


def read(line: str) -> list[Fact] | None:
    """Returns the versions in a comment, or None if it is damaged."""
    text = line.strip().removeprefix(OPENING).removesuffix("-->")
    versions = []
    fields: _Fields = {}
    try:
        changes = msgspec.json.decode(text.encode(), type=list[_Fields])
        for change in changes:
            fields |= change
            fact = working_fact(msgspec.convert(fields, format1.Fact))
            versions.append(with_links(fact, msgspec.convert(fields, format2.FactLinks)))
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
    if not versions or not _is_history(versions):
        return None
    return versions


def _changed_fields(before: _Fields, after: _Fields) -> _Fields:
    changed = {}
    for name, value in after.items():
        if name not in before or before[name] != value:
            changed[name] = value
    return changed


def _is_history(versions: Sequence[Fact]) -> bool:
    """Tells whether the ledger could have recorded these as the versions of one fact."""
    numbers = [fact.version for fact in versions]
    if numbers != sorted(set(numbers)):
        return False
    first = versions[0]
    for fact in versions:
        if fact.number != first.version or fact.owner.tenant != first.owner.tenant:
            return False
        is_last = fact is versions[-1]
        is_retired = fact.retired is not None
        if is_retired == is_last or not _is_in_range(fact):
            return False
    return True


def _is_in_range(fact: Fact) -> bool:
    """Tells whether a version's times can be shown as dates, and its numbers fit their columns."""
    times = (fact.true_from, fact.expires, fact.true_until, fact.recorded, fact.retired)
    return (
        all(_EARLIEST < at < _LATEST for at in times if at)
        and 0 < fact.edit <= fact.version < _MOST_VERSIONS
        and 0 <= fact.source.position < _MOST_POSITIONS
    )
