"""When to rewrite, and from where. This is the only place where a conversation's prefix may change.

We append, unless there is a reason:

    budget  the history is over its limit, or the provider said that it is
    pays    the rent paid on removable tokens after some boundary has reached the price of writing them again
    cold    the cache has expired or the client changed its own prefix, so a rewrite is free

`plan` is a pure function of the history, the last state and the time. Live traffic and offline replay share it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from tierwise_core import rewrite as rewriting
from tierwise_core.history import History
from tierwise_core.markers import Marking, marking
from tierwise_core.profiles import Profile
from tierwise_core.rewrite import EVERYTHING, boundary
from tierwise_core.tiers.ladder import EXCERPTS, GLOSSARY_SHARE, LADDER, SUMMARY
from tierwise_core.view import View

Reason = Literal["budget", "pays", "cold"]

TARGET = 0.3  # of the limit, like the next two
UNTOUCHED = 1 / 3
WORTHWHILE = 1 / 8
PATIENCE = 1.0
_HEADROOM = 0.95  # our counts are estimates, and a window or a price cliff is not
_LEVELS = (EXCERPTS, 5, 7, EVERYTHING)  # the boundaries that a rewrite may start from, youngest first


class State(Struct, frozen=True):
    """All that one request leaves for the next."""

    view: View = View()
    length: int = 0  # messages in the history
    at: float = 0.0
    preamble: bytes = b""
    rent: dict[int, float] = {}  # noqa: RUF012  # by level, in input tokens at full price
    wait_for: int = 0  # after a rewrite that wasn't worth it, the size at which to look again
    scale: float = 1.0  # the provider's tokens for each of ours
    window: int | None = None  # learned from an overflow


class Plan(NamedTuple):
    state: State
    reason: Reason | None
    marking: Marking | None  # None if the request goes out as it came
    warm: bool  # the provider may still hold the previous request in its cache


@dataclass(frozen=True)
class Situation:
    history: History
    profile: Profile
    budget: int
    now: float
    diverged: bool = False  # the client has changed something that it had sent before
    overflowed: bool = False  # the provider has just refused this history as too long


def plan(situation: Situation, state: State) -> Plan:
    return _Planner(situation, state).plan()


class _Planner:
    def __init__(self, situation: Situation, state: State) -> None:
        self.situation, self.state = situation, state
        self.history, self.profile, self.view = situation.history, situation.profile, state.view
        self.marking = marking(self.history, self.view, self.profile)
        self.size = self.view.tokens(self.history)
        self.room = self._room()
        self.limit = self._limit()
        self.target = int(self.limit * TARGET)
        self.write = self.profile.long_cache_write if self.marking.long_life else self.profile.cache_write
        lifetime = max(self.profile.cache_seconds, self.marking.long_life)
        self.warm = state.preamble == self.history.preamble.identity and situation.now - state.at <= lifetime

    def plan(self) -> Plan:
        history = self.history
        state = structs.replace(
            self.state, length=len(history), at=self.situation.now, preamble=history.preamble.identity
        )
        is_short = history.tokens(history.floor) * state.scale < self.situation.budget * UNTOUCHED
        if is_short and not self.view.buckets and not self._overflows(self.size):
            return Plan(state, None, None, self.warm)

        state = structs.replace(state, rent=self._rent())
        reason, levels = self._reason(state.rent)
        for level in levels:
            view = self._rewritten(level)
            if reason and self._is_worthwhile(view, reason, level, state.rent):
                paid = state.rent.get(level, 0.0)
                rent = {older: max(0.0, due - paid) for older, due in state.rent.items() if older > level}
                state = structs.replace(state, view=view, rent=rent, wait_for=0)
                return Plan(state, reason, marking(history, view, self.profile), self.warm)
        if levels:
            state = structs.replace(state, wait_for=self.size + self.limit // 16)
        return Plan(state, None, self.marking, self.warm)

    def _room(self) -> int | None:
        """The most history, in our tokens, that the window can hold."""
        if (window := self.state.window or self.profile.window) is None:
            return None
        asked = (self.history.body.value(name) for name in ("max_completion_tokens", "max_tokens", "max_output_tokens"))
        output = min(next((tokens for tokens in asked if isinstance(tokens, int)), window // 16), window // 4)
        return self._in_our_tokens((window - output) * _HEADROOM)

    def _limit(self) -> int:
        limits = [int(self.situation.budget / self.state.scale)]
        if self.room is not None:
            limits.append(self.room)
        if cliff := self.profile.cliff:
            limits.append(max(self._in_our_tokens(cliff.tokens * _HEADROOM), limits[0] // 4))
        return min(limits)

    def _in_our_tokens(self, prompt_tokens: float) -> int:
        return max(200, int(prompt_tokens / self.state.scale) - self.history.preamble.tokens)

    def _overflows(self, size: int) -> bool:
        return self.situation.overflowed or (self.room is not None and size > self.room)

    def _reason(self, rent: dict[int, float]) -> tuple[Reason | None, list[int]]:
        """Why to rewrite now, and the levels to try."""
        if self._overflows(self.size):
            return "budget", [EVERYTHING]
        if self.size > self.limit:
            return "budget", [EVERYTHING]
        if self._removable(EVERYTHING) < self.limit * WORTHWHILE:
            return None, []
        unsent = self.history.tokens(self.state.length)
        if self.state.length and (not self.warm or (self.situation.diverged and unsent > self.size * 0.75)):
            return "cold", [EVERYTHING]
        if self.size < self.state.wait_for or self.state.length == len(self.history):
            return None, []
        due = [
            level
            for level, paid in rent.items()
            if self._removable(level) >= self.limit * WORTHWHILE
            and paid >= self._price(level, self._after(level) - self._removable(level))
        ]
        return "pays", sorted(due, reverse=True)

    def _rent(self) -> dict[int, float]:
        requests = 1 if self.state.length < len(self.history) else 0
        levels = [level for level in _LEVELS if level == EVERYTHING or self._has_boundary(level)]
        return {
            level: self.state.rent.get(level, 0.0) + requests * self.profile.cache_read * self._removable(level)
            for level in levels
        }

    def _has_boundary(self, level: int) -> bool:
        return boundary(self.history, self.view, level) > self.history.opening_end

    def _after(self, level: int) -> int:
        return self.view.tokens(self.history, boundary(self.history, self.view, level))

    def _removable(self, level: int) -> float:
        """A guess, which costs no rendering."""
        history, start = self.history, boundary(self.history, self.view, level)
        share = sum(tier.share for tier in LADDER[:level]) + GLOSSARY_SHARE
        fixed = sum([facts.tokens for facts in history.facts[start : history.newest_start] if facts.role == "system"])
        fixed += max(0, history.tokens(history.newest_start) - self.target // 20)
        excess = self._after(level) - fixed - share * self.target
        return max(0.0, excess * (1 - LADDER[min(level, SUMMARY)].keeps))

    def _price(self, level: int, new_size: float) -> float:
        """What writing the suffix again costs, over reading it. It starts at the last entry that is still alive."""
        history, start = self.history, boundary(self.history, self.view, level)
        if self.profile.markers:
            alive = [anchor for anchor in self.view.anchors[: self.marking.free] if anchor <= start]
            new_size += self.view.tokens(history, max(alive, default=history.floor)) - self._after(level)
            if not alive and not history.preamble.markers and self.profile.markers == "cache_control":
                new_size += history.preamble.tokens
        return PATIENCE * (self.write - self.profile.cache_read) * new_size

    def _rewritten(self, level: int) -> View:
        history, profile, readable = self.history, self.profile, False
        view = rewriting.rewrite(history, self.view, level, self.target, profile, readable)
        if view.tokens(history) > self.limit and self.target > 500:  # the newest step or pinned text takes the room
            fixed = view.tokens(history) - self.target
            if (target := self.limit - fixed) > 0 or self._overflows(view.tokens(history)):
                view = rewriting.rewrite(history, self.view, level, max(500, target * 3 // 4), profile, readable)
        if self.room is not None and view.tokens(history) > self.room:
            room = min(self.room, self.limit) * 3 // 4
            view = rewriting.squeezed(history, view, room, profile, readable, typed_too=self.situation.overflowed)
        return structs.replace(view, anchors=self._anchors(view, level))

    def _anchors(self, view: View, level: int) -> tuple[int, ...]:
        """The boundary that this rewrite kept comes first: the next request must find the entry there."""
        history = self.history
        kept = [] if level == EVERYTHING else [boundary(history, self.view, level)]
        later = [boundary(history, view, level) for level in _LEVELS[1:-1]]
        order = [*kept, *later, history.opening_end, boundary(history, view, _LEVELS[0])]
        return tuple(dict.fromkeys(position for position in order if position))

    def _is_worthwhile(self, view: View, reason: Reason, level: int, rent: dict[int, float]) -> bool:
        size = view.tokens(self.history)
        removed = self.size - size
        if self._overflows(self.size) or (reason == "budget" and size <= self.limit):
            return removed > 0
        return removed >= self.limit * WORTHWHILE
