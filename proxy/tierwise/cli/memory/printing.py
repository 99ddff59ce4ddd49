"""How the memory commands print facts."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from tierwise.cli.printing import aligned
from tierwise_core.memory.facts import Fact, Owner, Source, day

if TYPE_CHECKING:
    from tierwise_core.memory.ledger import Ledger

DRY_RUN = "A dry run: nothing was kept."


def say(text: str, err: bool = False) -> None:
    """Prints one line that a terminal won't obey, as UTF-8 whatever the locale."""
    from tierwise.archive.text import plain

    click.echo(plain.one_line(text).encode(), err=err)


def say_json(records: Iterable[dict[str, Any]]) -> None:
    from tierwise.archive.text import export

    for each in records:
        click.echo(export.json_line(each).encode(), nl=False)


def show_json(facts: Iterable[Fact]) -> None:
    say_json(map(record, facts))


def show_table(facts: Sequence[Fact], now: float | None = None) -> None:
    """Prints facts as a table, which with `now` has each one's state too."""
    from tierwise.archive.text import plain

    headings = ["ID", "WHOSE", "SINCE", "UNTIL", "STATE", "SUBJECT", "ATTRIBUTE", "VALUE"]
    if not now:
        headings.remove("STATE")
    rows = [headings]
    for fact in facts:
        until = "-" if fact.true_until is None else day(fact.true_until)
        cells = [fact.id, _whose(fact.owner), day(fact.true_from), until]
        if now:
            cells.append(_status(fact, now))
        cells += [fact.subject, fact.attribute, fact.value]
        rows.append([plain.one_line(cell) for cell in cells])
    for line in aligned(rows):
        say(line)


def show_changes(ledger: "Ledger", as_json: bool) -> None:
    """Prints every version that was recorded, with the edit by which to undo it."""
    for _, fact in sorted(ledger.changed.items()):
        if fact.retired is not None:
            continue
        if as_json:
            show_json([fact])
        else:
            say(change(fact, ledger.now))


def record(fact: Fact) -> dict[str, Any]:
    """Returns a fact as --json shows it."""
    return {
        "id": fact.id,
        **fact.owner._asdict(),
        "subject": fact.subject,
        "attribute": fact.attribute,
        "value": fact.value,
        "quote": fact.quote,
        "origin": fact.origin,
        "state": fact.state,
        "why": fact.why,
        "since": _time(fact.true_from),
        "until": _time(fact.true_until),
        "recorded": _time(fact.recorded),
        "retired": _time(fact.retired),
        "source": _place(fact.source),
        "edit": f"e{fact.edit}",
    }


def statement(fact: Fact) -> str:
    span = f"since {day(fact.true_from)}"
    if fact.true_until is not None:
        span += f" until {day(fact.true_until)}"
    words = f"{fact.subject} {fact.attribute}: {fact.value}"
    return f"{fact.id} {words} ({span})"


def explained(fact: Fact) -> str:
    """Returns a fact's statement, its owner, and the reason for this version."""
    whose = _whose(fact.owner)
    return f"{statement(fact)}, for {whose}; {fact.why}"


def change(fact: Fact, now: float) -> str:
    """Returns the line that tells what an edit made of a fact."""
    status = _status(fact, now)
    return f"e{fact.edit} {status}: {explained(fact)}"


def _whose(owner: Owner) -> str:
    who = "all"
    if owner.audience == "user":
        who = owner.user or "the user"
    where = owner.tenant
    if owner.project:
        where += f"/{owner.project}"
    return f"{who} of {where}"


def _status(fact: Fact, now: float) -> str:
    if fact.state != "active":
        return fact.state
    if fact.is_true(now):
        return "current"
    if fact.true_from > now:
        return "future"
    return "closed"


def _time(at: float | None) -> str | None:
    from tierwise.archive.text import plain

    return None if at is None else plain.moment(at)


def _place(source: Source) -> dict[str, Any]:
    if source.document:
        return {"document": source.document, "line": source.position}
    if source.conversation:
        return {"conversation": source.conversation, "message": f"m{source.position}"}
    return {}
