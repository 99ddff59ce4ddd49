"""The edits that only the operator makes: entering a fact, correcting one, and restoring versions from an export."""

from collections.abc import Sequence

from msgspec import structs

from tierwise_core.memory import screening
from tierwise_core.memory.facts import Fact, Owner, Refused, Source
from tierwise_core.memory.ledger import Ledger, Verdict
from tierwise_core.memory.speakers import speakers


def entered(owner: Owner, subject: str, attribute: str, value: str, since: float, until: float | None) -> Fact:
    """Makes a fact of the operator's own words, which serve as its quote."""
    return Fact(
        owner=owner,
        subject=subject,
        attribute=attribute,
        value=value,
        quote=f"{subject} {attribute}: {value}",
        origin="operator",
        source=Source(),
        true_from=since,
        expires=until,
    )


class OperatorLedger(Ledger):
    """A copy of a ledger that also takes the operator's edits."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.versions.values(), ledger.serial, ledger.now, ledger.forgotten)

    def correct(self, number: int, claim: Fact) -> Verdict:
        """Replaces a wrong fact in one edit. Unlike a model's correction, it may change only the spelling or dates."""
        claim = screening.screened(claim, self.forgotten)
        wrong = self.get(number)
        if wrong.state not in ("active", "pending"):
            raise Refused(f"{wrong.id} is already {wrong.state}")
        self._begin_edit()
        self._withdraw(wrong)
        speaker = speakers(self.versions.values()).get(number)
        right = self._record(claim, f"corrects {wrong.id}", corrects=number, speaker=speaker)
        return self._verdict(self._settle(right))

    def restore(self, versions: Sequence[Fact]) -> None:
        """Takes over versions that were recorded elsewhere, and whose numbers are free here."""
        for fact in versions:
            old = self._latest.get(fact.number)
            if old and old.retired is None:
                self._put(structs.replace(old, retired=fact.recorded))
            self._put(fact)
            self._latest[fact.number] = fact
            self.serial = max(self.serial, fact.version)
        self._begin_edit()
        one_of_each_timeline = {(fact.owner, fact.key): fact for fact in self.changed.values()}
        for fact in one_of_each_timeline.values():
            self._settle(fact)
