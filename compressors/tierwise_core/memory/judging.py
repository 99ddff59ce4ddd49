"""How a claim stands to the facts that are recorded: whether it is known already, and whether it has to wait."""

from tierwise_core.memory.facts import TRUST, Fact, folded
from tierwise_core.memory.timelines import Timelines


def standing(timelines: Timelines, claim: Fact) -> Fact | None:
    """Returns the fact that has a claim's value at its start, and would whatever else is approved."""
    found = None
    for fact in timelines.timeline(claim):
        if not fact.has_value_of(claim):
            if fact.state == "pending" and not fact.ends and fact.true_from <= claim.true_from:
                found = None
        elif fact.is_true(claim.true_from):
            found = fact
    return found


def with_same_evidence(timelines: Timelines, claim: Fact, other_than: Fact | None) -> Fact | None:
    """Returns the fact that was recorded or judged on the same words, unless the claim adds a correction."""
    for fact in timelines.timeline(claim):
        if fact is other_than or not fact.has_value_of(claim) or not _is_same_evidence(claim, fact):
            continue
        if fact.state != "pending" or claim.corrects in (None, fact.corrects, fact.number):
            return fact
    return None


def doubt(timelines: Timelines, claim: Fact, wrong: Fact | None) -> str | None:
    """Returns the reason why a claim has to wait for sign-off, if there is one."""
    if claim.origin == "operator":
        return None
    if not TRUST[claim.origin]:
        return f"it rests on {claim.origin} text"
    if claim.owner.audience != "user" and claim.origin != "document":
        return "it is to be shared"
    replaced = [fact for fact in timelines.timeline(claim) if fact.is_true(claim.true_from)]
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
    for fact in timelines.facts:
        if _repeats_closed(claim, fact):
            return f"it repeats the words of {fact.id}, which has been closed"
    return None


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
