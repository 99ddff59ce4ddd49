"""A cache for what can be worked out again."""

import threading
from collections.abc import Callable
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import LRUCache

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedCache(Generic[Key, Value]):
    """Holds values up to a total weight, and drops the least recently used. Threads may share it."""

    def __init__(self, capacity: int) -> None:
        self._entries: LRUCache[Key, tuple[Value, int]] = LRUCache(capacity, getsizeof=itemgetter(1))
        self._lock = threading.Lock()

    def get(self, key: Key) -> Value | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: Key, value: Value, weight: int = 1) -> Value:
        """Stores a value and returns it. One that outweighs the whole cache is kept alone."""
        weight = min(weight, int(self._entries.maxsize))
        with self._lock:
            self._entries[key] = value, weight
        return value

    def drop(self, key: Key) -> None:
        with self._lock:
            self._entries.pop(key, None)

    def drop_where(self, is_unwanted: Callable[[Value], bool]) -> None:
        with self._lock:
            for key, (value, _) in list(self._entries.items()):
                if is_unwanted(value):
                    del self._entries[key]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
