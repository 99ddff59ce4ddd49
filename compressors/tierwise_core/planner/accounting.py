"""What a request cost, what a direct call with its own cache would have cost, and what the provider's count teaches."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import structs

from tierwise_core.agents.signs import Signs
from tierwise_core.apis.caching import costs_more
from tierwise_core.common.policy import Policy
from tierwise_core.common.usage import Usage, dollars
from tierwise_core.conversation.account import Account, Cache, Cached, within
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import caches
from tierwise_core.planner.caches import Lookup, Prompt
from tierwise_core.planner.decision import Decision
from tierwise_core.planner.estimates import LEAST_CACHED, Observed, twin_usage
from tierwise_core.planner.misses import Miss, miss_of
from tierwise_core.steering import summarising

MEASURABLE = 2000  # tokens; below this, framing outweighs the tokenizer, and providers don't cache
_LOWEST_RATIO = 0.8
_HIGHEST_RATIO = 2.5
_RATIO_TOLERANCE = 0.03
_MICRO = 1_000_000
_FADING = 0.7  # of the lead, with each request that shows none
_LEAST_LEAD = 100  # tokens
_SUMMARISER_READS = {"user": 600, "assistant": 600, "tool": 60}  # tokens of a message, at most

Payment = Literal["metered", "subscription", "unpriced"]  # only for the first are the dollars on anyone's bill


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
    round_costs: tuple[float, ...]  # these two make up `cost`
    retry_costs: tuple[float, ...] = ()
    miss: Miss | None = None
    summary_cost: float = 0.0  # a guess, for the summary that its view has made due
    payment: Payment = "metered"
    signs: Signs | None = None  # None if the request was passed on unread


class Settled(NamedTuple):
    bill: Bill
    account: Account  # for the next request


def plain_bill(policy: Policy, rounds: Sequence[Usage], long_life: bool = False) -> Bill:
    """Adds up what the provider reported for each round, and takes the first for the client's own request."""
    costs = [dollars(policy.profile, usage, long_life) for usage in rounds]
    return Bill(
        original=rounds[0].prompt,
        sent=sum(usage.prompt for usage in rounds),
        cached=sum(usage.cached for usage in rounds),
        written=sum(usage.written for usage in rounds),
        output=sum(usage.output for usage in rounds),
        cost=sum(costs),
        direct_cost=costs[0],
        hidden_rounds=len(rounds) - 1,
        hidden_cost=sum(costs[1:]),
        planned_cost=None,
        round_costs=tuple(costs),
    )


def settled(history: History, decision: Decision, policy: Policy, rounds: Sequence[Usage]) -> Settled:
    """Prices a planned request both ways, and enters it in its conversation's account."""
    long_life = costs_more(decision.markers.long_life)
    bill = plain_bill(policy, rounds, long_life)
    reported = rounds[0]._replace(output=rounds[-1].output)
    now = decision.state.at
    account = decision.state.account
    direct, view = _lookups(history, decision, policy)
    sent = Observed(view if decision.sends_view else direct, reported, _ratio(decision, reported), now, account.unread)
    direct_size = _direct_size(decision, sent)
    bill = bill._replace(miss=miss_of(decision, policy, sent))

    if policy.mode == "on":
        usage = twin_usage(sent, direct, direct_size, may_be_warmer=True)
        bill = bill._replace(original=usage.prompt, direct_cost=dollars(policy.profile, usage, long_life))
    else:
        is_alike = decision.view.is_empty or not (decision.reason or account.lead)
        size = max(0, reported.prompt - round((decision.state.received - decision.planned) * sent.ratio))
        usage = twin_usage(sent, view, size, may_be_warmer=is_alike)
        bill = bill._replace(planned_cost=dollars(policy.profile, usage, long_life))

    account = structs.replace(
        account,
        direct_cache=direct.prompt.stored(account.direct_cache, now),
        lead=_lead(decision, sent),
        unread=_unread_in_a_row(sent),
        answered=len(history),
        sent_ratio=round(sent.ratio, 5),
        direct_ratio=round(direct_size / decision.state.received, 5) if _is_measured(decision, reported) else 0.0,
    )
    if policy.mode == "off":  # the view was neither sent nor kept
        return Settled(bill, account)
    view_cost = bill.cost if bill.planned_cost is None else bill.planned_cost
    account = structs.replace(
        account,
        view_cache=view.prompt.stored(account.view_cache, now),
        direct_cost=account.direct_cost + round(bill.direct_cost * _MICRO),
        view_cost=account.view_cost + round(view_cost * _MICRO),
    )
    if decision.summary_is_due and account.summarised != decision.view.whole_from:
        guess = summary_cost(history, decision.view, decision.view.whole_from, policy)
        account = structs.replace(account, view_cost=account.view_cost + guess, summarised=decision.view.whole_from)
        bill = bill._replace(summary_cost=guess / _MICRO)
    return Settled(bill, account)


def summary_cost(history: History, view: View, end: int, policy: Policy) -> int:
    """Guesses the cost of a summary up to `end`, in the account's unit. No request waits to hear the real one."""
    start = view.summary.end if view.summary else history.opening_end
    read = sum(min(info.tokens, _SUMMARISER_READS.get(info.role, 0)) for info in history.info[start:end])
    material = min(max(read, policy.budget // 6), policy.budget, history.tokens(min(start, end), end))
    usage = Usage(material, output=summarising.cap(policy.budget) // 2)
    return round(dollars(policy.profile, usage) * _MICRO)


def carried(previous: State, view: View, diverged: bool) -> Account:
    """Returns the account for the next request, without the prefixes that this one and its view have changed."""
    account = previous.account
    direct_cache = within(account.direct_cache, previous.length)
    if diverged:
        direct_cache = caches.renewed(direct_cache, previous.at)
    return structs.replace(account, direct_cache=direct_cache, view_cache=previous.cache_for(view))


def plausible_ratio(ratio: float) -> float:
    """Bounds a ratio of the provider's tokens to ours."""
    return min(max(ratio, _LOWEST_RATIO), _HIGHEST_RATIO)


def calibrated(state: State, ours: int, theirs: int) -> State:
    """Corrects our token counts by the provider's. Small differences are left, so that decisions don't flutter."""
    if ours < MEASURABLE or not theirs:
        return state
    ratio = plausible_ratio(theirs / ours)
    if abs(ratio / state.token_ratio - 1) < _RATIO_TOLERANCE:
        return state
    return structs.replace(state, token_ratio=round(ratio, 3))


def _lookups(history: History, decision: Decision, policy: Policy) -> tuple[Lookup, Lookup]:
    """Looks up the client's request and the view, each in its own cache."""
    now = decision.state.at
    account = decision.state.account
    direct = caches.clients_prompt(history, policy.profile)
    view = caches.views_prompt(history, decision.view, policy.profile, decision.markers)
    if policy.mode == "on" and not decision.sends_view:
        view = direct
    direct_cache = account.direct_cache
    if account.lead and policy.mode == "on" and not decision.view.is_empty:
        direct_cache += _left_by_others(direct, decision)
    view_cache = decision.previous.cache_for(decision.view)
    return direct.look_up(direct_cache, now), view.look_up(view_cache, now)


def _left_by_others(direct: Prompt, decision: Decision) -> Cache:
    """Guesses the entry of the request before this one, which came under another key that shares the cache."""
    answers = _new_answers(direct.history, decision.previous)
    if not answers or direct.last_mark is None:
        return ()
    now = decision.state.at
    pace = (now - decision.previous.at) / len(answers)
    lifetime = int(direct.marks[direct.last_mark])
    return (Cached(direct.lane, answers[-1], int(now - pace), lifetime, direct.is_exact),)


def _lead(decision: Decision, sent: Observed) -> int:
    """Notes what the provider had cached of messages that were new to us, as it does for a pool of keys."""
    history = sent.lookup.prompt.history
    previous = decision.previous
    lead = decision.state.account.lead
    answers = _new_answers(history, previous)
    if not answers:
        return lead
    if len(answers) == 1 and previous.length:
        return int(lead * _FADING) if lead > _LEAST_LEAD else 0
    if sent.lookup.prompt.view.whole_from or not sent.usage.cached:  # the usage can't tell
        return lead
    unseen = history.tokens(max(previous.length, history.opening_end), answers[-1])
    has_read_them = sent.uncached / sent.ratio < history.tokens(answers[-1]) + unseen / 2
    return unseen if has_read_them else lead  # an edit or another model explains a miss


def has_missed_requests(history: History, previous: State) -> bool:
    """Whether the conversation has gone on elsewhere since its last request."""
    return previous.length > 0 and len(_new_answers(history, previous)) > 1


def _new_answers(history: History, previous: State) -> list[int]:
    """Lists where the answers start that have come since the last request. Each had a request of its own."""
    info = history.info
    answers = [index for index in range(max(1, previous.length), len(info)) if info[index].role == "assistant"]
    return [index for index in answers if info[index - 1].role != "assistant"]


def _unread_in_a_row(sent: Observed) -> int:
    if sent.was_lost and not sent.may_be_too_short:
        return sent.unread_before + 1
    return 0 if sent.usage.cached else sent.unread_before


def _direct_size(decision: Decision, sent: Observed) -> int:
    """Works out the size of the client's request, as the provider would count it.

    What we removed has another ratio than what we wrote. But the provider counted each message once, when it was
    appended, so the size grows by what the provider's own count grew by.
    """
    state = decision.state
    previous = decision.previous
    account = state.account
    if not decision.sends_view or decision.view.is_empty:
        return sent.usage.prompt
    if not account.direct_ratio or previous.model != state.model or not _is_measured(decision, sent.usage):
        return max(0, sent.usage.prompt + round((state.received - decision.planned) * sent.ratio))
    has_only_grown = sent.lookup.position == previous.length and previous.planned and not state.tail
    if decision.reason or not has_only_grown:
        return round(state.received * account.direct_ratio)
    growth = sent.usage.prompt - previous.planned * account.sent_ratio
    our_part = (decision.planned - previous.planned) - (state.received - previous.received)
    return round(previous.received * account.direct_ratio + growth - our_part * sent.ratio)


def _ratio(decision: Decision, reported: Usage) -> float:
    """This request's own ratio is exact, where the state's is an older one, or none at all."""
    if not _is_measured(decision, reported):
        return decision.state.token_ratio
    return reported.prompt / _tokens_sent(decision)


def _is_measured(decision: Decision, reported: Usage) -> bool:
    ours = _tokens_sent(decision)
    if ours < LEAST_CACHED or not reported.is_size:
        return False
    return _LOWEST_RATIO / 2 <= reported.prompt / ours <= _HIGHEST_RATIO


def _tokens_sent(decision: Decision) -> int:
    return decision.planned if decision.sends_view else decision.state.received
