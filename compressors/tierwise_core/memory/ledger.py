"""Every edit of memory. Models and people propose; this decides.

A new value closes the old one of the same owner, subject and attribute, unless its evidence is older or less trusted.
Nothing is overwritten, so each edit can be seen and undone.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import structs

from tierwise_core.memory import screening
from tierwise_core.memory.facts import TRUST, Audience, Fact, Refused, believed, folded, in_order
from tierwise_core.memory.screening import Forgotten


class Verdict(NamedTuple):
    outcome: Literal["current", "past", "future", "pending", "known"]
    fact: Fact


class Ledger:
    """One tenant's facts, or some owners' part of them. `changed` is what the store must write."""

    def __init__(self, versions: Iterable[Fact], serial: int, now: float, forgotten: Forgotten) -> None:
        self.versions = {fact.version: fact for fact in versions}
        self.changed: dict[int, Fact] = {}
        self.serial, self.now, self.forgotten = serial, now, forgotten
        self._standing = {fact.number: fact for fact in believed(self.versions.values())}
        self._edit = 0

    @property
    def facts(self) -> list[Fact]:
        return list(self._standing.values())

    def get(self, number: int) -> Fact:
        if number not in self._standing:
            raise Refused(f"there is no fact f{number}")
        return self._standing[number]

    def propose(self, claim: Fact, hold: bool = False, corrects: int | None = None) -> Verdict:
        """With `hold` it waits for sign-off. `corrects` is a fact that was never true."""
        claim = screening.screened(claim, self.forgotten)
        wrong = None if corrects is None else self.get(corrects)
        if known := self._known(claim):
            return known
        doubt = self._doubt(claim, wrong) or ("every fact waits" if hold and claim.origin != "operator" else None)
        self._begin()
        if doubt:
            return Verdict("pending", self._record(claim, f"waits for sign-off: {doubt}", state="pending"))
        if wrong and wrong.state == "active":
            self._settle(self._record(wrong, "was wrong", state="retired"))
            if wrong.key == claim.key and wrong.true_from < claim.true_from:
                claim = structs.replace(claim, true_from=wrong.true_from)
        return self._verdict(self._settle(self._record(claim, f"recorded from {claim.source}")))

    def approve(self, number: int) -> Verdict:
        fact = self._in_state(number, "pending")
        return self._verdict(self._settle(self._record(fact, "approved", state="active")))

    def reject(self, number: int) -> Fact:
        return self._record(self._in_state(number, "pending"), "rejected", state="rejected")

    def retire(self, number: int, why: str = "was wrong") -> Fact:
        """The value before it stands again."""
        return self._settle(self._record(self._in_state(number, "active"), why, state="retired"))

    def end(self, number: int, at: float, why: str = "ended") -> Fact:
        fact = self._in_state(number, "active")
        if at < fact.true_from:
            raise Refused(f"{fact.id} can't end before it began")
        return self._settle(self._record(fact, why, expires=at))

    def share(self, number: int, audience: Audience) -> Verdict:
        """The operator's act, so it needs no further sign-off."""
        fact = self._in_state(number, "active")
        if (owner := fact.owner.widened(audience)) == fact.owner:
            raise Refused(f"{fact.id} is already shared with the {audience}")
        return self._verdict(self._settle(self._record(fact, f"shared with the {audience}", owner=owner), fact))

    def undo(self, edit: int) -> list[Fact]:
        made = [fact for fact in self.versions.values() if fact.edit == edit]
        if not made:
            raise Refused(f"there is no edit e{edit}")
        last = {fact.number: fact for fact in sorted(made, key=lambda fact: fact.version)}
        if later := [fact.id for fact in last.values() if not _same(fact, self._standing[fact.number])]:
            raise Refused(f"{later[0]} has been edited since; undo that first")
        self._begin()
        for number, fact in last.items():
            earlier = [old for old in self.versions.values() if old.number == number and old.edit < edit]
            restored = max(earlier, key=lambda old: old.version, default=structs.replace(fact, state="retired"))
            self._record(restored, f"e{edit} undone")
        return [self._settle(self._standing[number], fact) for number, fact in last.items()]

    def _known(self, claim: Fact) -> Verdict | None:
        for fact in self._alike(claim):
            same_words = folded(fact.quote) == folded(claim.quote)
            if folded(fact.value) != folded(claim.value):
                continue
            if fact.is_true(claim.true_from):
                if claim.expires not in (None, fact.expires) and not self._doubt(claim, fact):
                    return self._verdict(self.end(fact.number, claim.expires, f"ends, by {claim.source}"))
                return Verdict("known", fact)
            is_retold = same_words and fact.source == claim.source and fact.true_from == claim.true_from
            is_judged = fact.state != "active" and TRUST[claim.origin] <= TRUST[fact.origin] and same_words
            if claim.origin != "operator" and (
                is_retold or is_judged or (same_words and fact.source.node == claim.source.node != b"")
            ):
                return Verdict("known", fact)
        return None

    def _doubt(self, claim: Fact, wrong: Fact | None) -> str | None:
        if claim.origin == "operator":
            return None
        if not TRUST[claim.origin]:
            return f"it rests on {claim.origin} text"
        if claim.owner.audience != "user" and claim.origin != "document":
            return "it is to be shared"
        if wrong and wrong.owner != claim.owner:
            return f"it would change {wrong.id}, which is shared"
        if wrong and wrong.key[0] != claim.key[0] and folded(wrong.value) != folded(claim.value):
            return f"it would retire {wrong.id}, which is about something else"
        alike = [fact for fact in self._alike(claim) if fact.state == "active"]
        for fact in filter(None, (wrong, *(fact for fact in alike if fact.is_true(claim.true_from)))):
            if TRUST[fact.origin] > TRUST[claim.origin]:
                return f"it would replace {fact.id}, which the operator entered"
        # An old note that is met again looks like news, also to a colleague of the one who wrote it.
        for fact in (fact for fact in self._standing.values() if fact.state == "active" and fact.key == claim.key):
            is_over = (
                fact.true_until is not None and fact.true_until <= claim.true_from and fact.true_until != fact.expires
            )
            quotes = sorted((folded(fact.quote), folded(claim.quote)), key=len)
            if is_over and folded(fact.value) == folded(claim.value) and quotes[0] in quotes[1]:
                return f"it repeats the words of {fact.id}, which has been closed"
        return None

    def _alike(self, fact: Fact) -> list[Fact]:
        key = fact.key
        return sorted((f for f in self._standing.values() if f.owner == fact.owner and f.key == key), key=in_order)

    def _settle(self, fact: Fact, *others: Fact) -> Fact:
        """Ends each value where the next begins."""
        for changed in (fact, *others):
            line = [each for each in self._alike(changed) if each.state == "active"]
            for each, following in zip(line, [*line[1:], None], strict=False):
                ends = [end for end in (each.expires, following.true_from if following else None) if end is not None]
                if (until := min(ends, default=None)) != each.true_until:
                    why = f"closed by {following.id}" if following and until == following.true_from else "reopened"
                    self._record(each, each.why if each.edit == self._edit else why, true_until=until)
        return self._standing[fact.number]

    def _verdict(self, fact: Fact) -> Verdict:
        return Verdict("current" if fact.is_true(self.now) else "future" if fact.true_from > self.now else "past", fact)

    def _in_state(self, number: int, state: str) -> Fact:
        if (fact := self.get(number)).state != state:
            raise Refused(f"{fact.id} is {fact.state}, not {state}")
        self._begin()
        return fact

    def _begin(self) -> None:
        self._edit = self.serial + 1

    def _record(self, fact: Fact, why: str, **changes: object) -> Fact:
        old = self._standing.get(fact.number)
        if old and old.edit == self._edit:
            version = old.version
        else:
            version = self.serial = self.serial + 1
            if old:
                self.versions[old.version] = self.changed[old.version] = structs.replace(old, retired=self.now)
        stamps = {"number": fact.number or version, "version": version, "edit": self._edit, "recorded": self.now}
        new = structs.replace(fact, why=why, retired=None, **stamps, **changes)
        self.versions[version] = self.changed[version] = self._standing[new.number] = new
        return new


def _same(one: Fact, other: Fact) -> bool:
    return (one.owner, one.state, one.expires, one.true_until) == (
        other.owner,
        other.state,
        other.expires,
        other.true_until,
    )
