"""What a request cost, and what a direct call with its own cache would have cost."""

from msgspec import structs

from tierwise_core.apis.refusals import Refusal
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.state import State
from tierwise_core.planner.situation import Plan

_SCALE_RANGE = (0.8, 2.5)
MEASURABLE = 2000  # tokens; below this, framing outweighs the tokenizer, and providers don't cache


def direct_usage(plan: Plan, reported: Usage, client_caches: bool) -> Usage:
    """The client's own request, if it had been sent instead of the plan's."""
    state = plan.state
    prompt = max(0, reported.prompt + round((state.received - state.planned) * state.token_ratio))
    if not client_caches:
        return Usage(prompt, 0, 0, reported.output)
    if state.view.is_empty:
        return reported
    reusable = prompt - (state.received - plan.previous.received) * state.token_ratio
    # A miss that the provider dealt us, it would have dealt a direct call too.
    missed = plan.cold or missed_cache(plan, reported)
    return _with_cache(prompt, reported.cached if missed else reusable, reported)


def planned_usage(plan: Plan, reported: Usage) -> Usage:
    """The plan's request, if it had been sent instead of the client's."""
    state = plan.state
    if state.view.is_empty:
        return reported
    prompt = max(0, reported.prompt - round((state.received - state.planned) * state.token_ratio))
    return _with_cache(prompt, min(reported.cached, plan.kept * state.token_ratio), reported)


def _with_cache(prompt: int, reusable: float, reported: Usage) -> Usage:
    cached = max(0, min(prompt, round(reusable)))
    return Usage(prompt, cached, prompt - cached if reported.written else 0, reported.output)


def missed_cache(plan: Plan, reported: Usage) -> bool:
    """Whether we extended the previous request, and the provider still read less than half of it from its cache."""
    expected = plan.kept * plan.state.token_ratio
    return plan.reason is None and expected > MEASURABLE and reported.cached < expected / 2


def plausible_scale(ratio: float) -> float:
    """Of the provider's tokens to ours."""
    return min(max(ratio, _SCALE_RANGE[0]), _SCALE_RANGE[1])


def calibrated(state: State, ours: int, theirs: int) -> State:
    """Corrects our token counts by the provider's. Small differences are left, so that decisions don't flutter."""
    token_ratio = plausible_scale(theirs / max(1, ours))
    if ours < MEASURABLE or not theirs or abs(token_ratio / state.token_ratio - 1) < 0.03:
        return state
    return structs.replace(state, token_ratio=round(token_ratio, 3))


def after_overflow(state: State, refusal: Refusal) -> State:
    """The window is what the provider says. If it names none, or one that we were within, it is less than we sent."""
    state = calibrated(state, state.planned, refusal.counted or 0)
    sent = int(state.planned * state.token_ratio)
    window = refusal.window if refusal.window and refusal.window <= sent * 1.1 else int(sent * 0.9)
    return structs.replace(state, window=window)
