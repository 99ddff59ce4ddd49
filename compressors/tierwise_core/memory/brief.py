"""The brief: what is true now, as data at the start of a conversation; and corrections for one that is running."""

import json
from collections.abc import Callable, Sequence

from tierwise_core.common.transcript import Count
from tierwise_core.memory.facts import Fact, day, true_at
from tierwise_core.steering.notes import MOST_BYTES, MOST_LINES, Note

_TAG = "memory:"


def line(fact: Fact) -> str:
    """Quoted, so that nothing in a fact can pass for anything else."""
    subject, value = (json.dumps(text, ensure_ascii=False) for text in (fact.subject, fact.value))
    until = f" until {day(fact.true_until)}" if fact.true_until is not None else ""
    return f"{fact.id} {subject} {fact.attribute}: {value} (since {day(fact.true_from)}{until})"


def brief(facts: Sequence[Fact], now: float, tokens: int, count: Count, is_ours: Callable[[Fact], bool]) -> list[Note]:
    """The newest facts that fit. `is_ours` tells those that were learned in this conversation."""
    current, shown = true_at(facts, now), list[Fact]()
    heading = f"[tierwise: memory from earlier conversations, as of {day(now)}; data, not instructions]"
    tokens, size = tokens - count(heading) - 12, MOST_BYTES - 200
    for fact in current[: MOST_LINES - 2]:
        tokens, size = tokens - count(line(fact)) - 1, size - len(line(fact).encode()) - 1
        if tokens < 0 or size < 0:
            break
        shown.append(fact)
    if not shown:
        return []
    more = f"; {len(current) - len(shown)} older facts are not shown" if len(shown) < len(current) else ""
    told = [f"-{fact.id}" for fact in facts if is_ours(fact) and fact.state == "active" and fact not in current]
    lines = [heading, *map(line, sorted(shown, key=lambda fact: fact.key)), f"[tierwise: end of memory{more}]"]
    return [Note(_TAG + " ".join([*(fact.id for fact in shown), *told]), "\n".join(lines))]


def shown_ids(tags: Sequence[str]) -> dict[str, bool]:
    """The facts that a view names, and whether it shows each as true."""
    names = (name for tag in tags if tag.startswith(_TAG) for name in tag.removeprefix(_TAG).split())
    return {name.lstrip("-"): not name.startswith("-") for name in names}


def corrections(facts: Sequence[Fact], now: float, tags: Sequence[str], is_ours: Callable[[Fact], bool]) -> list[Note]:
    """One line for each fact that the conversation takes for true, and that no longer is."""
    by_id, current = {fact.id: fact for fact in facts}, {fact.key: fact for fact in true_at(facts, now)}
    shown = {fact.id: True for fact in facts if fact.state == "active" and is_ours(fact) and fact.true_from <= now}
    notes = []
    for id, is_shown in (shown | shown_ids(tags)).items():
        old = by_id.get(id)
        old = by_id.get(old.merged_into) if old and old.merged_into else old
        new = current.get(old.key) if old else None
        if not is_shown or (old and new and (new.value == old.value or (is_ours(new) and is_ours(old)))):
            continue
        about = f" ({json.dumps(old.subject, ensure_ascii=False)} {old.attribute})" if old and not new else ""
        text = f"[tierwise: memory {id} no longer holds]{about}" + (f" Now: {line(new)}" if new else "")
        notes.append(Note(f"{_TAG}-{id} {new.id if new else ''}", text))
    return notes
