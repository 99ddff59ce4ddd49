"""Erasing on request, for the command line and the inspector alike: conversations, and the facts that go with them."""

from collections.abc import Sequence
from typing import NamedTuple

from tierwise.archive.browse import Archive, Conversation, Filter
from tierwise.archive.tables.jobs import Jobs
from tierwise.archive.upkeep.erase import erase
from tierwise.common.names import spellings
from tierwise.memory.forgetting import erased_with, forget_erased
from tierwise.memory.store import FactStore
from tierwise_core.memory.facts import Fact


class Erased(NamedTuple):
    conversations: int
    facts: int
    hashes: int  # of facts that had been forgotten


class Erasure:
    """The conversations with these ids, or without ids all that is stored of those within the filter."""

    def __init__(self, archive: Archive, whose: Filter, ids: Sequence[str] = ()) -> None:
        self._database = archive.database
        self._store = FactStore(archive.database)
        self._people = None if ids else whose
        self.conversations: list[Conversation] = archive.chosen(whose, ids)
        self._ids = {conversation.id for conversation in self.conversations}

    def facts(self) -> list[Fact]:
        """Returns the latest version of each fact that would go."""
        versions = erased_with(self._database, self._ids, self._people)
        return list({fact.number: fact for fact in versions}.values())

    def hashes(self) -> int:
        """Counts the hashes of forgotten facts that would go, since they are stored under their owners' names."""
        return 0 if self._people is None else self._store.count_forgotten(self._people)

    def carry_out(self, at: float) -> Erased:
        """Erases the facts first, since a run that is interrupted finds them again by their conversations."""
        facts = forget_erased(self._database, self._ids, self._people)
        hashes = self.hashes()
        if self._people is not None:
            self._erase_names(self._people)
        return Erased(erase(self._database, self._ids, at), facts, hashes)

    def _erase_names(self, people: Filter) -> None:
        """Deletes the rows that name these people and belong to no conversation or fact.

        Someone who comes back after that is a stranger, so what they had asked us to forget is no longer barred.
        """
        self._store.erase_forgotten(people)
        if people.tenant is not None and people == Filter(tenant=people.tenant):
            for tenant in spellings(people.tenant):
                self._store.erase_revision(tenant)
                Jobs(self._database).erase_spending(tenant)
