"""Writes an export: a heading for each owner, one under it for each subject, and an item for each fact."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tierwise_core.memory.facts import DAY, Fact, Owner, day
from tierwise_core.memory.markdown import versions
from tierwise_core.memory.markdown.syntax import TITLE, escaped, is_owner_heading, list_item


def written(histories: Sequence[Sequence[Fact]]) -> str:
    """Returns the export of some facts. Each history is the versions of one fact, oldest first."""
    lines = [f"# {TITLE}"]
    owner = None
    subject = None
    for history in sorted(histories, key=_place_in_file):
        fact = history[-1]
        if fact.owner != owner:
            owner = fact.owner
            subject = None
            lines += ["", f"## {_owner_heading(owner)}"]
        if fact.subject != subject:
            subject = fact.subject
            lines += ["", f"### {_subject_heading(subject)}", ""]
        lines.append(list_item(fact.attribute, fact.value))
        for name, text in details(fact).items():
            lines.append(f"  {list_item(name, text)}")
        lines.append(f"  {versions.comment(history)}")
    return "\n".join(lines) + "\n"


def details(fact: Fact) -> dict[str, str]:
    """Returns what is listed under a fact, by name."""
    shown = {
        "since": _time(fact.true_from),
        "until": _time(fact.expires),
        "state": fact.state,
        "quote": fact.quote,
        "source": f"{fact.source} ({fact.origin})",
    }
    return {name: text for name, text in shown.items() if text}


def _place_in_file(history: Sequence[Fact]) -> tuple[Owner, str, str, float]:
    fact = history[-1]
    return fact.owner, fact.key[0], fact.subject, fact.true_from


def _owner_heading(owner: Owner) -> str:
    names = {"tenant": owner.tenant}
    if owner.audience == "user":
        names["user"] = owner.user
    if owner.project:
        names["project"] = owner.project
    parts = []
    for kind, name in names.items():
        shown = escaped(name).replace(",", "\\,")
        parts.append(f"{kind}: {shown}".rstrip())
    return ", ".join(parts)


def _subject_heading(subject: str) -> str:
    """Escapes a subject, also so that it can't pass for an owner."""
    heading = escaped(subject)
    if is_owner_heading(heading):
        return heading.replace(":", "\\:", 1)
    return heading


def _time(at: float | None) -> str:
    if at is None:
        return ""
    if at % DAY == 0:
        return day(at)
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
