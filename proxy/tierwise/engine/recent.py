"""The entries of the last few requests, from which a conversation goes on while the archive fails."""

from collections.abc import Set
from typing import NamedTuple

from tierwise.archive.filing import lookalikes
from tierwise.archive.store import Branch, Entry
from tierwise.common.scope import Scope
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.format2 import Place

_MOST_ENTRIES = 400
_ANYONE = b""


class _Kept(NamedTuple):
    entry: Entry
    place: Place
    scope: Scope


class Recent:
    def __init__(self) -> None:
        self._entries: BoundedCache[bytes, _Kept] = BoundedCache(2 * _MOST_ENTRIES)

    def remember(self, branch: Branch, entry: Entry) -> None:
        """Keeps the entry of a request that a branch repeats whole."""
        length = entry.state.length
        if length and branch.nodes[length - 1] == entry.node:
            for persona in (branch.persona, _ANYONE):
                self._entries.put(branch.trails[length - 1] + persona, _Kept(entry, branch.place, branch.scope))

    def find(self, branch: Branch) -> Entry | None:
        """Returns the entry of the longest prefix, unless that may be a look-alike's, and moves the branch there."""
        found = self._longest(branch, branch.persona)
        if anyones := self._longest(branch, _ANYONE):
            entry = anyones.entry
            if found is None:
                is_its_own = entry.number > 1 and lookalikes.has_told(branch.history, entry.state.length)
            else:
                is_its_own = entry.conversation == found.entry.conversation
            if is_its_own:
                found = anyones
        if found is None:
            branch.move(branch.own_place)
            return None
        branch.move(found.place)
        return found.entry

    def release(self, erased: Set[Scope]) -> None:
        self._entries.drop_where(lambda kept: kept.scope in erased)

    def _longest(self, branch: Branch, persona: bytes) -> _Kept | None:
        return next(filter(None, (self._entries.get(trail + persona) for trail in reversed(branch.trails))), None)
