"""Turns what the operator typed into edits of the ledger."""

from collections.abc import Sequence

from tierwise.memory.admin import MemoryAdmin
from tierwise.memory.forgetting import saying_the_same
from tierwise_core.memory.facts import DAY, Fact, Owner, believed
from tierwise_core.memory.ledger import Verdict
from tierwise_core.memory.operator_ledger import OperatorLedger, entered


def add(
    ledger: OperatorLedger,
    owner: Owner,
    subject: str,
    attribute: str,
    value: str,
    since: float | None,
    until: float | None,
) -> Verdict:
    """Enters a fact. Today's date means now, since from midnight it would be older than this morning's talk."""
    midnight = ledger.now // DAY * DAY
    if since is None or since == midnight:
        since = ledger.now
    return ledger.propose(entered(owner, subject, attribute, value, since, until))


def correct(ledger: OperatorLedger, old: Fact, value: str | None, since: float | None, until: float | None) -> None:
    """Replaces what is given of a fact. An end alone means that it was true, and is over."""
    if value is None and since is None and until is not None:
        ledger.end(old.number, until)
        return
    if value is None:
        value = old.value
    if since is None:
        since = old.true_from
    if until is None:
        until = old.expires
    right = entered(old.owner, old.subject, old.attribute, value, since, until)
    ledger.correct(old.number, right)


def would_forget(admin: MemoryAdmin, facts: Sequence[Fact]) -> list[Fact]:
    """Returns all the facts that go if these are forgotten."""
    named = []
    for fact in facts:
        named += admin.history(fact.id)
    owners = admin.store.around(facts)
    theirs = believed(admin.store.versions(owners))
    return saying_the_same(theirs, named)
