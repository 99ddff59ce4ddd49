"""Measures what each policy's prompt still showed of all that the agent needed for one request."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tierwise.commands.replay.evidence import Evidence, Lost, Used
from tierwise.commands.replay.needs import Needs
from tierwise.commands.replay.policies import direct
from tierwise.commands.replay.requests import Block, RecordedHistory, RecordedRequest
from tierwise.commands.replay.searching import Need, Shelf
from tierwise_core.common.tool_roles import Vocabulary


class Lacking(NamedTuple):
    """What one prompt no longer showed."""

    lost: Lost
    needs: Counter[str]  # by kind

    @property
    def calls_for_recall(self) -> bool:
        """Whether the model could not have written its next action without fetching something back."""
        return bool(self.needs["names"] or self.needs["edit"])


class Wanted(NamedTuple):
    """All that the agent needed for one request."""

    used: Used
    needs: list[Need]
    shelf: Shelf

    def by_kind(self) -> Counter[str]:
        counts = Counter(need.kind for need in self.needs)
        counts["names"] = len(self.used.names)
        return counts

    def lacking_in(self, blocks: Sequence[Block]) -> Lacking:
        lost = self.used.missing_from(blocks)
        prompt = self.shelf.readables(blocks)
        unmet = Counter(need.kind for need in self.needs if not need.is_met(prompt))
        unmet["names"] = lost.names
        return Lacking(lost, unmet)


class Sight:
    """Follows one trace. Its requests must come in order."""

    def __init__(self, recorded: RecordedHistory, vocabulary: Vocabulary) -> None:
        self._evidence = Evidence(recorded.system)
        self._needs = Needs(recorded.history, vocabulary)
        self._shelf = Shelf()

    def wanted_by(self, request: RecordedRequest) -> Wanted:
        """Returns a request's needs, but for those that even a direct call would not have met."""
        whole = self._shelf.readables(direct(request).blocks)
        needs = self._needs.at(len(request.history))
        met = [need for need in needs if need.is_met(whole)]
        return Wanted(self._evidence.used_after(request), met, self._shelf)
