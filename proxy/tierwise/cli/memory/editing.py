"""tierwise memory add, correct, approve, reject, share, undo and forget"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from tierwise.cli import options
from tierwise.cli.memory import flags, printing
from tierwise.cli.memory.flags import Date, with_memory
from tierwise.cli.memory.printing import say
from tierwise.common.amounts import counted
from tierwise_core.memory.facts import Audience, Fact, number_of

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin
    from tierwise_core.memory.operator_ledger import OperatorLedger

_until = click.option("--until", type=Date(), help="The first day on which it is no longer true.")


@click.command()
@click.argument("subject")
@click.argument("attribute")
@click.argument("value")
@with_memory(create=True)
@click.option("--since", type=Date(), help="When it became true. Default: now.")
@_until
@flags.share
@options.as_json
def add(
    admin: "MemoryAdmin",
    subject: str,
    attribute: str,
    value: str,
    since: float | None,
    until: float | None,
    share: Audience | None,
    as_json: bool,
) -> None:
    """Add a fact, which ends the value before it.

    For example: tierwise memory add "Acme renewal" owner Priya
    """
    from tierwise.memory import editing

    owner = admin.owner(share)
    with admin.editing([owner]) as ledger:
        verdict = editing.add(ledger, owner, subject, attribute, value, since, until)
    printing.show_changes(ledger, as_json)
    if verdict.outcome == "known":
        say(f"Already known: {printing.statement(verdict.fact)}", err=as_json)


@click.command()
@click.argument("id")
@click.argument("value", required=False)
@with_memory()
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
    from tierwise.memory import editing

    has_changes = any(given is not None for given in (value, since, until))
    if retire == has_changes:
        raise click.UsageError("give the right VALUE, --since or --until; or else --retire")
    [old] = admin.facts([id])
    with _editing(admin, [old], as_json) as ledger:
        if retire:
            ledger.retire(old.number)
        else:
            editing.correct(ledger, old, value, since, until)


@click.command()
@flags.ids
@with_memory()
@options.as_json
def approve(admin: "MemoryAdmin", ids: Sequence[str], as_json: bool) -> None:
    """Approve facts that wait for sign-off."""
    facts = admin.facts(ids)
    with _editing(admin, facts, as_json) as ledger:
        for number in sorted(fact.number for fact in facts):  # a later one may correct an earlier one
            ledger.approve(number)


@click.command()
@flags.ids
@with_memory()
@options.as_json
def reject(admin: "MemoryAdmin", ids: Sequence[str], as_json: bool) -> None:
    """Reject facts that wait for sign-off."""
    facts = admin.facts(ids)
    with _editing(admin, facts, as_json) as ledger:
        for fact in facts:
            ledger.reject(fact.number)


@click.command()
@flags.ids
@with_memory()
@click.option("--with", "audience", type=flags.audiences, required=True, help="Who is to see them.")
@options.as_json
def share(admin: "MemoryAdmin", ids: Sequence[str], audience: Audience, as_json: bool) -> None:
    """Show facts to everyone in their project or tenant."""
    facts = admin.facts(ids)
    with _editing(admin, facts, as_json) as ledger:
        for fact in facts:
            ledger.share(fact.number, audience)


@click.command()
@click.argument("edit")
@with_memory()
@options.as_json
def undo(admin: "MemoryAdmin", edit: str, as_json: bool) -> None:
    """Take back an edit, such as e12. `history` shows them."""
    versions = admin.history(edit, "e")
    with _editing(admin, versions, as_json) as ledger:
        ledger.undo(number_of(edit, "e"))


@click.command("forget")
@flags.ids
@with_memory()
@click.option("--yes", is_flag=True, help="Don't ask first.")
def forget_(admin: "MemoryAdmin", ids: Sequence[str], yes: bool) -> None:
    """Delete facts for good. Their history goes too, and so do their quotes in the archive."""
    from tierwise.memory import editing
    from tierwise.memory.forgetting import forget

    facts = admin.facts(ids)
    if not yes:
        doomed = editing.would_forget(admin, facts)
        printing.show_table(doomed, admin.now)
        click.confirm(f"Forget {counted(len(doomed), 'fact')} for good?", abort=True)
    versions = forget(admin.database, [fact.number for fact in facts])
    gone = dict.fromkeys(fact.id for fact in versions)
    say(f"Forgot {', '.join(gone)}.")


@contextlib.contextmanager
def _editing(admin: "MemoryAdmin", facts: Sequence[Fact], as_json: bool) -> "Iterator[OperatorLedger]":
    """Yields the ledger that holds these facts, and prints its changes once they are stored."""
    with admin.editing(admin.store.around(facts)) as ledger:
        yield ledger
    printing.show_changes(ledger, as_json)


COMMANDS = [add, correct, approve, reject, share, undo, forget_]
