"""What a request cost, what a direct call with its own cache would have cost, and what the provider's count teaches."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from tierwise_core.common.policy import Policy
from tierwise_core.common.usage import Usage, dollars
from tierwise_core.conversation.state import State
from tierwise_core.planner.decision import Decision

MEASURABLE = 2000  # tokens; below this, framing outweighs the tokenizer, and providers don't cache
_LOWEST_RATIO = 0.8
_HIGHEST_RATIO = 2.5
_RATIO_TOLERANCE = 0.03


class Bill(NamedTuple):
    """The tokens and dollars of one request, its hidden rounds included."""

    original: int  # prompt tokens of a direct call
    sent: int
    cached: int
    written: int
    output: int
    cost: float
    direct_cost: float
    hidden_rounds: int
    hidden_cost: float
    planned_cost: float | None  # of the view, if the mode kept it from being sent
    missed_cache: bool


def bill(decision: Decision | None, policy: Policy, rounds: Sequence[Usage]) -> Bill:
    """Adds up what the provider reported for each round. A request that was only passed on has no decision."""
    first = rounds[0]
    long_life = bool(decision and decision.markers.long_life)
    costs = [dollars(policy.profile, usage, long_life) for usage in rounds]

    direct = first
    planned_cost = None
    missed = False
    if decision and decision.sends_view:
        direct = _direct_usage(decision, first._replace(output=rounds[-1].output))
    if decision and policy.mode != "on":
        planned_cost = dollars(policy.profile, _planned_usage(decision, first), long_life)
    elif decision:
        missed = first.reports_cache and _missed_cache(decision, first)

    return Bill(
        original=direct.prompt,
        sent=sum(usage.prompt for usage in rounds),
        cached=sum(usage.cached for usage in rounds),
        written=sum(usage.written for usage in rounds),
        output=sum(usage.output for usage in rounds),
        cost=sum(costs),
        direct_cost=dollars(policy.profile, direct, long_life),
        hidden_rounds=len(rounds) - 1,
        hidden_cost=sum(costs[1:]),
        planned_cost=planned_cost,
        missed_cache=missed,
    )


def plausible_scale(ratio: float) -> float:
    """Bounds a ratio of the provider's tokens to ours."""
    return min(max(ratio, _LOWEST_RATIO), _HIGHEST_RATIO)


def calibrated(state: State, ours: int, theirs: int) -> State:
    """Corrects our token counts by the provider's. Small differences are left, so that decisions don't flutter."""
    if ours < MEASURABLE or not theirs:
        return state
    ratio = plausible_scale(theirs / ours)
    if abs(ratio / state.token_ratio - 1) < _RATIO_TOLERANCE:
        return state
    return structs.replace(state, token_ratio=round(ratio, 3))


def _direct_usage(decision: Decision, reported: Usage) -> Usage:
    """Estimates the client's own request, had it been sent instead of the view."""
    prompt = max(0, reported.prompt + decision.tokens_removed)
    if not decision.markers.client_caches:
        return Usage(prompt, 0, 0, reported.output)
    if decision.view.is_empty:
        return reported
    if decision.cold or _missed_cache(decision, reported):  # the provider would have dealt a direct call this miss too
        return _with_cache(prompt, reported.cached, reported)
    new = decision.state.received - decision.previous.received
    return _with_cache(prompt, prompt - new * decision.state.token_ratio, reported)


def _planned_usage(decision: Decision, reported: Usage) -> Usage:
    """Estimates the view, had it been sent instead of the client's request."""
    if decision.view.is_empty:
        return reported
    prompt = max(0, reported.prompt - decision.tokens_removed)
    kept = decision.kept * decision.state.token_ratio
    return _with_cache(prompt, min(reported.cached, kept), reported)


def _with_cache(prompt: int, reusable: float, reported: Usage) -> Usage:
    cached = max(0, min(prompt, round(reusable)))
    written = prompt - cached if reported.written else 0
    return Usage(prompt, cached, written, reported.output)


def _missed_cache(decision: Decision, reported: Usage) -> bool:
    """Whether we extended the previous request, and the provider still read less than half of it from its cache."""
    expected = decision.kept * decision.state.token_ratio
    if decision.reason or expected <= MEASURABLE:
        return False
    return reported.cached < expected / 2
