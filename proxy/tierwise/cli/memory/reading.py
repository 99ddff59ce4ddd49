"""tierwise memory list, search, history and as-of"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from tierwise.cli import options
from tierwise.cli.memory import common
from tierwise.cli.memory.common import Date, opened, say
from tierwise_core.memory.facts import Fact, Refused, believed, folded, in_order

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin


@click.command("list")
@opened()
@click.option("--pending", is_flag=True, help="Those that wait for sign-off, with their quotes.")
@click.option("--all", "everything", is_flag=True, help="Also closed, future, waiting, rejected and retired ones.")
@options.as_json
def list_(admin: "MemoryAdmin", pending: bool, everything: bool, as_json: bool) -> None:
    """List the facts that are true now."""
    if pending and everything:
        raise click.UsageError("give --pending or --all, not both")
    facts = _sorted(believed(admin.versions()))
    waiting = [fact for fact in facts if fact.state == "pending"]
    shown = waiting if pending else facts if everything else [fact for fact in facts if fact.is_true(admin.now)]
    if pending and shown and not as_json:
        for fact in shown:
            say(f"{common.statement(fact)}, for {common.whose(fact.owner)}; {fact.why}")
            say(_evidence(fact))
    else:
        _show(shown, as_json, admin.now if everything else None)
    if waiting and not (pending or everything):
        say(f"Waiting for sign-off: {len(waiting)}; see --pending.", err=True)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="WORD...")
@opened()
@click.option("--as-of", type=Date(end_of_day=True), help="As things stood at the end of this day.")
@options.as_json
def search(admin: "MemoryAdmin", words: Sequence[str], as_of: float | None, as_json: bool) -> None:
    """Search one user's facts, pages and conversations, as their model would. Exits with 1 if nothing is found."""
    from tierwise.common.catalog import token_counter
    from tierwise.common.metrics import Metrics
    from tierwise.memory.service import Memory
    from tierwise_core.common.exact_json import printable
    from tierwise_core.conversation.reader import Reader

    if not (query := printable(" ".join(words)).strip()):
        raise click.UsageError("give a word to search for")
    admin.known()
    scope = admin.scope()
    memory = Memory(admin.settings, admin.database, Reader(token_counter()), Metrics(), lambda: admin.now)
    with contextlib.closing(memory):
        lines, facts = memory.search(scope, query, as_of), memory.snapshot(scope).facts
    if not lines:
        say("Nothing is remembered of that.", err=True)
        raise SystemExit(1)
    if as_json:
        common.say_json(_hits(lines, {fact.id: fact for fact in facts}))
    for line in () if as_json else lines:
        say(line)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="ID|SUBJECT")
@opened()
@options.as_json
def history(admin: "MemoryAdmin", words: Sequence[str], as_json: bool) -> None:
    """Show when belief in a fact or a subject changed, why, and on which words.

    A fact comes with the other values that its attribute has had.
    """
    from tierwise.archive import plain

    name, versions = " ".join(words), admin.versions()
    chosen = [fact for fact in versions if fact.key[0] == folded(name).removeprefix("the ")]
    if re.fullmatch(r"f\d+", name) and (not chosen or any(fact.id == name for fact in versions)):
        named = {(fact.owner, fact.key) for fact in admin.history(name)}
        chosen = [fact for fact in versions if (fact.owner, fact.key) in named]
    if not chosen:
        near = sorted({fact.subject for fact in versions if folded(name) in fact.key[0]})[:10]
        raise Refused(
            f"no fact has the subject {name!r}" + (f"; there is {', '.join(map(repr, near))}" if near else "")
        )
    whole = [fact for number in {fact.number for fact in chosen} for fact in admin.store.history(number)]
    whole.sort(key=lambda fact: (fact.recorded, fact.version))
    if as_json:
        common.say_json(map(common.record, whole))
    for fact in () if as_json else whole:
        what = f"{common.status(fact, fact.recorded)}: {common.statement(fact)}, for {common.whose(fact.owner)}"
        say(f"{plain.moment(fact.recorded)} e{fact.edit} {what}; {fact.why}")
        if fact.version == fact.number:
            say(_evidence(fact))


@click.command("as-of")
@click.argument("date", type=Date(end_of_day=True))
@opened()
@click.option("--believed", "then", type=Date(end_of_day=True), help="By what was known at the end of this day.")
@options.as_json
def as_of(admin: "MemoryAdmin", date: float, then: float | None, as_json: bool) -> None:
    """List what was true at the end of a day, by all that is known now."""
    _show(_sorted([fact for fact in believed(admin.versions(), then) if fact.is_true(date)]), as_json)


def _sorted(facts: Sequence[Fact]) -> list[Fact]:
    return sorted(facts, key=lambda fact: (fact.owner.tenant, fact.key, in_order(fact)))


def _show(facts: Sequence[Fact], as_json: bool, now: float | None = None) -> None:
    if as_json:
        common.say_json(map(common.record, facts))
    elif facts:
        common.show_table(facts, now)
    else:
        say("No facts.")


def _evidence(fact: Fact) -> str:
    place = f", {fact.source}" if fact.source.position else ""
    return f'    "{fact.quote}" ({fact.origin}{place})'


def _hits(lines: Sequence[str], facts: dict[str, Fact]) -> Iterator[dict[str, Any]]:
    place: dict[str, str] = {}
    for line in lines:
        first, _, rest = line.partition(" ")
        if first in facts:
            yield {"type": "fact"} | common.record(facts[first])
        elif heading := re.fullmatch(r"(?P<date>[\d-]+) in (?P<conversation>\w+):", line):
            place = heading.groupdict()
        else:
            yield {"type": "passage", **place, "message": first, "text": rest}


COMMANDS = [list_, search, history, as_of]
