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
from tierwise_core.conversation.markers import CacheMarkers
from tierwise_core.planner import accounting, drafts, stakes, timing
from tierwise_core.planner.decision import Stop
from tierwise_core.planner.drafts import Draft
from tierwise_core.planner.limits import HEADROOM
from tierwise_core.planner.planning import Planning
from tierwise_core.rewrite import summaries

MOST_LOSS = 0.015  # of the direct bill; the promise is 3%, and our figures are estimates
_LEAD_MARGIN = 3  # what a view saves on each request must be this many times what it loses of the shared cache
_OUTSIZED_FACTOR = 5  # times the usual step
_NEAR_SHARE = 1 / 3  # of the budget, left before it forces a rewrite
_USUAL_VIEW_SHARE = 0.6  # of the limit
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
    gain = stakes.expected_gain(planning, int(_USUAL_VIEW_SHARE * planning.limits.limit))
    return None if _can_afford(account, account.stake - gain) else "dearer"


def checked(planning: Planning, draft: Draft) -> Draft:
    """Lets a rewrite pass if the conversation can afford it, and otherwise appends. The first is a bet by nature."""
    if not draft.reason or _must_rewrite(planning):
        return draft
    if draft.reason != "budget" and _may_share_a_cache(planning):
        return drafts.waiting(planning, shortfall=0)
    account = planning.state.account
    is_first_bet = not planning.view.whole_from and not stakes.other_caches(planning)
    if is_first_bet or account.unread >= _MOST_MISSES:
        return draft

    stake = stakes.stake(planning, draft.state)
    if not stake or _can_afford(account, stake):
        return draft
    if draft.reason != "budget":
        return drafts.waiting(planning, shortfall=0)
    if _is_outsized(planning):
        return draft
    gain = stakes.expected_gain(planning, draft.state.view.tokens(planning.history))
    if _can_afford(account, stake - gain):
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
    rewrite_is_near = draft.spare < _NEAR_SHARE * policy.budget / draft.state.token_ratio
    is_booked = account.summarised == view.whole_from
    if rewrite_is_near or is_booked:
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
    return cliff is not None and size > cliff.tokens * HEADROOM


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
    return stakes.look_up(planning, planning.view).unread > _USUAL_VIEW_SHARE * planning.limits.limit
