"""Finds the facts that match a query, with the pages that they stand on and those that they link to."""

from collections.abc import Sequence

from tierwise.recall.keywords import Keywords
from tierwise_core.memory import brief, wiki
from tierwise_core.memory.facts import Fact

_MOST_PAGES = 5
_MOST_FACTS_OF_A_PAGE = 12


def matching(facts: Sequence[Fact], query: str, on_subject: bool = False) -> list[Fact]:
    """Ranks the facts that match, best first. With `on_subject`, a match by chance doesn't count."""
    keywords = Keywords()
    keywords.add(f"{fact.subject} {fact.attribute} {fact.value} {fact.quote}" for fact in facts)
    scores = keywords.scores(query)
    wanted = set(scores)
    if on_subject:
        wanted &= keywords.on_subject(query)
    ranked = sorted(wanted, key=lambda number: (scores[number], number), reverse=True)
    return [facts[number] for number in ranked]


def page_lines(facts: Sequence[Fact], query: str, at: float) -> list[str]:
    """Returns a line for each fact on the matching and the linked pages, as they stood at some time."""
    pages = wiki.pages(facts, at)
    listed = [fact for page in pages.values() for fact in (*page.current, *page.earlier)]
    hits = matching(listed, query)
    rank = {fact.number: place for place, fact in enumerate(hits)}
    names = list(dict.fromkeys(fact.key[0] for fact in hits))[:_MOST_PAGES]
    linked = [link for name in names for link in pages[name].links if link not in names]

    lines = []
    for name in dict.fromkeys(names + linked[:_MOST_PAGES]):
        page = pages[name]
        how = "" if name in names else ", linked"
        current = sorted(page.current, key=lambda fact: rank.get(fact.number, len(hits)))
        for fact in current[:_MOST_FACTS_OF_A_PAGE]:
            lines.append(f"{brief.line(fact)} from {fact.source}{how}")
        for fact in page.earlier:
            if fact.number in rank:
                lines.append(f"{brief.line(fact)} closed")
    return lines
