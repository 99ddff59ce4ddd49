"""Whose words each fact holds, so that erasing a user or a project finds what has been shared from there."""

from collections.abc import Iterable

from tierwise_core.memory.facts import Fact, Owner


def speakers(versions: Iterable[Fact]) -> dict[int, Owner]:
    """Returns each fact's speaker by its number. What the operator has entered for a whole tenant has none."""
    oldest_first = sorted(versions, key=lambda fact: fact.version)
    # Format 1 noted no speaker, but a personal fact shows whose its conversation was.
    of_conversations = {}
    for fact in oldest_first:
        if fact.source.conversation and fact.owner.audience == "user":
            of_conversations[fact.source.conversation] = fact.owner
    found: dict[int, Owner] = {}
    for fact in oldest_first:
        speaker = fact.speaker or of_conversations.get(fact.source.conversation)
        if not speaker and fact.origin == "operator" and fact.amends:
            speaker = found.get(fact.amends)  # the operator's correction keeps some of the words
        if not speaker and fact.owner.audience != "tenant":
            speaker = fact.owner
        if speaker:
            found.setdefault(fact.number, speaker)
    return found
