"""When to rewrite, and from where. This is the only place where a conversation's prefix may change.

We append, unless there is a reason:

    budget  the history is over its limit, or the provider said that it is
    pays    the rent paid on removable tokens after some boundary has reached the price of writing them again
    cold    the cache has expired or the client changed its own prefix, so a rewrite is free
    asked   by the user or the model, or because something in the view was erased

`plan` is a pure function of the history, the last state and the time. Live traffic and offline replay share it.
"""

from functools import cached_property, partial

from msgspec import structs

from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import marking
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import additions
from tierwise_core.planner.situation import Cold, Plan, Reason, Situation
from tierwise_core.recall import tools
from tierwise_core.rewrite import summaries
from tierwise_core.rewrite.fitting import Fitted, Sizes, fitted
from tierwise_core.rewrite.grading import EVERYTHING, boundary
from tierwise_core.steering import commands, self_manage
from tierwise_core.steering.commands import Asked
from tierwise_core.steering.notes import with_notes
from tierwise_core.tiers.ladder import EXCERPTS, GLOSSARY_SHARE, LADDER, SUMMARY
from tierwise_core.tiers.render import Renderer

TARGET = 0.3  # of the limit, like the next two
UNTOUCHED = 1 / 3
WORTHWHILE = 1 / 8
PATIENCE = 0.7  # of the price of any rewrite but the first, because a conversation that has lasted tends to go on
_HEADROOM = 0.95  # our counts are estimates, and a window or a price cliff is not
_LEVELS = (EXCERPTS, 5, 7, EVERYTHING)  # the boundaries that a rewrite may start from, youngest first


def plan(situation: Situation, state: State) -> Plan:
    planner = _Planner(situation, state)
    return planner.appending() or planner.rewriting()


def plan_if_quick(situation: Situation, state: State) -> Plan | None:
    """None if there is a reason to try a rewrite."""
    return _Planner(situation, state).appending()


def hold(situation: Situation, state: State) -> Plan:
    """The plan that only appends, whatever the size."""
    planner = _Planner(situation, state, adds=False)
    return planner.result(planner.state)


def with_view(planned: Plan, history: History, profile: Profile, view: View) -> Plan:
    """A plan whose view has been added to, or has lost its thinking."""
    state = structs.replace(planned.state, view=view, planned=view.prompt_tokens(history))
    return planned._replace(state=state, marking=marking(history, view, profile))


class _Planner:
    def __init__(self, situation: Situation, state: State, adds: bool = True) -> None:
        self.previous, view = state, commands.hiding(situation.history, state.view)
        if (view := additions.on_arrival(situation, state, view) if adds else view) is not state.view:
            state = structs.replace(state, view=view)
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
        self._guesses: dict[int, float] = {}
        self.asked = situation.asked or (Asked() if self.view.is_scrubbed else None)

    def appending(self) -> Plan | None:
        is_short = self.size * self.state.token_ratio < self.situation.budget * UNTOUCHED
        if self.asked or summaries.waiting(self.view):
            return None
        if is_short and not self.view.whole_from and not self._overflows(self.size):
            ours = self.marking._replace(needs_end=self.marking.needs_end and bool(self.marking.marked))
            return self.result(self.state)._replace(marking=None if self.view.is_empty else ours)
        state = structs.replace(self.state, wasted_cost=self._wasted_cost())
        return None if self._reason(state.wasted_cost)[1] else self._hinted(state)

    def rewriting(self) -> Plan:
        state = structs.replace(self.state, wasted_cost=self._wasted_cost())
        reason, levels = self._reason(state.wasted_cost)
        chosen = summaries.waiting(self.view)
        if chosen and not self.asked and chosen[0].start >= self.view.whole_from and not self._overflows(self.size):
            view = summaries.with_choices(self._renderer(self.view), self.view)
            if (view := additions.after_rewrite(self.situation, view, is_full=False)).tokens(
                self.history
            ) <= self.limit:
                return self.result(structs.replace(state, view=view, wasted_cost={}), "asked")
        if chosen or self.asked:
            reason, levels = "asked", [EVERYTHING]
        for level in levels:
            view, was_reset = self._rewritten(level)
            if reason == "asked" or self._is_worthwhile(view):
                paid = state.wasted_cost.get(level, 0.0)
                wasted_cost = {older: max(0.0, due - paid) for older, due in state.wasted_cost.items() if older > level}
                state = structs.replace(state, view=view, wasted_cost=wasted_cost, wait_for=0)
                return self.result(state, reason, level)._replace(was_reset=was_reset)
        return self._hinted(structs.replace(state, wait_for=self.size + self.limit // 16))

    def result(self, state: State, reason: Reason | None = None, level: int = EVERYTHING) -> Plan:
        history, preamble = self.history, self.history.preamble
        size = self.size if state.view is self.view else state.view.tokens(history)
        state = structs.replace(
            state,
            length=len(history),
            at=self.situation.now,
            preamble=preamble.identity,
            received=preamble.tokens + history.tokens(history.compaction_start),
            planned=state.view.prompt_tokens(history),
            hinted=self_manage.pressure(size, self.limit) if reason else state.hinted,
        )
        spare = max(0, self.limit + self.situation.reserve - size)
        if reason is None:
            return Plan(state, None, self.marking, self.cold, self.previous, self.previous.planned, spare)
        kept = self.view.prompt_tokens(history) - self._after(level) if state.view.tools == self.view.tools else 0
        return Plan(state, reason, marking(history, state.view, self.profile), self.cold, self.previous, kept, spare)

    def _hinted(self, state: State) -> Plan:
        """Appends, with a hint to a model that manages its own context if the pressure has risen."""
        history, level = self.history, self_manage.pressure(self.size, self.limit)
        if level <= state.hinted or self_manage.SUMMARIZE.name not in [t.name for t in self.view.tools_for(history)]:
            return self.result(state)
        view = with_notes(history, self.view, [self_manage.hint(level)], range(state.length, len(history)))
        hinted = self.result(structs.replace(state, hinted=state.hinted if view is self.view else level))
        return with_view(hinted, history, self.profile, view)

    @cached_property
    def boundaries(self) -> dict[int, int]:
        return {level: boundary(self.history, self.view, level) for level in _LEVELS}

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
        limits = [
            int(self.situation.budget / self.state.token_ratio) + additions.standing_tokens(self.history, self.view)
        ]
        if self.room is not None:
            limits.append(self.room)
        if cliff := self.profile.cliff:
            limits.append(max(self._in_our_tokens(cliff.tokens * _HEADROOM), limits[0] // 4))
        return min(limits)

    def _in_our_tokens(self, prompt_tokens: float) -> int:
        return max(200, int(prompt_tokens / self.state.token_ratio) - self.history.preamble.tokens)

    def _overflows(self, size: int) -> bool:
        return self.situation.overflowed or (self.room is not None and size > self.room)

    def _reason(self, wasted_cost: dict[int, float]) -> tuple[Reason | None, list[int]]:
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
            for level, paid in wasted_cost.items()
            if self._removable(level) >= self.limit * WORTHWHILE
            and paid >= self._price(level, self._after(level) - self._removable(level))
        ]
        return "pays", sorted(due, reverse=True)

    def _wasted_cost(self) -> dict[int, float]:
        requests = 1 if self.state.length < len(self.history) else 0
        levels = [level for level in _LEVELS if level == EVERYTHING or self._has_boundary(level)]
        return {
            level: self.state.wasted_cost.get(level, 0.0) + requests * self.profile.cache_read * self._removable(level)
            for level in levels
        }

    def _has_boundary(self, level: int) -> bool:
        return self.boundaries[level] > self.history.opening_end

    def _after(self, level: int) -> int:
        return self.view.tokens(self.history, self.boundaries[level])

    def _removable(self, level: int) -> float:
        """A guess, which costs no rendering."""
        if level not in self._guesses:
            self._guesses[level] = self._guess(level)
        return self._guesses[level]

    def _guess(self, level: int) -> float:
        history, start = self.history, self.boundaries[level]
        share = sum(tier.share for tier in LADDER[:level]) + GLOSSARY_SHARE
        fixed = sum([info.tokens for info in history.info[start : history.newest_start] if info.role == "system"])
        fixed += max(0, history.tokens(history.newest_start) - self.target // 20)
        excess = self._after(level) - fixed - share * self.target
        return max(0.0, excess * (1 - LADDER[min(level, SUMMARY)].keeps))

    def _price(self, level: int, new_size: float) -> float:
        """What writing the suffix again costs, over reading it. It starts at the last entry that is still alive."""
        history, start = self.history, self.boundaries[level]
        if history.takes_tools and self.situation.tools and not self.view.tools:  # they stand before all else
            new_size += self.view.prompt_tokens(history) - self._after(level)
        elif self.profile.markers:
            alive = [anchor for anchor in self.view.marker_positions[: self.marking.free] if anchor <= start]
            new_size += self.view.tokens(history, max(alive, default=history.compaction_start)) - self._after(level)
            if not alive and not history.preamble.markers and self.profile.markers == "cache_control":
                new_size += history.preamble.tokens
        return (PATIENCE if self.view.whole_from else 1) * (self.write - self.profile.cache_read) * new_size

    def _rewritten(self, level: int) -> Fitted:
        situation, asked = self.situation, self.asked or Asked()
        old = additions.adopting(situation, self.view) if level == EVERYTHING else self.view
        sizes = Sizes(min(self.target, asked.target or self.target), self.limit, self.room, situation.overflowed)
        finish = partial(additions.after_rewrite, situation, is_full=level == EVERYTHING)
        view, was_reset = fitted(self._renderer(old), old, level, sizes, asked.cut, finish)
        return Fitted(
            structs.replace(view, marker_positions=self._marker_positions(view, level)), was_reset or asked.is_reset
        )

    def _renderer(self, view: View) -> Renderer:
        readable = any(tool.name == tools.READ.name for tool in view.tools_for(self.history))
        return Renderer(self.history, self.profile, readable)

    def _marker_positions(self, view: View, level: int) -> tuple[int, ...]:
        """The boundary that this rewrite kept comes first: the next request must find the entry there."""
        history = self.history
        kept = [] if level == EVERYTHING else [self.boundaries[level]]
        later = [boundary(history, view, level) for level in _LEVELS[1:-1]]
        order = [*kept, *later, history.opening_end, boundary(history, view, _LEVELS[0])]
        return tuple(dict.fromkeys(position for position in order if position))

    def _is_worthwhile(self, view: View) -> bool:
        size = view.tokens(self.history)
        removed = self.size - size
        if self._overflows(self.size) or size <= self.limit < self.size:
            return removed > 0
        return removed >= self.limit * WORTHWHILE
