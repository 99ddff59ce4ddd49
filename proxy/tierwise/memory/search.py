"""What memory_search returns: the pages of the matching facts, those that they link to, and earlier words."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from tierwise.recall.keywords import Keywords
from tierwise_core.common.transcript import Count
from tierwise_core.memory import brief, wiki
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Fact, day, folded, true_at
from tierwise_core.memory.screening import Forgotten, has_secret

_FACTS_SHARE = 0.4
_MOST_PAGES = 5
_MOST_TRIED = 150  # passages


class Snapshot(NamedTuple):
    """A scope's memory, as it stands."""

    revision: str
    facts: list[Fact]
    forgotten: Forgotten


def matching(facts: Sequence[Fact], query: str, on_subject: bool = False) -> list[Fact]:
    """Best first."""
    keywords = Keywords()
    keywords.add(f"{fact.subject} {fact.attribute} {fact.value} {fact.quote}" for fact in facts)
    scores = keywords.scores(query)
    wanted = scores.keys() & keywords.on_subject(query) if on_subject else scores.keys()
    return [facts[number] for number in sorted(wanted, key=lambda number: (-scores[number], -number))]


def page_lines(facts: Sequence[Fact], query: str, at: float) -> list[str]:
    pages = wiki.pages(facts, at)
    hits = matching([fact for page in pages.values() for fact in (*page.current, *page.earlier)], query)
    names = list(dict.fromkeys(fact.key[0] for fact in hits))[:_MOST_PAGES]
    linked = [link for name in names for link in pages[name].links if link not in names]
    rank = {fact.number: place for place, fact in enumerate(hits)}
    lines = []
    for name in dict.fromkeys([*names, *linked[:_MOST_PAGES]]):
        current = sorted(pages[name].current, key=lambda fact: rank.get(fact.number, len(hits)))[:12]
        lines += [f"{brief.line(fact)} from {fact.source}{'' if name in names else ', linked'}" for fact in current]
        lines += [f"{brief.line(fact)} closed" for fact in pages[name].earlier if fact.number in rank]
    return lines


def results(
    snapshot: Snapshot, facts: Iterable[str], passages: Sequence[Said], now: float, tokens: int, count: Count
) -> list[str]:
    """Lines of at most `tokens` in all. Passages are chosen by rank, and shown by date."""
    lines, room = [], int(tokens * _FACTS_SHARE)
    for line in facts:
        if (size := count(line) + 1) <= room:
            lines.append(line)
            room, tokens = room - size, tokens - size
    closed = _closed(snapshot.facts, now)
    chosen: dict[Said, str] = {}
    headings: set[str] = set()
    for said in passages[:_MOST_TRIED]:
        line = f"m{said.source.position} {said.origin}{_label(said, closed)}: {' '.join(said.text.split())}"
        size = count(line) + 1 + (0 if _heading(said) in headings else count(_heading(said)) + 1)
        if size <= tokens and not has_secret(said.text) and not snapshot.forgotten.is_in(said.text, said.source.node):
            chosen[said], tokens = line, tokens - size
            headings.add(_heading(said))
    by_date = sorted(chosen, key=lambda said: (day(said.at), said.source.conversation, said.source.position))
    return lines + [
        line for heading, run in groupby(by_date, _heading) for line in (heading, *map(chosen.__getitem__, run))
    ]


def _heading(said: Said) -> str:
    return f"{day(said.at)} in {said.source.conversation[:6]}:"


def _closed(facts: Sequence[Fact], now: float) -> list[tuple[Fact, Fact | None]]:
    """Each fact that no longer holds, and what has taken its place."""
    current = {fact.key: fact for fact in true_at(facts, now)}
    ended = (fact for fact in facts if fact.state in ("active", "retired") and fact.true_from <= now)
    ended = (fact for fact in ended if not fact.merged_into)
    pairs = ((fact, current.get(fact.key)) for fact in ended)
    return [(old, new) for old, new in pairs if new is None or folded(new.value) != folded(old.value)]


def _label(said: Said, closed: Sequence[tuple[Fact, Fact | None]]) -> str:
    text = " ".join(said.text.split())
    return "".join(
        f" [{old.id} has since been {'closed' if old.state == 'active' else 'found wrong'}"
        + (f"; now {brief.line(new)}]" if new else "]")
        for old, new in closed
        if old.quote in text or (old.source.node == said.source.node and old.value in text)
    )
