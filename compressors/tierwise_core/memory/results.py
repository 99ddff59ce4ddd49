"""How the facts and the earlier words that a search of memory found are shown to a model."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from tierwise_core.common.transcript import Count
from tierwise_core.memory import brief
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Fact, day, folded, true_at
from tierwise_core.memory.phrases import Phrases
from tierwise_core.memory.screening import Forgotten, has_secret

_FACTS_SHARE = 0.4
_MOST_TRIED = 150  # passages


class Snapshot(NamedTuple):
    """A scope's memory, as it stands."""

    revision: str
    facts: list[Fact]
    forgotten: Forgotten


class _Closed(NamedTuple):
    """A fact that no longer holds, and what has taken its place."""

    old: Fact
    new: Fact | None


def result_lines(
    snapshot: Snapshot,
    facts: Iterable[str],
    passages: Sequence[Said],
    now: float,
    tokens: int,
    count: Count,
) -> list[str]:
    """Returns lines of at most `tokens` in all. Passages are chosen by rank, and shown by date."""
    lines = []
    room = int(tokens * _FACTS_SHARE)
    for line in facts:
        size = count(line) + 1
        if size <= room:
            lines.append(line)
            room -= size
            tokens -= size

    chosen = _chosen_passages(snapshot, passages, now, tokens, count)
    for heading, run in groupby(sorted(chosen, key=_by_date), _heading):
        lines.append(heading)
        lines += [chosen[said] for said in run]
    return lines


def _chosen_passages(
    snapshot: Snapshot,
    passages: Sequence[Said],
    now: float,
    tokens: int,
    count: Count,
) -> dict[Said, str]:
    closed = _closed(snapshot.facts, now)
    chosen = {}
    headings = set()
    for said in passages[:_MOST_TRIED]:
        line = _line(said, closed)
        heading = _heading(said)
        size = count(line) + 1
        if heading not in headings:
            size += count(heading) + 1
        if size <= tokens and _may_be_shown(said, snapshot):
            chosen[said] = line
            headings.add(heading)
            tokens -= size
    return chosen


def _may_be_shown(said: Said, snapshot: Snapshot) -> bool:
    return not has_secret(said.text) and not snapshot.forgotten.is_in(said.text, said.source.node)


def _by_date(said: Said) -> tuple[str, str, int]:
    return day(said.at), said.source.conversation, said.source.position


def _heading(said: Said) -> str:
    return f"{day(said.at)} in {said.source.conversation[:6]}:"


def _closed(facts: Sequence[Fact], now: float) -> list[_Closed]:
    current = {fact.key: fact for fact in true_at(facts, now)}
    closed = []
    for old in facts:
        if old.state not in ("active", "retired") or old.true_from > now or old.merged_into:
            continue
        new = current.get(old.key)
        if new is None or folded(new.value) != folded(old.value):
            closed.append(_Closed(old, new))
    return closed


def _line(said: Said, closed: Sequence[_Closed]) -> str:
    """Quotes a passage, with a warning for each fact in it that no longer holds."""
    text = " ".join(said.text.split())
    warnings = ""
    for old, new in closed:
        is_source = old.source.node == said.source.node and _has(text, old.value)
        if is_source or _has(text, old.quote):
            fate = "closed" if old.state == "active" else "found wrong"
            successor = f"; now {brief.line(new)}" if new else ""
            warnings += f" [{old.id} has since been {fate}{successor}]"
    return f"m{said.source.position} {said.origin}{warnings}: {text}"


def _has(text: str, phrase: str) -> bool:
    return phrase in text and Phrases([phrase]).are_in(text)
