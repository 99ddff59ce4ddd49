"""The view for a request, appended to or rewritten, before the last additions make it a decision."""

from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from tierwise_core.agents.records import records_of
from tierwise_core.agents.working_state import Room
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import additions, timing
from tierwise_core.planner.decision import Cold, Reason, Stop
from tierwise_core.planner.limits import aim_for, with_room_to_grow
from tierwise_core.planner.planning import Planning
from tierwise_core.recall import tools
from tierwise_core.rewrite import summaries
from tierwise_core.rewrite.boundaries import boundaries
from tierwise_core.rewrite.fitting import RESET_TARGET, Bounds, Fitted, fitted, reset_aim
from tierwise_core.rewrite.grading import Grader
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
    stopped: Stop | None = None
    is_short: bool = False
    as_it_came: bool = False
    reply: str | None = None


def best(planning: Planning) -> Draft:
    """Rewrites if there is a reason and it is worth it, and otherwise appends."""
    if timing.is_asked(planning) or summaries.waiting(planning.view):
        return _as_asked(planning)
    if timing.is_short(planning):
        return replace(appended(planning), is_short=True, as_it_came=planning.view.is_empty)
    if not timing.may_rewrite(planning):
        return _with_hint(planning, appended(planning))

    grader = _grader(planning)
    verdict = timing.verdict(planning, grader)
    if isinstance(verdict, timing.NotYet):
        return waiting(planning, verdict.shortfall)
    result = _rewrite(planning, grader, verdict.start)
    if _is_worthwhile(planning, result.view):
        return _rewritten(planning, result, verdict.reason)
    return waiting(planning, shortfall=0)


def appended(planning: Planning) -> Draft:
    """Keeps the view, whatever its size."""
    return _draft(planning, planning.state, planning.previous.planned)


def waiting(planning: Planning, shortfall: float) -> Draft:
    state = structs.replace(planning.state, wait_for=timing.next_look(planning, shortfall))
    return _with_hint(planning, _draft(planning, state, planning.previous.planned))


def _as_asked(planning: Planning) -> Draft:
    start = planning.history.opening_end
    view = _with_choices_only(planning)
    if view is not None:
        return _rewritten(planning, Fitted(view, start), "asked")
    return _rewritten(planning, _rewrite(planning, _grader(planning), start), "asked")


def _with_choices_only(planning: Planning) -> View | None:
    """Replaces just the ranges that the model has summarised, if they lie beyond the ladder and that is enough."""
    if timing.is_asked(planning) or planning.overflows:
        return None
    history = planning.history
    view = planning.view
    start = summaries.waiting(view)[0].start
    if start < view.whole_from:
        return None
    if any(bucket.is_joined and bucket.end > start for bucket in view.buckets):
        return None  # its text is in an earlier message, which must be written again too
    records = records_of(history, planning.policy.features.vocabulary)
    summarised = summaries.with_choices(_renderer(planning, view), records, view)
    finished = additions.after_rewrite(history, planning.inputs, summarised, is_full=False)
    return finished if finished.tokens(history) <= planning.limits.limit else None


def _grader(planning: Planning) -> Grader:
    """Grades the history as a rewrite from the very beginning would, with the newest summary and today's tools."""
    history = planning.history
    asked = planning.asked or Asked()
    aim = aim_for(history, planning.limits.limit)
    if asked.is_reset:
        aim = reset_aim(min(RESET_TARGET, planning.limits.limit // 3), asked.cut)
    elif asked.target:
        aim = aim._replace(ladder=min(aim.ladder, asked.target), cut=asked.cut)
        aim = aim._replace(state=Room(min(aim.state.total, asked.target), files=0))
    else:
        aim = aim._replace(until=timing.settled_end(planning))
    view = additions.adopting(history, planning.view, planning.policy, planning.inputs.summary, asked.is_reset)
    view = structs.replace(view, chosen=summaries.kept_choices(history, view.chosen, aim.log))
    grader = Grader(history, view, aim, planning.policy.features.vocabulary)
    if asked.is_reset or asked.target:
        return grader
    taken = view.tokens(history) - view.tokens(history, history.opening_end) + grader.state.tokens
    smaller = with_room_to_grow(aim, taken, planning.limits.limit)
    return grader if smaller == aim else replace(grader, aim=smaller)


def _rewrite(planning: Planning, grader: Grader, start: int) -> Fitted:
    history = planning.history
    is_full = start == history.opening_end
    if not is_full:  # the summary, the tools and the model's own choices stand before the start
        grader = replace(grader, view=planning.view)
    room, limit = planning.limits
    bounds = Bounds(limit, room, refused=planning.inputs.retry is not None)
    finish = partial(additions.after_rewrite, history, planning.inputs, is_full=is_full)
    result = fitted(_renderer(planning, grader.view), grader, start, bounds, finish)

    view = structs.replace(result.view, marker_positions=_marker_positions(planning, result))
    is_reset = planning.asked is not None and planning.asked.is_reset
    return Fitted(view, result.start, result.was_reset or is_reset)


def _renderer(planning: Planning, view: View) -> Renderer:
    readable = _has_tool(planning, view, tools.READ.name)
    return Renderer(planning.history, planning.policy.profile, readable)


def _has_tool(planning: Planning, view: View, name: str) -> bool:
    return any(tool.name == name for tool in view.tools_for(planning.history))


def _marker_positions(planning: Planning, result: Fitted) -> tuple[int, ...]:
    """The start of this rewrite comes first, since this very request must find the cache entry there.

    The opening may do without, unless the budget sets the pace: then the next rewrite will start there as well.
    """
    opening_end = planning.history.opening_end
    positions = [result.start] if result.start > opening_end or timing.is_over_limit(planning) else []
    positions += [*reversed(boundaries(result.view, after=opening_end)), opening_end]
    return tuple(dict.fromkeys(filter(None, positions)))


def _is_worthwhile(planning: Planning, view: View) -> bool:
    limit = planning.limits.limit
    size = view.tokens(planning.history)
    removed = planning.size - size
    if planning.overflows or size <= limit < planning.size:
        return removed > 0
    return removed >= limit * timing.WORTHWHILE_SHARE / 2


def _rewritten(planning: Planning, result: Fitted, reason: Reason) -> Draft:
    history = planning.history
    old = planning.view
    wait_for = result.view.tokens(history) + int(planning.limits.limit * timing.WORTHWHILE_SHARE)
    state = structs.replace(planning.state, view=result.view, wait_for=wait_for)
    kept = 0
    if result.view.tools == old.tools:
        kept = old.prompt_tokens(history) - old.tokens(history, result.start)
    return replace(_draft(planning, state, kept, reason), was_reset=result.was_reset)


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
        preamble=history.preamble.prefix,
        left=planning.left,
        received=history.preamble.tokens + history.tokens(history.compaction_start),
        hinted=self_manage.pressure(size, limit) if reason else state.hinted,
    )
    spare = max(0, limit + planning.reserve - size)
    return Draft(state, planning.previous, planning.cold, kept, spare, reason)
