"""A cache for what live conversations need at each request, which takes only as much room as they have needed.

A cache of one fixed size does badly both ways. It fills up with conversations that have ended, and once the live ones
don't fit, each pushes out the one whose turn is next, so that none is ever found.
"""

import threading
from array import array
from collections import OrderedDict
from dataclasses import dataclass
from typing import Generic

from tierwise_core.common.caches import Key, Value

_NEVER = 0  # as a time of use
_SLOTS = 65_536  # for dropped keys, of 16 bytes each


@dataclass(slots=True)
class _Entry(Generic[Value]):
    value: Value
    weight: int
    used: int  # by the cache's own count of uses


class _Dropped:
    """When dropped keys were last used. Its size is fixed, so a key may push another out."""

    def __init__(self) -> None:
        self._hashes = array("q", [0]) * _SLOTS
        self._used = array("q", [_NEVER]) * _SLOTS

    def note(self, key: object, used: int) -> None:
        slot = hash(key) % _SLOTS
        self._hashes[slot] = hash(key)
        self._used[slot] = used

    def last_use(self, key: object) -> int:
        slot = hash(key) % _SLOTS
        return self._used[slot] if self._hashes[slot] == hash(key) else _NEVER


class WorkingSet(Generic[Key, Value]):
    """Holds a total weight of `least`, and grows towards `most` as dropped keys come back. Threads may share it.

    At its largest it keeps what it has, and turns away a key that comes back after a longer time than all of those.
    """

    def __init__(self, least: int, most: int) -> None:
        self.weight = 0
        self._room = least
        self._most = most
        self._entries: OrderedDict[Key, _Entry[Value]] = OrderedDict()  # the least recently used first
        self._dropped = _Dropped()
        self._uses = _NEVER
        self._lock = threading.Lock()

    def get(self, key: Key) -> Value | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._uses += 1
            entry.used = self._uses
            self._entries.move_to_end(key)
            return entry.value

    def put(self, key: Key, value: Value, weight: int = 1) -> Value:
        """Offers a value and returns it. One that outweighs the whole cache is kept alone."""
        with self._lock:
            self._uses += 1
            replaced = self._entries.pop(key, None)
            if replaced:
                self.weight -= replaced.weight
            elif self.weight + weight > self._room and self._was_dropped_too_soon(key):
                if self.weight + weight > self._most:
                    self._dropped.note(key, self._uses)
                    return value
                self._room = self.weight + weight
            self._make_room(weight)
            self._entries[key] = _Entry(value, weight, self._uses)
            self.weight += weight
        return value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.weight = 0

    def _was_dropped_too_soon(self, key: Key) -> bool:
        """Says whether a key has been here, and all that is here now has been used since."""
        oldest = next(iter(self._entries.values()), None)
        return oldest is not None and _NEVER < self._dropped.last_use(key) < oldest.used

    def _make_room(self, weight: int) -> None:
        while self._entries and self.weight + weight > self._room:
            key, entry = self._entries.popitem(last=False)
            self.weight -= entry.weight
            self._dropped.note(key, entry.used)
