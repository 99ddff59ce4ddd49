"""Every edit of memory. Models and people propose; this decides.

A new value closes the old one of the same owner, subject and attribute, unless its evidence is older or less trusted.
Nothing is overwritten, so each edit can be seen and undone.
"""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Literal, NamedTuple

from msgspec import structs

from tierwise_core.memory import screening
from tierwise_core.memory.facts import MERGED, TRUST, Audience, Fact, Refused, State, believed, folded, in_order
from tierwise_core.memory.screening import Forgotten

_OPEN = ("active", "pending")  # the states in which a fact can still be found wrong
_ALL_WAIT = "every fact waits"


class Verdict(NamedTuple):
    """What became of a fact that was put to the ledger."""

    outcome: Literal["current", "past", "future", "pending", "known"]
    fact: Fact


class Ledger:
    """One tenant's facts, or some owners' part of them. `changed` is what the store must write."""

    def __init__(self, versions: Iterable[Fact], serial: int, now: float, forgotten: Forgotten) -> None:
        self.versions = {fact.version: fact for fact in versions}
        self.changed: dict[int, Fact] = {}
        self.serial = serial  # the last number that was given to a version
        self.now = now
        self.forgotten = forgotten
        latest = believed(self.versions.values())
        self._latest = {fact.number: fact for fact in latest}
        self._edit = 0

    @property
    def facts(self) -> list[Fact]:
        """The latest version of each fact."""
        return list(self._latest.values())

    def get(self, number: int) -> Fact:
        if number not in self._latest:
            raise Refused(f"there is no fact f{number}")
        return self._latest[number]

    def propose(self, claim: Fact, hold: bool = False, corrects: int | None = None) -> Verdict:
        """Records a claim, unless it is known. It waits for sign-off if it is in doubt, or with `hold`.

        `corrects` is the number of a fact that was never true.
        """
        claim = screening.screened(claim, self.forgotten)
        same = self._standing(claim)
        wrong = None if corrects is None else self.get(corrects)
        if wrong and (wrong is same or wrong.state not in _OPEN):
            wrong = None
        ended = None if wrong else same
        if ended and claim.expires in (None, ended.expires):
            return Verdict("known", ended)
        claim = structs.replace(claim, corrects=_number(wrong), ends=_number(ended))
        if repeated := self._with_same_evidence(claim, same):
            return Verdict("known", repeated)
        doubt = self._doubt(claim, wrong or ended)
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
        if repeated := self._with_same_evidence(claim, fact):
            return Verdict("known", repeated)
        return self._hold(claim, self._doubt(claim, fact) or _ALL_WAIT)

    def approve(self, number: int) -> Verdict:
        """Does what `propose` would have done if the claim had not had to wait."""
        claim = self._begin_edit_of(number, "pending")
        amended = self._amended(claim)
        if claim.ends:
            return self._approve_end(claim, amended)
        if not amended and not claim.corrects and (same := self._standing(claim)):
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
            ended = self._standing(claim)  # it may have been entered again, with other dates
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

    def _standing(self, claim: Fact) -> Fact | None:
        """Returns the fact that has a claim's value at its start, and would whatever else is approved."""
        standing = None
        for fact in self.timeline(claim):
            if not fact.has_value_of(claim):
                if fact.state == "pending" and not fact.ends and fact.true_from <= claim.true_from:
                    standing = None
            elif fact.is_true(claim.true_from):
                standing = fact
        return standing

    def _with_same_evidence(self, claim: Fact, standing: Fact | None) -> Fact | None:
        """Returns the fact that was recorded or judged on the same words, unless the claim adds a correction."""
        for fact in self.timeline(claim):
            if fact is standing or not fact.has_value_of(claim) or not _is_same_evidence(claim, fact):
                continue
            if fact.state != "pending" or claim.corrects in (None, fact.corrects, fact.number):
                return fact
        return None

    def _doubt(self, claim: Fact, wrong: Fact | None) -> str | None:
        """Returns the reason why a claim has to wait for sign-off, if there is one."""
        if claim.origin == "operator":
            return None
        if not TRUST[claim.origin]:
            return f"it rests on {claim.origin} text"
        if claim.owner.audience != "user" and claim.origin != "document":
            return "it is to be shared"
        replaced = [fact for fact in self.timeline(claim) if fact.is_true(claim.true_from)]
        if wrong:
            if wrong.owner != claim.owner:
                return f"it would change {wrong.id}, which is shared"
            is_same_subject = wrong.key[0] == claim.key[0]
            if not is_same_subject and not wrong.has_value_of(claim):
                return f"it would retire {wrong.id}, which is about something else"
            replaced.insert(0, wrong)
        for fact in replaced:
            if TRUST[fact.origin] > TRUST[claim.origin]:
                return f"it would replace {fact.id}, which the operator entered"
        # An old note that is met again looks like news, also to a colleague of the one who wrote it.
        for fact in self._latest.values():
            if _repeats_closed(claim, fact):
                return f"it repeats the words of {fact.id}, which has been closed"
        return None

    def timeline(self, fact: Fact) -> list[Fact]:
        """Returns the facts with the same owner, subject and attribute as this one, oldest first."""
        key = fact.key
        found = []
        for other in self._latest.values():
            if other.owner == fact.owner and other.key == key:
                found.append(other)
        return sorted(found, key=in_order)

    def _settle(self, fact: Fact, *others: Fact) -> Fact:
        """Ends each value on these facts' timelines where the next begins, and returns the first fact as it then is."""
        for changed in (fact, *others):
            active = [each for each in self.timeline(changed) if each.state == "active"]
            for each, following in zip_longest(active, active[1:]):
                self._set_end(each, following)
        return self._latest[fact.number]

    def _set_end(self, fact: Fact, following: Fact | None) -> None:
        until = fact.expires
        why = "reopened"
        if following and (until is None or following.true_from <= until):
            until = following.true_from
            why = f"closed by {following.id}"
        if until == fact.true_until:
            return
        if fact.edit == self._edit:
            why = fact.why
        self._record(fact, why, true_until=until)

    def _verdict(self, fact: Fact) -> Verdict:
        if fact.is_true(self.now):
            return Verdict("current", fact)
        if fact.true_from > self.now:
            return Verdict("future", fact)
        return Verdict("past", fact)

    def _begin_edit(self) -> None:
        self._edit = self.serial + 1

    def _begin_edit_of(self, number: int, state: State) -> Fact:
        """Begins an edit of a fact, which has to be in that state."""
        fact = self.get(number)
        if fact.state != state:
            raise Refused(f"{fact.id} is {fact.state}, not {state}")
        self._begin_edit()
        return fact

    def _record(self, fact: Fact, why: str, **changes: object) -> Fact:
        """Records a new version of a fact. One edit makes at most one version of each."""
        old = self._latest.get(fact.number)
        if old and old.edit == self._edit:
            version = old.version
        else:
            self.serial += 1
            version = self.serial
            if old:
                self._put(structs.replace(old, retired=self.now))
        new = structs.replace(
            fact,
            number=fact.number or version,
            version=version,
            edit=self._edit,
            why=why,
            recorded=self.now,
            retired=None,
            **changes,
        )
        self._put(new)
        self._latest[new.number] = new
        return new

    def _put(self, fact: Fact) -> None:
        self.versions[fact.version] = fact
        self.changed[fact.version] = fact


def _number(fact: Fact | None) -> int | None:
    return fact.number if fact else None


def _in_place_of(claim: Fact, wrong: Fact) -> Fact:
    """Returns a correction that begins when the wrong value did, if it is of the same subject and attribute."""
    if wrong.key != claim.key:
        return claim
    return structs.replace(claim, true_from=min(wrong.true_from, claim.true_from))


def _is_same_evidence(claim: Fact, fact: Fact) -> bool:
    """Tells whether a claim only brings again the words that a fact was recorded or judged on."""
    if claim.origin == "operator" or folded(fact.quote) != folded(claim.quote):
        return False
    if fact.source == claim.source and fact.true_from == claim.true_from:
        return True
    if fact.source.node and fact.source.node == claim.source.node:
        return True
    return fact.state != "active" and TRUST[claim.origin] <= TRUST[fact.origin]


def _repeats_closed(claim: Fact, fact: Fact) -> bool:
    """Tells whether a claim has the value and the words of a fact that a newer value had closed by then."""
    if fact.state != "active" or fact.true_until is None or fact.true_until == fact.expires:
        return False
    if claim.true_from < fact.true_until:
        return False
    if fact.key != claim.key or not fact.has_value_of(claim):
        return False
    old_words = folded(fact.quote)
    new_words = folded(claim.quote)
    return old_words in new_words or new_words in old_words


def _editable_part(fact: Fact) -> object:
    return fact.owner, fact.state, fact.expires, fact.true_until
