"""What a request cost, and what a direct call with its own cache would have cost."""

from typing import NamedTuple

from msgspec import structs

from tierwise_core.profiles import Profile
from tierwise_core.refusals import Refusal
from tierwise_core.situation import Plan, State

_SCALE_RANGE = (0.8, 2.5)
MEASURABLE = 2000  # tokens; below this, framing outweighs the tokenizer, and providers don't cache


class Usage(NamedTuple):
    """As the provider reported it."""

    prompt: int = 0  # all of it, cached and written tokens included
    cached: int = 0
    written: int = 0
    output: int = 0
    is_size: bool = True  # False if the provider ran several steps, so that `prompt` is more than we sent
    reports_cache: bool = True


def dollars(profile: Profile, usage: Usage, long_life: bool = False) -> float:
    write = profile.long_cache_write if long_life else profile.cache_write
    plain = max(0, usage.prompt - usage.cached - usage.written)
    prompt = (plain + profile.cache_read * usage.cached + write * usage.written) * profile.input_price
    output = usage.output * profile.output_price
    if profile.cliff and usage.prompt > profile.cliff.tokens:
        prompt, output = prompt * profile.cliff.input_factor, output * profile.cliff.output_factor
    return (prompt + output) / 1e6


def direct_usage(plan: Plan, reported: Usage, client_caches: bool) -> Usage:
    """The client's own request, if it had been sent instead of the plan's."""
    state = plan.state
    prompt = max(0, reported.prompt + round((state.received - state.planned) * state.scale))
    if not client_caches:
        return Usage(prompt, 0, 0, reported.output)
    if state.view.is_empty:
        return reported
    reusable = prompt - (state.received - plan.previous.received) * state.scale
    # A miss that the provider dealt us, it would have dealt a direct call too.
    missed = plan.cold or missed_cache(plan, reported)
    return _with_cache(prompt, reported.cached if missed else reusable, reported)


def planned_usage(plan: Plan, reported: Usage) -> Usage:
    """The plan's request, if it had been sent instead of the client's."""
    state = plan.state
    if state.view.is_empty:
        return reported
    prompt = max(0, reported.prompt - round((state.received - state.planned) * state.scale))
    return _with_cache(prompt, min(reported.cached, plan.kept * state.scale), reported)


def _with_cache(prompt: int, reusable: float, reported: Usage) -> Usage:
    cached = max(0, min(prompt, round(reusable)))
    return Usage(prompt, cached, prompt - cached if reported.written else 0, reported.output)


def missed_cache(plan: Plan, reported: Usage) -> bool:
    """Whether we extended the previous request, and the provider still read less than half of it from its cache."""
    expected = plan.kept * plan.state.scale
    return plan.reason is None and expected > MEASURABLE and reported.cached < expected / 2


def plausible_scale(ratio: float) -> float:
    """Of the provider's tokens to ours."""
    return min(max(ratio, _SCALE_RANGE[0]), _SCALE_RANGE[1])


def calibrated(state: State, ours: int, theirs: int) -> State:
    """Corrects our token counts by the provider's. Small differences are left, so that decisions don't flutter."""
    scale = plausible_scale(theirs / max(1, ours))
    if ours < MEASURABLE or not theirs or abs(scale / state.scale - 1) < 0.03:
        return state
    return structs.replace(state, scale=round(scale, 3))


def after_overflow(state: State, refusal: Refusal) -> State:
    """The window is what the provider says. If it names none, or one that we were within, it is less than we sent."""
    state = calibrated(state, state.planned, refusal.counted or 0)
    sent = int(state.planned * state.scale)
    window = refusal.window if refusal.window and refusal.window <= sent * 1.1 else int(sent * 0.9)
    return structs.replace(state, window=window)
