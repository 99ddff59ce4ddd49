"""Tells a Codex rollout's own records from the copy of its parent's, with which a fork or a sub-agent may begin."""

from typing import Any

from msgspec import Struct

from tierwise_core.common.transcript import strings

_QUICKEST_ANSWER = 0.5  # seconds


class Header(Struct):
    id: str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    source: Any = None
    history_base: Any = None  # the parent's records are only referred to
    subagent_history_start_ordinal: int | None = None

    @property
    def has_parent(self) -> bool:
        is_spawned = isinstance(self.source, dict) and any(strings(self.source.get("subagent")))
        return bool(self.forked_from_id or self.parent_thread_id or is_spawned)


class Inheritance:
    """Is shown each record in order. Newer rollouts say where the copy ends.

    In older ones the copy either keeps its times, which are before the header's, or is stamped in one burst with the
    header. The first pause is then the wait for the rollout's own first answer.
    """

    def __init__(self) -> None:
        self._header: Header | None = None
        self._has_parent = False
        self._burst_at: float | None = None  # None once it is over

    def note_header(self, header: Header, at: float) -> None:
        if self._header is None:
            self._header = header
            self._has_parent = header.has_parent and not header.history_base
            self._burst_at = at or None
        elif header.id != self._header.id:  # the parent's header was copied too
            self._has_parent = True

    def is_copy(self, at: float, ordinal: int | None) -> bool:
        if self._header is None:
            return False
        own_from = self._header.subagent_history_start_ordinal
        if own_from is not None and ordinal is not None:
            return ordinal < own_from
        if self._burst_at is None or at > self._burst_at + _QUICKEST_ANSWER:
            self._burst_at = None
            return False
        self._burst_at = max(self._burst_at, at)
        return self._has_parent
