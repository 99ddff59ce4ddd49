"""Every edit of memory. Models and people propose; this decides.

A new value closes the old one of the same owner, subject and attribute, unless its evidence is older or less trusted.
Nothing is overwritten, so each edit can be seen and undone.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import structs

from tierwise_core.memory import judging, screening
from tierwise_core.memory.facts import MERGED, Audience, Fact, Refused
from tierwise_core.memory.screening import Forgotten
from tierwise_core.memory.timelines import Timelines

_OPEN = ("active", "pending")  # the states in which a fact can still be found wrong
_ALL_WAIT = "every fact waits"


class Verdict(NamedTuple):
    """What became of a fact that was put to the ledger."""

    outcome: Literal["current", "past", "future", "pending", "known"]
    fact: Fact


class Ledger(Timelines):
    """Timelines with the edits that can be made to them."""

    def __init__(self, versions: Iterable[Fact], serial: int, now: float, forgotten: Forgotten) -> None:
        super().__init__(versions, serial, now)
        self.forgotten = forgotten

    def propose(self, claim: Fact, hold: bool = False, corrects: int | None = None) -> Verdict:
        """Records a claim, unless it is known. It waits for sign-off if it is in doubt, or with `hold`.

        `corrects` is the number of a fact that was never true.
        """
        claim = screening.screened(claim, self.forgotten)
        same = judging.standing(self, claim)
        wrong = None if corrects is None else self.get(corrects)
        if wrong and (wrong is same or wrong.state not in _OPEN):
            wrong = None
        ended = None if wrong else same
        if ended and claim.expires in (None, ended.expires):
            return Verdict("known", ended)
        claim = structs.replace(claim, corrects=_number(wrong), ends=_number(ended))
        if repeated := judging.with_same_evidence(self, claim, same):
            return Verdict("known", repeated)
        doubt = judging.doubt(self, claim, wrong or ended)
        if hold and not doubt and claim.origin != "operator":
            doubt = _ALL_WAIT
        # The date of a fact that waits is in doubt too, so only a claim that waits may take it.
        if wrong and (doubt or wrong.state == "active"):
            claim = _in_place_of(claim, wrong)

        if doubt:
            return self._hold(claim, doubt)
        self._begin_edit()
        if ended:
            return self._end_by(claim, ended)
        if wrong:
            self._withdraw(wrong)
        recorded = self._record(claim, f"recorded from {claim.source}")
        return self._verdict(self._settle(recorded))

    def hold_end(self, claim: Fact, fact: Fact) -> Verdict:
        """Records a claim that a fact is over, to wait for sign-off."""
        claim = screening.screened(claim, self.forgotten)
        if repeated := judging.with_same_evidence(self, claim, fact):
            return Verdict("known", repeated)
        return self._hold(claim, judging.doubt(self, claim, fact) or _ALL_WAIT)

    def approve(self, number: int) -> Verdict:
        """Does what `propose` would have done if the claim had not had to wait."""
        claim = self._begin_edit_of(number, "pending")
        amended = self._amended(claim)
        if claim.ends:
            return self._approve_end(claim, amended)
        if not amended and not claim.corrects and (same := judging.standing(self, claim)):
            return self._merge(claim, same)
        if amended and amended.state in _OPEN:
            claim = _in_place_of(claim, amended)
        while amended and amended.state in _OPEN:
            self._withdraw(amended)
            # A correction that never got its turn has still shown the fact before it to be wrong.
            is_correction = amended.state == "pending" and not amended.ends
            amended = self._amended(amended) if is_correction else None
        approved = self._record(claim, "approved", state="active")
        return self._verdict(self._settle(approved))

    def reject(self, number: int) -> Fact:
        fact = self._begin_edit_of(number, "pending")
        return self._record(fact, "rejected", state="rejected")

    def retire(self, number: int, why: str = "was wrong") -> Fact:
        """Withdraws a fact that was never true, so that the value before it stands again."""
        fact = self._begin_edit_of(number, "active")
        retired = self._record(fact, why, state="retired")
        return self._settle(retired)

    def end(self, number: int, at: float, why: str = "ended") -> Fact:
        """Records when a fact stops being true."""
        fact = self._begin_edit_of(number, "active")
        if at < fact.true_from:
            raise Refused(f"{fact.id} can't end before it began")
        ended = self._record(fact, why, expires=at)
        return self._settle(ended)

    def share(self, number: int, audience: Audience) -> Verdict:
        """Gives a fact to its project or tenant. Only the operator does that, so it needs no further sign-off."""
        fact = self._begin_edit_of(number, "active")
        owner = fact.owner.widened(audience)
        if owner == fact.owner:
            raise Refused(f"{fact.id} is already shared with the {audience}")
        shared = self._record(fact, f"shared with the {audience}", owner=owner)
        return self._verdict(self._settle(shared, fact))

    def undo(self, edit: int) -> list[Fact]:
        """Puts each fact that an edit touched back as it was, in a new edit."""
        made = {}
        for version in sorted(self.versions):
            fact = self.versions[version]
            if fact.edit == edit:
                made[fact.number] = fact
        if not made:
            raise Refused(f"there is no edit e{edit}")
        for number, fact in made.items():
            if _editable_part(fact) != _editable_part(self._latest[number]):
                raise Refused(f"{fact.id} has been edited since; undo that first")
        self._begin_edit()
        for fact in made.values():
            self._record(self._before(fact), f"e{edit} undone")
        restored = []
        for number, fact in made.items():
            restored.append(self._settle(self._latest[number], fact))
        return restored

    def _before(self, fact: Fact) -> Fact:
        """Returns a fact as it was before the edit that made this version; retired, if that edit brought it."""
        for version in sorted(self.versions, reverse=True):
            old = self.versions[version]
            if old.number == fact.number and old.edit < fact.edit:
                return old
        return structs.replace(fact, state="retired")

    def _hold(self, claim: Fact, doubt: str) -> Verdict:
        """Records a claim that waits, with a reason that also tells what else an approval would change."""
        why = f"waits for sign-off: {doubt}"
        if claim.ends:
            why += f"; it ends f{claim.ends}"
        if claim.corrects:
            why += f"; it corrects f{claim.corrects}"
        self._begin_edit()
        return Verdict("pending", self._record(claim, why, state="pending"))

    def _amended(self, claim: Fact) -> Fact | None:
        """Returns the fact that a claim corrects or ends, unless that has been deleted."""
        first = self.versions.get(claim.number, claim)
        return self._latest.get(first.amends or 0)

    def _withdraw(self, wrong: Fact) -> None:
        state = "retired" if wrong.state == "active" else "rejected"
        self._settle(self._record(wrong, "was wrong", state=state))

    def _approve_end(self, claim: Fact, ended: Fact | None) -> Verdict:
        if ended is None or ended.state != "active":
            ended = judging.standing(self, claim)  # it may have been entered again, with other dates
        if ended:
            return self._merge(claim, ended)
        return Verdict("past", self._record(claim, "approved, with nothing left to end", state="retired"))

    def _merge(self, claim: Fact, same: Fact) -> Verdict:
        """Approves a claim that brings nothing to a fact, or only its end."""
        self._record(claim, MERGED + same.id, state="retired")
        if claim.expires in (None, same.expires):
            return Verdict("known", same)
        return self._end_by(claim, same)

    def _end_by(self, claim: Fact, fact: Fact) -> Verdict:
        ended = self._record(fact, f"ends, by {claim.source}", expires=claim.expires)
        return self._verdict(self._settle(ended))

    def _verdict(self, fact: Fact) -> Verdict:
        if fact.is_true(self.now):
            return Verdict("current", fact)
        if fact.true_from > self.now:
            return Verdict("future", fact)
        return Verdict("past", fact)


def _number(fact: Fact | None) -> int | None:
    return fact.number if fact else None


def _in_place_of(claim: Fact, wrong: Fact) -> Fact:
    """Returns a correction that begins when the wrong value did, if it is of the same subject and attribute."""
    if wrong.key != claim.key:
        return claim
    return structs.replace(claim, true_from=min(wrong.true_from, claim.true_from))


def _editable_part(fact: Fact) -> object:
    return fact.owner, fact.state, fact.expires, fact.true_until
