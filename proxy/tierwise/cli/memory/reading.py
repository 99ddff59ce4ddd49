"""tierwise memory list, search, history and as-of"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from tierwise.cli import options
from tierwise.cli.memory import printing
from tierwise.cli.memory.flags import Date, with_memory
from tierwise.cli.memory.printing import say
from tierwise_core.memory.facts import Fact

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin

_PASSAGES_HEADING = re.compile(r"(?P<date>[\d-]+) in (?P<conversation>\w+):")


@click.command("list")
@with_memory()
@click.option("--pending", is_flag=True, help="Those that wait for sign-off, with their quotes.")
@click.option("--all", "everything", is_flag=True, help="Also closed, future, waiting, rejected and retired ones.")
@options.as_json
def list_(admin: "MemoryAdmin", pending: bool, everything: bool, as_json: bool) -> None:
    """List the facts that are true now."""
    from tierwise.commands.memory import reading

    if pending and everything:
        raise click.UsageError("give --pending or --all, not both")
    facts = reading.listed(admin)
    waiting = [fact for fact in facts if fact.state == "pending"]
    if everything:
        _show(facts, as_json, admin.now)
    elif pending:
        _show_waiting(waiting, as_json)
    else:
        current = [fact for fact in facts if fact.is_true(admin.now)]
        _show(current, as_json)
        if waiting:
            say(f"Waiting for sign-off: {len(waiting)}; see --pending.", err=True)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="WORD...")
@with_memory()
@click.option("--as-of", type=Date(end_of_day=True), help="As things stood at the end of this day.")
@options.as_json
def search(admin: "MemoryAdmin", words: Sequence[str], as_of: float | None, as_json: bool) -> None:
    """Search one user's memory, as their model would. Exits with 1 if nothing is found."""
    from tierwise.commands.memory import searching
    from tierwise_core.common.exact_json import printable

    query = printable(" ".join(words)).strip()
    if not query:
        raise click.UsageError("give a word to search for")
    lines, facts = searching.search(admin, query, as_of)
    if not lines:
        say("Nothing is remembered of that.", err=True)
        raise SystemExit(1)
    if as_json:
        printing.say_json(_hits(lines, facts))
        return
    for line in lines:
        say(line)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="ID|SUBJECT")
@with_memory()
@options.as_json
def history(admin: "MemoryAdmin", words: Sequence[str], as_json: bool) -> None:
    """Show how a fact or a subject changed over time.

    Each change has its reason, and the words that it rests on.
    A fact comes with the other values that its attribute has had.
    """
    from tierwise.archive.text import plain
    from tierwise.commands.memory import reading

    versions = reading.history(admin, " ".join(words))
    if as_json:
        printing.show_json(versions)
        return
    for fact in versions:
        change = printing.change(fact, fact.recorded)
        say(f"{plain.moment(fact.recorded)} {change}")
        is_first_version = fact.version == fact.number
        if is_first_version:
            say(_evidence(fact))


@click.command("as-of")
@click.argument("date", type=Date(end_of_day=True))
@with_memory()
@click.option("--believed", "then", type=Date(end_of_day=True), help="By what was known at the end of this day.")
@options.as_json
def as_of(admin: "MemoryAdmin", date: float, then: float | None, as_json: bool) -> None:
    """List what was true at the end of a day, by all that is known now."""
    from tierwise.commands.memory import reading

    facts = [fact for fact in reading.listed(admin, then) if fact.is_true(date)]
    _show(facts, as_json)


def _show(facts: Sequence[Fact], as_json: bool, now: float | None = None) -> None:
    if as_json:
        printing.show_json(facts)
    elif facts:
        printing.show_table(facts, now)
    else:
        say("No facts.")


def _show_waiting(facts: Sequence[Fact], as_json: bool) -> None:
    if as_json or not facts:
        _show(facts, as_json)
        return
    for fact in facts:
        say(printing.explained(fact))
        say(_evidence(fact))


def _evidence(fact: Fact) -> str:
    place: str = fact.origin
    if fact.source.position:
        place += f", {fact.source}"
    return f'    "{fact.quote}" ({place})'


def _hits(lines: Sequence[str], facts: Sequence[Fact]) -> Iterator[dict[str, Any]]:
    """Turns the lines that the model would be shown into a record for each fact and passage."""
    by_id = {fact.id: fact for fact in facts}
    place: dict[str, str] = {}
    for line in lines:
        first, _, rest = line.partition(" ")
        if first in by_id:
            yield {"type": "fact"} | printing.record(by_id[first])
        elif heading := _PASSAGES_HEADING.fullmatch(line):
            place = heading.groupdict()
        else:
            yield {"type": "passage", **place, "message": first, "text": rest}


COMMANDS = [list_, search, history, as_of]
