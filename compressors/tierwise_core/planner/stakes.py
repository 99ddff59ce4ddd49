"""What a rewrite puts at stake and what it may earn back, in the account's millionths of a dollar."""

from tierwise_core.conversation.markers import marking
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import accounting, caches, rotation, timing
from tierwise_core.planner.caches import Lookup
from tierwise_core.planner.planning import Planning
from tierwise_core.steering import summarising

_REQUESTS_IN_DOUBT = 3  # to earn a rewrite back in, after a stop or where models take turns


def stake(planning: Planning, state: State) -> int:
    """Prices a rewrite to a new state, with the recall and the summary that follow it. A free one stakes nothing."""
    others = other_caches(planning)
    price = _price(planning, state.view, others)
    if price <= 0:
        return 0
    recall = _micros(planning, _recalled(planning) * timing.write_price(planning) * (1 + others))
    return price + recall + _summary_cost(planning, state)


def expected_gain(planning: Planning, size: int) -> int:
    """What a view of this size will save against a direct call, before it is rewritten in its turn."""
    history = planning.history
    removed = history.tokens(history.compaction_start) - size
    return _micros(planning, _requests_served(planning, size) * removed * planning.policy.profile.cache_read)


def other_caches(planning: Planning) -> int:
    """Counts the models that take turns with this one. Each will have to write the new view to its own cache."""
    preamble = planning.history.preamble.prefix
    has_come_back = rotation.is_warm(planning.left, preamble)
    return max(int(has_come_back), rotation.others_in_use(planning.left, preamble))


def look_up(planning: Planning, view: View) -> Lookup:
    history = planning.history
    profile = planning.policy.profile
    prompt = caches.views_prompt(history, view, profile, marking(history, view, profile, planning.state.tail))
    cache = planning.previous.cache_for(view)
    return prompt.look_up(cache, planning.inputs.now)


def _price(planning: Planning, view: View, others: int) -> int:
    """What a new view costs more than the old, on the first request to each model."""
    old = look_up(planning, planning.view)
    new = look_up(planning, view)
    cache = planning.previous.cache_for(planning.view)
    entry = next((entry for entry in cache if entry.lane != old.prompt.lane), None)
    elsewhere = _cost(planning, new._replace(entry=None)) - _cost(planning, old._replace(entry=entry))
    return _cost(planning, new) - _cost(planning, old) + others * max(0, elsewhere)


def _summary_cost(planning: Planning, state: State) -> int:
    """Some rewrites bring with them a summary of what they drop."""
    policy = planning.policy
    view = state.view
    is_wanted = summarising.is_wanted(view, view.summary, summarising.budget_of(policy, state))
    if not policy.features.summaries or not is_wanted:
        return 0
    return accounting.summary_cost(planning.history, view, view.whole_from, policy)


def _recalled(planning: Planning) -> int:
    """Counts what automatic recall has added since the last rewrite. The next drops it, and as much comes again."""
    if not planning.reserve:
        return 0
    start = max(planning.view.whole_from, planning.history.opening_end)
    return max(0, planning.view.tokens(planning.history, start) - planning.history.tokens(start))


def _cost(planning: Planning, lookup: Lookup) -> int:
    read = lookup.read * planning.policy.profile.cache_read
    return _micros(planning, read + lookup.unread * timing.write_price(planning))


def _requests_served(planning: Planning, size: int) -> float:
    """Expects a view to last until it is full, and no longer than the last one did."""
    if planning.state.account.stake or other_caches(planning):
        return _REQUESTS_IN_DOUBT
    history = planning.history
    answers = [step.start for step in history.steps if step.role == "assistant"]
    growth = history.tokens() / max(1, len(answers))
    until_full = 1 + max(0, planning.limits.limit - _recalled(planning) - size) / growth
    return min(until_full, sum(start >= planning.view.whole_from for start in answers))


def _micros(planning: Planning, tokens: float) -> int:
    """Prices our tokens as plain input, in the account's millionths of a dollar."""
    return round(tokens * planning.state.token_ratio * planning.policy.profile.input_price)
