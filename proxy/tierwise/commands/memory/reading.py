"""Chooses the facts that `list`, `as-of` and `history` show."""

import re
from collections.abc import Sequence

from tierwise.memory.admin import MemoryAdmin
from tierwise_core.memory.facts import Fact, Refused, believed, folded, in_order, subject_key

_FACT_ID = re.compile(r"f\d+")
_MOST_SUGGESTIONS = 10


def listed(admin: MemoryAdmin, believed_at: float | None = None) -> list[Fact]:
    """Returns the facts in every state, as they were known at a time or are now, by tenant and subject."""
    facts = believed(admin.versions(), believed_at)
    return sorted(facts, key=_place_in_list)


def history(admin: MemoryAdmin, name: str) -> list[Fact]:
    """Returns every version of a subject's facts, or of a fact and its attribute's other values, as they came."""
    versions = admin.versions()
    chosen = _named(admin, name, versions)
    if not chosen:
        raise Refused(_no_such_subject(name, versions))
    found = []
    for number in {fact.number for fact in chosen}:
        found += admin.store.history(number)
    return sorted(found, key=lambda fact: (fact.recorded, fact.version))


def _place_in_list(fact: Fact) -> tuple[object, ...]:
    return fact.owner.tenant, fact.key, in_order(fact)


def _named(admin: MemoryAdmin, name: str, versions: Sequence[Fact]) -> list[Fact]:
    """Returns the versions that a subject or an id stands for. A subject such as "f1" gives way to a fact's id."""
    subject = subject_key(name)
    of_subject = [fact for fact in versions if fact.key[0] == subject]
    if not _FACT_ID.fullmatch(name):
        return of_subject
    ids = {fact.id for fact in versions}
    if of_subject and name not in ids:
        return of_subject
    timelines = {(fact.owner, fact.key) for fact in admin.history(name)}
    return [fact for fact in versions if (fact.owner, fact.key) in timelines]


def _no_such_subject(name: str, versions: Sequence[Fact]) -> str:
    problem = f"no fact has the subject {name!r}"
    part = folded(name)
    similar = {fact.subject for fact in versions if part in fact.key[0]}
    if not similar:
        return problem
    shown = sorted(similar)[:_MOST_SUGGESTIONS]
    return f"{problem}; there is {', '.join(map(repr, shown))}"
