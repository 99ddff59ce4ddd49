"""The ledger as linked pages, one for each subject. They hold no prose, so nothing in them lacks a quote."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tierwise_core.memory.facts import Fact, folded, in_order, true_at

_MOST_EARLIER = 5


class Page(NamedTuple):
    name: str
    title: str
    current: list[Fact]
    earlier: list[Fact]  # the last few that have been closed
    links: list[str]  # the names of the pages that it mentions, or that mention it


def pages(facts: Sequence[Fact], at: float) -> dict[str, Page]:
    current = true_at(facts, at)
    numbers, found = {fact.number for fact in current}, dict[str, Page]()
    for fact in sorted(facts, key=in_order, reverse=True):
        if fact.state == "active" and fact.true_from <= at:
            page = found.setdefault(fact.key[0], Page(fact.key[0], fact.subject, [], [], []))
            if fact.number in numbers:
                page.current.append(fact)
            elif len(page.earlier) < _MOST_EARLIER:
                page.earlier.append(fact)
    by_first_word = defaultdict(list)
    for name in found:
        by_first_word[name.partition(" ")[0]].append(name)
    for fact in current:
        value, page = folded(fact.value), found[fact.key[0]]
        for name in (name for word in dict.fromkeys(value.split()) for name in by_first_word[word]):
            if name != page.name and name not in page.links and f" {name} " in f" {value} ":
                page.links.append(name)
                found[name].links.append(page.name)
    return dict(sorted(found.items()))
