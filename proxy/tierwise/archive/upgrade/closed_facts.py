"""Reopens the facts that format 1 closed because it took two subjects or attributes, such as C and C++, for one."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from tierwise_core.common import format1
from tierwise_core.memory.facts import folded, subject_key

if TYPE_CHECKING:
    from tierwise.archive.databases.database import Connection

_ACTIVE_FACTS = """SELECT version, true_from, expires, true_until, subject, attribute, tenant, audience, end_user,
project FROM facts WHERE state = 'active' AND retired IS NULL ORDER BY true_from, number"""
_SET_END = "UPDATE facts SET true_until = ? WHERE version = ?"


class _Value(NamedTuple):
    version: int
    start: float
    expires: float | None
    end: float | None
    key: tuple[str, str]


def reopen_look_alikes(db: "Connection") -> None:
    """Lets a fact that a look-alike has closed run until the next value of its own subject and attribute."""
    timelines = defaultdict(list)
    for version, start, expires, end, subject, attribute, *owner in db.execute(_ACTIVE_FACTS).fetchall():
        key = subject_key(subject), folded(attribute)
        old_key = (" ".join(format1.words(text)) for text in key)
        timelines[*owner, *old_key].append(_Value(version, start, expires, end, key))

    for timeline in timelines.values():
        next_starts: dict[tuple[str, str], float] = {}
        following = None
        for value in reversed(timeline):
            if following and following.key != value.key and following.start == value.end:
                ends = [at for at in (value.expires, next_starts.get(value.key)) if at is not None]
                db.execute(_SET_END, [min(ends, default=None), value.version])
            next_starts[value.key] = value.start
            following = value
