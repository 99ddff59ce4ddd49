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
from tierwise_core.recall import tools
from tierwise_core.rewrite import EVERYTHING, boundary
from tierwise_core.tiers.ladder import EXCERPTS, GLOSSARY_SHARE, LADDER, SUMMARY
from tierwise_core.view import Tool, View

Reason = Literal["budget", "pays", "cold"]
Cold = Literal["first", "client_change", "expired"]

TARGET = 0.3  # of the limit, like the next two
UNTOUCHED = 1 / 3
WORTHWHILE = 1 / 8
PATIENCE = 0.7  # of a rewrite's price; under 1, because a conversation that has lasted tends to go on
_HEADROOM = 0.95  # our counts are estimates, and a window or a price cliff is not
_LEVELS = (EXCERPTS, 5, 7, EVERYTHING)  # the boundaries that a rewrite may start from, youngest first


class State(Struct, frozen=True):
    """All that one request leaves for the next."""

    view: View = View()
    length: int = 0  # messages in the history
    at: float = 0.0
    preamble: bytes = b""
    rent: dict[int, float] = {}  # by level, in input tokens at full price
    wait_for: int = 0  # after a rewrite that wasn't worth it, the size at which to look again
    scale: float = 1.0  # the provider's tokens for each of ours
    model: str = ""
    window: int | None = None  # of that model, learned from an overflow
    received: int = 0  # the whole prompt, in our tokens
    planned: int = 0


class Plan(NamedTuple):
    state: State
    reason: Reason | None
    marking: Marking | None  # None if the request goes out as it came
    cold: Cold | None  # why the previous request can't be in the cache
    previous: State
    kept: int  # tokens at the start that the previous request had too
    spare: int  # tokens that may still be added


@dataclass(frozen=True)
class Situation:
    history: History
    profile: Profile
    budget: int
    now: float
    diverged: bool = False  # the client has changed something that it had sent before
    window: int | None = None  # learned from an overflow in another conversation
    overflowed: bool = False  # the provider has just refused this history as too long
    tools: tuple[Tool, ...] = ()  # to offer from the first rewrite on
    reserve: int = 0  # tokens that will be added after planning


def plan(situation: Situation, state: State) -> Plan:
    planner = _Planner(situation, state)
    return planner.appending() or planner.rewriting()


def plan_if_quick(situation: Situation, state: State) -> Plan | None:
    """None if there is a reason to try a rewrite."""
    return _Planner(situation, state).appending()


def hold(situation: Situation, state: State) -> Plan:
    """The plan that only appends, whatever the size."""
    planner = _Planner(situation, state)
    return planner.result(planner.state)


def with_view(planned: Plan, history: History, profile: Profile, view: View) -> Plan:
    """A plan whose view has been added to, or has lost its thinking."""
    state = structs.replace(planned.state, view=view, planned=view.prompt_tokens(history))
    return planned._replace(state=state, marking=marking(history, view, profile))


class _Planner:
    def __init__(self, situation: Situation, state: State) -> None:
        if state.model != (model := situation.history.body.model[:200]):
            state = structs.replace(state, model=model, window=None)
        self.situation, self.state = situation, state
        self.history, self.profile, self.view = situation.history, situation.profile, state.view
        self.marking = marking(self.history, self.view, self.profile)
        self.size = self.view.tokens(self.history)
        self.room = self._room()
        limit = self._limit()
        self.limit, self.target = max(limit - situation.reserve, limit // 2), int(limit * TARGET)
        self.write = self.profile.long_cache_write if self.marking.long_life else self.profile.cache_write
        self.cold = self._cold()

    def appending(self) -> Plan | None:
        is_short = self.size * self.state.scale < self.situation.budget * UNTOUCHED
        if is_short and self.view.is_empty and not self._overflows(self.size):
            return self.result(self.state)._replace(marking=None)
        state = structs.replace(self.state, rent=self._rent())
        return None if self._reason(state.rent)[1] else self.result(state)

    def rewriting(self) -> Plan:
        state = structs.replace(self.state, rent=self._rent())
        reason, levels = self._reason(state.rent)
        for level in levels:
            view = self._rewritten(level)
            if self._is_worthwhile(view):
                paid = state.rent.get(level, 0.0)
                rent = {older: max(0.0, due - paid) for older, due in state.rent.items() if older > level}
                return self.result(structs.replace(state, view=view, rent=rent, wait_for=0), reason, level)
        return self.result(structs.replace(state, wait_for=self.size + self.limit // 16))

    def result(self, state: State, reason: Reason | None = None, level: int = EVERYTHING) -> Plan:
        history, preamble = self.history, self.history.preamble
        state = structs.replace(
            state,
            length=len(history),
            at=self.situation.now,
            preamble=preamble.identity,
            received=preamble.tokens + history.tokens(history.floor),
            planned=state.view.prompt_tokens(history),
        )
        spare = max(0, self.limit + self.situation.reserve - (state.view.tokens(history) if reason else self.size))
        if reason is None:
            return Plan(state, None, self.marking, self.cold, self.state, self.state.planned, spare)
        kept = self.view.prompt_tokens(history) - self._after(level) if state.view.tools == self.view.tools else 0
        return Plan(state, reason, marking(history, state.view, self.profile), self.cold, self.state, kept, spare)

    def _cold(self) -> Cold | None:
        if not self.state.length:
            return "first"
        if self.state.preamble != self.history.preamble.identity:
            return "client_change"
        idle = self.situation.now - self.state.at
        return "expired" if idle > max(self.profile.cache_seconds, self.marking.long_life) else None

    def _room(self) -> int | None:
        """The most history, in our tokens, that the window can hold."""
        if (window := self.state.window or self.situation.window or self.profile.window) is None:
            return None
        output = min(self.history.body.max_output or window // 16, window // 4)
        ours = sum(tool.tokens for tool in self.situation.tools) if self.history.takes_tools else 0
        return max(200, self._in_our_tokens((window - output) * _HEADROOM) - ours)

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
        if self._overflows(self.size) or self.size > self.limit:
            return "budget", [EVERYTHING]
        if self._removable(EVERYTHING) < self.limit * WORTHWHILE:
            return None, []
        unsent = self.history.tokens(self.state.length)
        if self.cold != "first" and (self.cold or (self.situation.diverged and unsent > self.size * 0.75)):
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
        if history.takes_tools and self.situation.tools and not self.view.tools:  # they stand before all else
            new_size += self.view.prompt_tokens(history) - self._after(level)
        elif self.profile.markers:
            alive = [anchor for anchor in self.view.anchors[: self.marking.free] if anchor <= start]
            new_size += self.view.tokens(history, max(alive, default=history.floor)) - self._after(level)
            if not alive and not history.preamble.markers and self.profile.markers == "cache_control":
                new_size += history.preamble.tokens
        return PATIENCE * (self.write - self.profile.cache_read) * new_size

    def _rewritten(self, level: int) -> View:
        history, profile = self.history, self.profile
        offered = tools.updated(self.view.tools, self.situation.tools) if level == EVERYTHING else self.view.tools
        readable = any(tool.name == tools.READ.name for tool in View(tools=offered).tools_for(history))
        view = rewriting.rewrite(history, self.view, level, self.target, profile, readable)
        if view.tokens(history) > self.limit and self.target > 500:  # the newest step or pinned text takes the room
            fixed = view.tokens(history) - self.target
            if (target := self.limit - fixed) > 0 or self._overflows(view.tokens(history)):
                view = rewriting.rewrite(history, self.view, level, max(500, target * 3 // 4), profile, readable)
        if self.room is not None and view.tokens(history) > self.room:
            room = min(self.room, self.limit) * 3 // 4
            view = rewriting.squeezed(history, view, room, profile, readable, typed_too=self.situation.overflowed)
        return structs.replace(view, anchors=self._anchors(view, level), tools=offered)

    def _anchors(self, view: View, level: int) -> tuple[int, ...]:
        """The boundary that this rewrite kept comes first: the next request must find the entry there."""
        history = self.history
        kept = [] if level == EVERYTHING else [boundary(history, self.view, level)]
        later = [boundary(history, view, level) for level in _LEVELS[1:-1]]
        order = [*kept, *later, history.opening_end, boundary(history, view, _LEVELS[0])]
        return tuple(dict.fromkeys(position for position in order if position))

    def _is_worthwhile(self, view: View) -> bool:
        size = view.tokens(self.history)
        removed = self.size - size
        if self._overflows(self.size) or size <= self.limit < self.size:
            return removed > 0
        return removed >= self.limit * WORTHWHILE
