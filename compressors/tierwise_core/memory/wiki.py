"""The ledger as linked pages, one for each subject. They hold no prose, so nothing in them lacks a quote."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
    """Returns the pages as they stand at a time, by name."""
    current = true_at(facts, at)
    current_numbers = {fact.number for fact in current}
    found: dict[str, Page] = {}
    for fact in sorted(facts, key=in_order, reverse=True):
        if fact.state != "active" or at < fact.true_from:
            continue
        name = fact.key[0]
        if name not in found:
            found[name] = Page(name, fact.subject, [], [], [])
        page = found[name]
        if fact.number in current_numbers:
            page.current.append(fact)
        elif len(page.earlier) < _MOST_EARLIER:
            page.earlier.append(fact)
    _add_links(found, current)
    return dict(sorted(found.items()))


def _add_links(by_name: dict[str, Page], current: Sequence[Fact]) -> None:
    """Links two pages, both ways, where a value on one names the subject of the other."""
    by_first_word = defaultdict(list)
    for name in by_name:
        first_word = name.partition(" ")[0]
        by_first_word[first_word].append(name)
    for fact in current:
        page = by_name[fact.key[0]]
        for name in _names_in(folded(fact.value), by_first_word):
            if name != page.name and name not in page.links:
                page.links.append(name)
                by_name[name].links.append(page.name)


def _names_in(value: str, by_first_word: dict[str, list[str]]) -> Iterator[str]:
    for word in dict.fromkeys(value.split()):
        for name in by_first_word.get(word, ()):
            if f" {name} " in f" {value} ":
                yield name
