"""Every edit of memory. Models and people propose; this decides.

A new value closes the old one of the same owner, subject and attribute, unless its evidence is older or less trusted.
Nothing is overwritten, so each edit can be seen and undone.
"""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Literal, NamedTuple

from msgspec import structs

from tierwise_core.memory import screening
from tierwise_core.memory.facts import TRUST, Audience, Fact, Refused, State, believed, folded, in_order
from tierwise_core.memory.screening import Forgotten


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
        wrong = None if corrects is None else self.get(corrects)
        if known := self._known(claim):
            return known
        doubt = self._doubt(claim, wrong)
        if hold and not doubt and claim.origin != "operator":
            doubt = "every fact waits"
        self._begin_edit()
        if doubt:
            waiting = self._record(claim, f"waits for sign-off: {doubt}", state="pending")
            return Verdict("pending", waiting)
        if wrong and wrong.state == "active":
            self._settle(self._record(wrong, "was wrong", state="retired"))
            if wrong.key == claim.key and wrong.true_from < claim.true_from:
                claim = structs.replace(claim, true_from=wrong.true_from)
        recorded = self._record(claim, f"recorded from {claim.source}")
        return self._verdict(self._settle(recorded))

    def approve(self, number: int) -> Verdict:
        fact = self._begin_edit_of(number, "pending")
        approved = self._record(fact, "approved", state="active")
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

    def _known(self, claim: Fact) -> Verdict | None:
        """Returns a verdict if the ledger has this fact already. The claim may still bring news of its end."""
        for fact in self.timeline(claim):
            if not fact.has_value_of(claim):
                continue
            if fact.is_true(claim.true_from):
                end = claim.expires
                if end is not None and end != fact.expires and not self._doubt(claim, fact):
                    ended = self.end(fact.number, end, f"ends, by {claim.source}")
                    return self._verdict(ended)
                return Verdict("known", fact)
            if _is_same_evidence(claim, fact):
                return Verdict("known", fact)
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
