"""The view for a request, appended to or rewritten, before the last additions make it a decision."""

from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import additions, timing
from tierwise_core.planner.decision import Cold, Reason
from tierwise_core.planner.planning import Planning
from tierwise_core.recall import tools
from tierwise_core.rewrite import summaries
from tierwise_core.rewrite.fitting import Fitted, Sizes, fitted
from tierwise_core.rewrite.grading import EVERYTHING, boundary
from tierwise_core.steering import self_manage
from tierwise_core.steering.commands import Asked
from tierwise_core.steering.notes import with_notes
from tierwise_core.tiers.render import Renderer


@dataclass(frozen=True)
class Draft:
    """The fields that `Decision` has too mean the same here."""

    state: State
    previous: State
    cold: Cold | None
    kept: int
    spare: int
    reason: Reason | None = None
    was_reset: bool = False
    is_short: bool = False
    as_it_came: bool = False
    reply: str | None = None


def best(planning: Planning) -> Draft:
    """Rewrites if there is a reason and it is worth it, and otherwise appends."""
    if timing.is_asked(planning) or summaries.waiting(planning.view):
        return _as_asked(planning)
    if timing.is_short(planning):
        return replace(appended(planning), is_short=True, as_it_came=planning.view.is_empty)

    verdict = timing.verdict(planning)
    for keep_from_tier in verdict.to_try:
        result = _rewrite(planning, keep_from_tier)
        if _is_worthwhile(planning, result.view):
            return _rewritten(planning, result, verdict, keep_from_tier)

    state = structs.replace(planning.state, wasted_cost=verdict.wasted_cost)
    if verdict.to_try:  # trying again on every request would only waste time
        state = structs.replace(state, wait_for=planning.size + planning.limits.limit // 16)
    return _with_hint(planning, _draft(planning, state, planning.previous.planned))


def appended(planning: Planning) -> Draft:
    """Keeps the view, whatever its size."""
    return _draft(planning, planning.state, planning.previous.planned)


def _as_asked(planning: Planning) -> Draft:
    view = _with_choices_only(planning)
    if view is None:
        verdict = timing.Verdict("asked", [EVERYTHING], {})
        return _rewritten(planning, _rewrite(planning, EVERYTHING), verdict, EVERYTHING)
    state = structs.replace(planning.state, view=view, wasted_cost={})
    return _draft(planning, state, _kept(planning, view, EVERYTHING), "asked")


def _with_choices_only(planning: Planning) -> View | None:
    """Replaces just the ranges that the model has summarised, if they lie beyond the ladder and that is enough."""
    if timing.is_asked(planning) or planning.overflows:
        return None
    view = planning.view
    if summaries.waiting(view)[0].start < view.whole_from:
        return None
    summarised = summaries.with_choices(_renderer(planning, view), view)
    finished = additions.after_rewrite(planning.history, planning.inputs, summarised, is_full=False)
    return finished if finished.tokens(planning.history) <= planning.limits.limit else None


def _rewrite(planning: Planning, keep_from_tier: int) -> Fitted:
    history = planning.history
    asked = planning.asked or Asked()
    is_full = keep_from_tier == EVERYTHING
    old = planning.view
    if is_full:
        old = additions.adopting(history, old, planning.policy, planning.inputs.summary, asked.is_reset)

    room, limit, target = planning.limits
    sizes = Sizes(min(target, asked.target or target), limit, room, refused=planning.inputs.retry is not None)
    finish = partial(additions.after_rewrite, history, planning.inputs, is_full=is_full)
    view, was_reset = fitted(_renderer(planning, old), old, keep_from_tier, sizes, asked.cut, finish)
    positions = _marker_positions(planning, view, keep_from_tier)
    return Fitted(structs.replace(view, marker_positions=positions), was_reset or asked.is_reset)


def _renderer(planning: Planning, view: View) -> Renderer:
    readable = _has_tool(planning, view, tools.READ.name)
    return Renderer(planning.history, planning.policy.profile, readable)


def _has_tool(planning: Planning, view: View, name: str) -> bool:
    return any(tool.name == name for tool in view.tools_for(planning.history))


def _marker_positions(planning: Planning, view: View, keep_from_tier: int) -> tuple[int, ...]:
    """The boundary that this rewrite kept comes first, since the next request must find the entry there."""
    history = planning.history
    youngest, *older, _ = timing.KEEP_FROM_TIERS
    positions = []
    if keep_from_tier != EVERYTHING:
        positions.append(boundary(history, planning.view, keep_from_tier))
    positions += [boundary(history, view, tier) for tier in older]
    positions += [history.opening_end, boundary(history, view, youngest)]
    return tuple(dict.fromkeys(filter(None, positions)))


def _is_worthwhile(planning: Planning, view: View) -> bool:
    limit = planning.limits.limit
    size = view.tokens(planning.history)
    removed = planning.size - size
    if planning.overflows or size <= limit < planning.size:
        return removed > 0
    return removed >= limit * timing.WORTHWHILE_SHARE


def _rewritten(planning: Planning, result: Fitted, verdict: timing.Verdict, keep_from_tier: int) -> Draft:
    settled = verdict.wasted_cost.get(keep_from_tier, 0.0)
    wasted = {tier: max(0.0, cost - settled) for tier, cost in verdict.wasted_cost.items() if tier > keep_from_tier}
    state = structs.replace(planning.state, view=result.view, wasted_cost=wasted, wait_for=0)
    draft = _draft(planning, state, _kept(planning, result.view, keep_from_tier), verdict.reason)
    return replace(draft, was_reset=result.was_reset)


def _kept(planning: Planning, new: View, keep_from_tier: int) -> int:
    history = planning.history
    old = planning.view
    if new.tools != old.tools:
        return 0
    return old.prompt_tokens(history) - old.tokens(history, boundary(history, old, keep_from_tier))


def _with_hint(planning: Planning, draft: Draft) -> Draft:
    """Tells a model that manages its own context when the pressure has risen."""
    history = planning.history
    pressure = self_manage.pressure(planning.size, planning.limits.limit)
    if pressure <= draft.state.hinted or not _has_tool(planning, planning.view, self_manage.SUMMARIZE.name):
        return draft
    unsent = range(planning.state.length, len(history))
    view = with_notes(history, planning.view, [self_manage.hint(pressure)], unsent)
    if view is planning.view:
        return draft
    return replace(draft, state=structs.replace(draft.state, view=view, hinted=pressure))


def _draft(planning: Planning, state: State, kept: int, reason: Reason | None = None) -> Draft:
    history = planning.history
    limit = planning.limits.limit
    size = planning.size if state.view is planning.view else state.view.tokens(history)
    state = structs.replace(
        state,
        length=len(history),
        at=planning.inputs.now,
        preamble=history.preamble.identity,
        received=history.preamble.tokens + history.tokens(history.compaction_start),
        hinted=self_manage.pressure(size, limit) if reason else state.hinted,
    )
    spare = max(0, limit + planning.reserve - size)
    return Draft(state, planning.previous, planning.cold, kept, spare, reason)
