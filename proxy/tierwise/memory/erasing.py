"""Erasing on request, for the command line and the inspector alike: conversations, and the facts that go with them."""

from collections.abc import Sequence
from typing import NamedTuple

from tierwise.archive.browse import Archive, Conversation, Filter
from tierwise.archive.upkeep.erase import erase
from tierwise.memory.forgetting import erased_with, forget_erased
from tierwise_core.memory.facts import Fact


class Erased(NamedTuple):
    conversations: int
    facts: int


class Erasure:
    """The conversations with these ids, or without ids all that is stored of those within the filter."""

    def __init__(self, archive: Archive, whose: Filter, ids: Sequence[str] = ()) -> None:
        self._database = archive.database
        self._people = None if ids else whose
        self.conversations: list[Conversation] = archive.chosen(whose, ids)
        self._ids = {conversation.id for conversation in self.conversations}

    def facts(self) -> list[Fact]:
        """Returns the latest version of each fact that would go."""
        versions = erased_with(self._database, self._ids, self._people)
        return list({fact.number: fact for fact in versions}.values())

    def carry_out(self, at: float) -> Erased:
        """The facts go first, since a run that is interrupted finds them again by their conversations."""
        facts = forget_erased(self._database, self._ids, self._people)
        return Erased(erase(self._database, self._ids, at), facts)
