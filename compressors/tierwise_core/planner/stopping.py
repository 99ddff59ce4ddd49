"""When to stop rewriting a conversation, because we would lose on it:

dearer        it has cost more than a direct call, and the next rewrite would not earn its price back either
shared_cache  its requests come under several keys that share the provider's cache, and each would get its own view

A stopped conversation keeps its view and is appended to, since going back to the client's bytes would be one more
rewrite. It is rewritten again once that can no longer make it dearer, and always if the window or the user demands it.
"""

from dataclasses import replace

from msgspec import structs

from tierwise_core.common.policy import Policy
from tierwise_core.conversation.account import Account
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import CacheMarkers, marking
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import accounting, caches, drafts, rotation, timing
from tierwise_core.planner.caches import Lookup
from tierwise_core.planner.decision import Stop
from tierwise_core.planner.drafts import Draft
from tierwise_core.planner.planning import Planning
from tierwise_core.rewrite import summaries
from tierwise_core.steering import summarising

MOST_LOSS = 0.015  # of the direct bill; the promise is 3%, and our figures are estimates
_LEAD_MARGIN = 3  # what a view saves on each request must be this many times what it loses of the shared cache
_OUTSIZED_FACTOR = 5  # times the usual step
_NEAR_SHARE = 1 / 3  # of the budget, left before it forces a rewrite
_USUAL_VIEW_SHARE = 0.6  # of the limit
_REQUESTS_IN_DOUBT = 3  # to earn a rewrite back in, after a stop or where models take turns
_MOST_MISSES = 2  # in a row, before we stop paying for cache writes that the client never asked for
_MISSES_BETWEEN_TRIALS = 32


def standing(planning: Planning) -> Stop | None:
    """Says why no rewrite is to be weighed for this request, if none is. It renders nothing, so it is cheap."""
    account = planning.state.account
    if not (account.lead or account.stake) or _must_rewrite(planning) or timing.is_short(planning):
        return None
    if _would_leave_a_shared_cache(planning):
        return "shared_cache"
    if not account.stake or _has_little_cached(planning):
        return None
    gain = _expected_gain(planning, int(_USUAL_VIEW_SHARE * planning.limits.limit))
    return None if _can_afford(account, account.stake - gain) else "dearer"


def checked(planning: Planning, draft: Draft) -> Draft:
    """Lets a rewrite pass if the conversation can afford it, and otherwise appends. The first is a bet by nature."""
    if not draft.reason or _must_rewrite(planning):
        return draft
    if draft.reason != "budget" and _may_share_a_cache(planning):
        return drafts.waiting(planning, shortfall=0)
    account = planning.state.account
    others = _other_caches(planning)
    if account.unread >= _MOST_MISSES or not (others or planning.view.whole_from):
        return draft
    price = _price(planning, draft.state.view, others)
    if price <= 0:
        return draft
    recall = _micros(planning, _recalled(planning) * timing.write_price(planning) * (1 + others))
    stake = price + recall + _summary_cost(planning, draft.state)
    if _can_afford(account, stake):
        return draft
    if draft.reason != "budget":
        return drafts.waiting(planning, shortfall=0)
    if _is_outsized(planning) or _can_afford(
        account, stake - _expected_gain(planning, draft.state.view.tokens(planning.history))
    ):
        return draft
    held = drafts.appended(planning)
    state = structs.replace(held.state, account=structs.replace(account, stake=stake))
    return replace(held, state=state, stopped="dearer")


def may_buy_summary(history: History, policy: Policy, draft: Draft) -> bool:
    """A summary serves only the next rewrite. Unless savings cover it, it waits until that is near."""
    account = draft.state.account
    view = draft.state.view
    if draft.stopped:
        return False
    if draft.spare < _NEAR_SHARE * policy.budget / draft.state.token_ratio or account.summarised == view.whole_from:
        return True
    return _can_afford(account, accounting.summary_cost(history, view, view.whole_from, policy))


def without_unread_markers(markers: CacheMarkers, account: Account) -> CacheMarkers:
    """Drops our markers where the provider's usage shows that what they write is never read. We retry now and then."""
    is_a_trial = account.unread % _MISSES_BETWEEN_TRIALS < _MOST_MISSES
    if markers.client_caches or is_a_trial:
        return markers
    return markers._replace(field=None)


def _must_rewrite(planning: Planning) -> bool:
    if planning.overflows or timing.is_asked(planning) or summaries.waiting(planning.view):
        return True
    room = planning.limits.room
    if room is not None and planning.size + planning.reserve > room:  # automatic recall must fit too
        return True
    cliff = planning.policy.profile.cliff
    size = planning.view.prompt_tokens(planning.history) * planning.state.token_ratio
    return cliff is not None and size > cliff.tokens * 0.95


def _would_leave_a_shared_cache(planning: Planning) -> bool:
    if planning.view.whole_from:
        return False
    profile = planning.policy.profile
    lost = planning.state.account.lead * (timing.write_price(planning) - profile.cache_read)
    saved = (planning.size - _USUAL_VIEW_SHARE * planning.limits.limit) * profile.cache_read
    return lost > 0 and saved < lost * _LEAD_MARGIN


def _may_share_a_cache(planning: Planning) -> bool:
    """Whether requests that we never saw may keep the client's own bytes cached. Once we rewrite, no usage can tell."""
    if planning.view.whole_from:
        return False
    # The answers after an edit only look new, and those from before a long pause have expired with the rest.
    if planning.inputs.diverged or planning.cold == "expired":
        return planning.state.account.lead > 0
    return accounting.has_missed_requests(planning.history, planning.previous)


def _can_afford(account: Account, stake: int) -> bool:
    return account.view_cost + stake <= account.direct_cost * (1 + MOST_LOSS)


def _is_outsized(planning: Planning) -> bool:
    """Whether the budget was passed by one step that is unlike the others, which says nothing of those to come."""
    history = planning.history
    usual = history.tokens(0, history.newest_start) / len(history.steps)
    return history.tokens(history.newest_start) > max(_OUTSIZED_FACTOR * usual, planning.limits.limit / 2)


def _has_little_cached(planning: Planning) -> bool:
    """Whether more must be written anyway than a new view would be, so that a rewrite may well be free."""
    if planning.state.account.unread >= _MOST_MISSES:
        return True
    return _look_up(planning, planning.view).unread > _USUAL_VIEW_SHARE * planning.limits.limit


def _other_caches(planning: Planning) -> int:
    """Counts the models that take turns with this one. Each will have to write the new view to its own cache."""
    preamble = planning.history.preamble.prefix
    has_come_back = rotation.is_warm(planning.left, preamble)
    return max(int(has_come_back), rotation.others_in_use(planning.left, preamble))


def _price(planning: Planning, view: View, others: int) -> int:
    """What a new view costs more than the old, on the first request to each model."""
    old = _look_up(planning, planning.view)
    new = _look_up(planning, view)
    cache = accounting.carried(planning.previous, planning.view, diverged=False).view_cache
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


def _look_up(planning: Planning, view: View) -> Lookup:
    history = planning.history
    profile = planning.policy.profile
    prompt = caches.views_prompt(history, view, profile, marking(history, view, profile, planning.state.tail))
    cache = accounting.carried(planning.previous, view, diverged=False).view_cache
    return prompt.look_up(cache, planning.inputs.now)


def _cost(planning: Planning, lookup: Lookup) -> int:
    read = lookup.read * planning.policy.profile.cache_read
    return _micros(planning, read + lookup.unread * timing.write_price(planning))


def _expected_gain(planning: Planning, size: int) -> int:
    """What a view of this size will save against a direct call, before it is rewritten in its turn."""
    history = planning.history
    removed = history.tokens(history.compaction_start) - size
    return _micros(planning, _requests_served(planning, size) * removed * planning.policy.profile.cache_read)


def _requests_served(planning: Planning, size: int) -> float:
    """Expects a view to last until it is full, and no longer than the last one did."""
    if planning.state.account.stake or _other_caches(planning):
        return _REQUESTS_IN_DOUBT
    history = planning.history
    answers = [step.start for step in history.steps if step.role == "assistant"]
    growth = history.tokens() / max(1, len(answers))
    until_full = 1 + max(0, planning.limits.limit - _recalled(planning) - size) / growth
    return min(until_full, sum(start >= planning.view.whole_from for start in answers))


def _micros(planning: Planning, tokens: float) -> int:
    """Prices our tokens as plain input, in the account's millionths of a dollar."""
    return round(tokens * planning.state.token_ratio * planning.policy.profile.input_price)
