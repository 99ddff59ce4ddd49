"""When to rewrite, and from where. We append, unless there is a reason:

budget  the history is over its limit, or the provider said that it is
pays    the reads that it spares the coming requests are worth more than writing the new part to the cache
cold    the cache has expired or the client changed its own prefix, so a rewrite is free
asked   by the user or the model, or because something in the view was erased

We rewrite readily when the user sets a new task, since more work is then sure to follow and little of the last task
is still needed. In the middle of a task we are reluctant.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tierwise_core.apis.caching import CACHE_CONTROL, costs_more
from tierwise_core.common.transcript import is_observation
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.planner import additions, rotation
from tierwise_core.planner.decision import Reason
from tierwise_core.planner.planning import Planning
from tierwise_core.rewrite import assembling, insertions, summaries
from tierwise_core.rewrite.boundaries import boundaries
from tierwise_core.rewrite.grading import Graded, Grader
from tierwise_core.tiers.ladder import SUMMARY

UNTOUCHED_SHARE = 1 / 4  # of the budget
WORTHWHILE_SHARE = 1 / 16  # of the limit
_LEAST_GROWTH_SHARE = 1 / 32  # of the limit, before we weigh a rewrite again in mid-task
_MOST_GROWTH_SHARE = 1 / 6
_SURELY_WITHIN = 0.99  # of the limit, since the provider counts the newest messages only after they are sent
_LONGEST_TAIL_SHARE = 1 / 2  # of the limit; a longer tail must be shortened too, though no request will read that again
_SHORTFALL_SHARE = 0.35  # only a part, since steps age and the horizon grows meanwhile


class Horizon(NamedTuple):
    """The requests over which a rewrite must earn its price back. The longer the last view served, the more."""

    requests: int
    per_request_served: float


AT_NEW_TASK = Horizon(8, 1.2)
IN_MID_TASK = Horizon(4, 0.35)
_FEWEST_ANSWERS = 5  # beyond the ladder, in mid-task; else large steps would each be shortened as soon as they came
FIRST_STAKE_SHARE = 0.05  # of what the conversation has cost so far
_ANSWERS_BEFORE_CACHING = 2  # much traffic ends after one follow-up, or one call of a tool
SURE_REQUESTS = 2  # this one, and nearly always the next
_MOST_PER_REQUEST_SO_FAR = 2  # a conversation that has only begun may well end soon


class Verdict(NamedTuple):
    reason: Reason
    start: int


class NotYet(NamedTuple):
    shortfall: float  # the further tokens that a rewrite would have to remove in order to pay


def is_asked(planning: Planning) -> bool:
    return planning.asked is not None or planning.view.is_scrubbed


def has_come_back(history: History, previous: State) -> bool:
    """Whether a conversation has shown that its prefix is sent again, so that writing it to the cache will pay."""
    return previous.length > 0 and history.has_answers(_ANSWERS_BEFORE_CACHING)


def is_short(planning: Planning) -> bool:
    """Whether the history is so short that we leave it alone."""
    if planning.view.whole_from or planning.overflows:
        return False
    return _is_small(planning)


def may_rewrite(planning: Planning) -> bool:
    """Whether a rewrite is worth weighing. This looks at no message's content, so it is cheap."""
    if is_asked(planning) or summaries.waiting(planning.view):
        return True
    if is_short(planning):
        return False
    if is_over_limit(planning) or _is_free(planning):
        return True
    if planning.state.length == len(planning.history):  # a repeated request gets the same view
        return False
    if _is_at_new_task(planning):
        return True
    if planning.size < planning.state.wait_for or _is_small(planning):
        return False
    whole_from = planning.view.whole_from
    return not whole_from or planning.history.has_answers(_FEWEST_ANSWERS, whole_from)


def verdict(planning: Planning, grader: Grader) -> Verdict | NotYet:
    """Says why to rewrite now and from where, or else how long to wait."""
    opening_end = planning.history.opening_end
    if is_over_limit(planning):
        return Verdict("budget", opening_end)
    if not _is_free(planning):
        return _by_price(planning, grader)
    removed = _removed(planning, grader, opening_end, grader.graded)
    if removed >= planning.limits.limit * WORTHWHILE_SHARE / 2:
        return Verdict("cold", opening_end)
    return NotYet(0)


def next_look(planning: Planning, shortfall: float) -> int:
    """The size at which to weigh a rewrite again. Weighing takes far longer than appending."""
    limit = planning.limits.limit
    growth = max(limit * _LEAST_GROWTH_SHARE, shortfall * _SHORTFALL_SHARE)
    return planning.size + int(min(growth, limit * _MOST_GROWTH_SHARE))


def settled_end(planning: Planning) -> int | None:
    """Where a rewrite must stop for its view to outlast the client's next change of tail, if there is such a place."""
    history = planning.history
    tail_start = planning.markers.tail_start
    if tail_start is None or planning.overflows or _is_mostly_new(planning):
        return None
    # One step more stays whole, since what a rewrite writes last depends on the role that follows.
    end = max((step.start for step in history.steps if step.start < tail_start), default=0)
    end = max(end, history.opening_end, planning.view.whole_from)
    is_too_long = planning.view.tokens(history, end) > planning.limits.limit * _LONGEST_TAIL_SHARE
    return None if is_too_long and is_over_limit(planning) else end


def _by_price(planning: Planning, grader: Grader) -> Verdict | NotYet:
    """Finds the start from which a rewrite gains most."""
    worthwhile = planning.limits.limit * WORTHWHILE_SHARE
    spared_per_token = _horizon(planning) * planning.policy.profile.cache_read
    best = None
    best_gain = 0.0
    shortfall = math.inf
    for start in [*reversed(_cached_boundaries(planning)), planning.history.opening_end]:
        graded = assembling.graded_from(grader, start)
        if not _keeps_the_order(planning, start, graded):
            continue
        removed = _removed(planning, grader, start, graded)
        price = _price(planning, start, removed)
        gain = spared_per_token * removed - price
        if removed >= worthwhile and gain > best_gain and _is_affordable(planning, price, removed):
            best = Verdict("pays", start)
            best_gain = gain
        if spared_per_token:
            shortfall = min(shortfall, -gain / spared_per_token)
    return best or NotYet(shortfall)


def _is_small(planning: Planning) -> bool:
    return planning.size * planning.state.token_ratio < planning.policy.budget * UNTOUCHED_SHARE


def is_over_limit(planning: Planning) -> bool:
    return planning.overflows or planning.size > planning.limits.limit * _SURELY_WITHIN


def _is_free(planning: Planning) -> bool:
    state = planning.state
    preamble = planning.history.preamble.prefix
    if planning.cold == "first" or rotation.others_in_use(planning.left, preamble):
        return False
    if planning.cold == "expired":
        return True
    if planning.cold and not rotation.is_warm(planning.left, preamble):
        return True
    has_lost_its_view = state.tail > 0 and not state.planned
    return has_lost_its_view or _is_mostly_new(planning)


def _is_mostly_new(planning: Planning) -> bool:
    unsent = planning.history.tokens(planning.state.length)
    return planning.inputs.diverged and unsent > planning.size * 0.75


def _is_at_new_task(planning: Planning) -> bool:
    """Whether the user has just spoken, after the model had worked with tools."""
    history = planning.history
    info = history.info
    if info[-1].role != "user" or is_observation(info, len(info) - 1):
        return False
    if planning.state.tail and len(info) > 1 and info[-2].role == "tool":  # a note of the client's, and no task
        return False
    for index in reversed(range(history.newest_start)):
        if info[index].role == "tool" or is_observation(info, index):
            return True
        if info[index].role == "user":
            return bool(history.preamble.tool_names)
    return False


def _answers_from(history: History, start: int) -> int:
    return sum(step.role == "assistant" and step.start >= start for step in history.steps)


def _horizon(planning: Planning) -> float:
    answers = _answers_from(planning.history, 0)
    served = _answers_from(planning.history, planning.view.whole_from)
    horizon = AT_NEW_TASK if _is_at_new_task(planning) else IN_MID_TASK
    requests = horizon.requests + horizon.per_request_served * served
    return min(requests, _MOST_PER_REQUEST_SO_FAR * answers)


def _is_affordable(planning: Planning, price: float, removed: int) -> bool:
    """A conversation that ends just after its first rewrite has saved nothing to pay for it, so the stake is small."""
    if planning.view.whole_from:
        return True
    history = planning.history
    read_price = planning.policy.profile.cache_read
    prompts = [
        history.preamble.tokens + history.tokens(0, step.start) for step in history.steps if step.role == "assistant"
    ]
    spent = read_price * sum(prompts) + write_price(planning) * (history.preamble.tokens + history.tokens())
    stake = price - SURE_REQUESTS * read_price * removed
    return stake <= FIRST_STAKE_SHARE * spent


def write_price(planning: Planning) -> float:
    profile = planning.policy.profile
    return profile.long_cache_write if costs_more(planning.markers.long_life) else profile.cache_write


def _cached_boundaries(planning: Planning) -> list[int]:
    """Lists the boundaries up to which the provider still has the view in its cache."""
    view = planning.view
    positions = boundaries(view, after=planning.history.opening_end)
    if not planning.markers.field:
        return positions
    marked = view.marker_positions[: planning.markers.free]
    return [position for position in positions if position in marked]


def _keeps_the_order(planning: Planning, start: int, graded: Sequence[Graded]) -> bool:
    """Whether a rewrite from `start` leaves no step finer than a newer one."""
    if not graded or start == planning.history.opening_end:
        return True
    return planning.view.tier_at(start - 1) >= graded[0].tier


def _removed(planning: Planning, grader: Grader, start: int, graded: Sequence[Graded]) -> int:
    """Guesses the tokens that a rewrite from `start` would remove."""
    history = planning.history
    view = planning.view
    if not graded:
        return 0
    old = view.tokens(history, start) - view.tokens(history, grader.end)
    pinned = history.info[start : grader.end]
    new = sum(message.tokens for message in pinned if message.role == "system")
    new += sum(each.tokens for each in graded) + insertions.glossary_tokens(grader, start)
    summary = grader.view.summary
    if summary and graded[0].tier == SUMMARY:
        new += len(summary.text) // 4
    return old - new


def _price(planning: Planning, start: int, removed: int) -> float:
    """What writing the new part to the cache costs, over reading it. The unsent messages are written either way."""
    history = planning.history
    profile = planning.policy.profile
    written = planning.view.tokens(history, start) - removed - history.tokens(planning.state.length)
    written = max(0, written) + _uncached_before(planning, start)
    caches = 1 + rotation.others_in_use(planning.left, history.preamble.prefix)
    return (write_price(planning) - profile.cache_read) * written * caches


def _uncached_before(planning: Planning, start: int) -> int:
    """The tokens between the last cache entry that stays alive and the start of the rewrite."""
    history = planning.history
    view = planning.view
    if start > history.opening_end:
        return 0
    before = view.prompt_tokens(history) - view.tokens(history, start)
    if history.takes_tools and not view.tools and additions.offered_tools(history, planning.policy):
        return before  # our tools will stand before all else
    field = planning.markers.field
    if not field or start in view.marker_positions[: planning.markers.free]:
        return 0
    if field == CACHE_CONTROL and not history.preamble.markers:
        return before
    return before - history.preamble.tokens
