"""tierwise memory add, correct, approve, reject, share, undo and forget"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from tierwise.cli import options
from tierwise.cli.memory import common
from tierwise.cli.memory.common import Date, opened, say
from tierwise.cli.printing import counted
from tierwise_core.memory.facts import DAY, Audience, Fact, believed, day, folded, number_of

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin
    from tierwise_core.memory.importing import OperatorLedger

_until = click.option("--until", type=Date(), help="The first day on which it is no longer true.")


@click.command()
@click.argument("subject")
@click.argument("attribute")
@click.argument("value")
@opened(create=True)
@click.option("--since", type=Date(), help="When it became true. Default: now.")
@_until
@common.share
@options.as_json
def add(
    admin: "MemoryAdmin", since: float | None, until: float | None, share: Audience | None, as_json: bool, **words: str
) -> None:
    """Add a fact, which closes the value before it: add "Acme renewal" owner Priya"""
    from tierwise_core.memory.importing import entered

    owner = admin.owner(share)
    with admin.editing([owner]) as ledger:
        # From midnight, it would count as older than what was said this morning.
        if since is None or (day(since) == day(ledger.now) and not since % DAY):
            since = ledger.now
        verdict = ledger.propose(entered(owner, **words, since=since, until=until))
    common.show_changes(ledger, as_json)
    if verdict.outcome == "known":
        say(f"Already known: {common.statement(verdict.fact)}", err=as_json)


@click.command()
@click.argument("id")
@click.argument("value", required=False)
@opened()
@click.option("--since", type=Date(), help="When it really became true.")
@_until
@click.option("--retire", is_flag=True, help="It was never true, and nothing takes its place.")
@options.as_json
def correct(
    admin: "MemoryAdmin",
    id: str,
    value: str | None,
    since: float | None,
    until: float | None,
    retire: bool,
    as_json: bool,
) -> None:
    """Put a wrong fact right, or retire it. For one that was true and has changed, use add."""
    from tierwise_core.memory.importing import entered

    if retire != ((value, since, until) == (None, None, None)):
        raise click.UsageError("give the right VALUE, --since or --until; or else --retire")
    [old] = admin.facts([id])
    with _editing(admin, [old], as_json) as ledger:
        if retire:
            ledger.retire(old.number)
        elif value is None and since is None and until is not None:
            ledger.end(old.number, until)
        else:
            times = old.true_from if since is None else since, old.expires if until is None else until
            words = old.subject, old.attribute, old.value if value is None else value
            ledger.correct(old.number, entered(old.owner, *words, *times))


@click.command()
@common.ids
@opened()
@options.as_json
def approve(admin: "MemoryAdmin", ids: Sequence[str], as_json: bool) -> None:
    """Sign off facts that wait."""
    with _editing(admin, facts := admin.facts(ids), as_json) as ledger:
        for fact in facts:
            ledger.approve(fact.number)


@click.command()
@common.ids
@opened()
@options.as_json
def reject(admin: "MemoryAdmin", ids: Sequence[str], as_json: bool) -> None:
    """Turn down facts that wait."""
    with _editing(admin, facts := admin.facts(ids), as_json) as ledger:
        for fact in facts:
            ledger.reject(fact.number)


@click.command()
@common.ids
@opened()
@click.option("--with", "audience", type=common.audiences, required=True, help="Who is to see them.")
@options.as_json
def share(admin: "MemoryAdmin", ids: Sequence[str], audience: Audience, as_json: bool) -> None:
    """Show facts to everyone in their project or tenant."""
    with _editing(admin, facts := admin.facts(ids), as_json) as ledger:
        for fact in facts:
            ledger.share(fact.number, audience)


@click.command()
@click.argument("edit")
@opened()
@options.as_json
def undo(admin: "MemoryAdmin", edit: str, as_json: bool) -> None:
    """Take back an edit, such as e12. `history` shows them."""
    with _editing(admin, admin.history(edit, "e"), as_json) as ledger:
        ledger.undo(number_of(edit, "e"))


@click.command("forget")
@common.ids
@opened()
@click.option("--yes", is_flag=True, help="Don't ask first.")
def forget_(admin: "MemoryAdmin", ids: Sequence[str], yes: bool) -> None:
    """Delete facts for good, with their history and their quotes in the archive."""
    from tierwise.memory.forgetting import forget

    facts = admin.facts(ids)
    if not yes:
        same = {(each.owner, each.key, folded(each.value)) for fact in facts for each in admin.history(fact.id)}
        theirs = believed(admin.store.versions(admin.store.around(facts)))
        doomed = [fact for fact in theirs if (fact.owner, fact.key, folded(fact.value)) in same]
        common.show_table(doomed, admin.now)
        click.confirm(f"Forget {counted(len(doomed), 'fact')} for good?", abort=True)
    gone = {fact.id: fact for fact in forget(admin.database, [fact.number for fact in facts])}
    say(f"Forgot {', '.join(gone)}.")


@contextlib.contextmanager
def _editing(admin: "MemoryAdmin", facts: Sequence[Fact], as_json: bool) -> "Iterator[OperatorLedger]":
    with admin.editing(admin.store.around(facts)) as ledger:
        yield ledger
    common.show_changes(ledger, as_json)


COMMANDS = [add, correct, approve, reject, share, undo, forget_]
