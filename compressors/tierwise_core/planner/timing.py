"""When to rewrite, and from where. We append, unless there is a reason:

budget  the history is over its limit, or the provider said that it is
pays    the cost wasted on removable tokens after some boundary has reached the price of writing them again
cold    the cache has expired or the client changed its own prefix, so a rewrite is free
asked   by the user or the model, or because something in the view was erased
"""

from typing import NamedTuple

from tierwise_core.apis.caching import CACHE_CONTROL
from tierwise_core.planner import additions
from tierwise_core.planner.decision import Reason
from tierwise_core.planner.planning import Planning
from tierwise_core.rewrite import summaries
from tierwise_core.rewrite.grading import EVERYTHING, boundary
from tierwise_core.tiers.ladder import ARGUMENT_STUBS, BRIEF_DIGEST, EXCERPTS, GLOSSARY_SHARE, LADDER, SUMMARY

UNTOUCHED_SHARE = 1 / 3  # of the budget
WORTHWHILE_SHARE = 1 / 8  # of the limit
REPEAT_REWRITE_DISCOUNT = 0.7  # on the price of any rewrite but the first, since a long conversation tends to go on
KEEP_FROM_TIERS = (EXCERPTS, ARGUMENT_STUBS, BRIEF_DIGEST, EVERYTHING)  # where a rewrite may start, youngest first


class Option(NamedTuple):
    """A rewrite that keeps the buckets of one tier and all older ones."""

    keep_from_tier: int
    start: int
    tokens: int  # of the view from there on
    removable: float  # a guess, which costs no rendering
    wasted_cost: float  # paid so far for the removable tokens, in input tokens at full price


class Verdict(NamedTuple):
    reason: Reason | None
    to_try: list[int]  # values of `keep_from_tier`, the oldest first
    wasted_cost: dict[int, float]


def is_asked(planning: Planning) -> bool:
    return planning.asked is not None or planning.view.is_scrubbed


def is_short(planning: Planning) -> bool:
    """Whether the history is so short that we leave it alone."""
    if planning.view.whole_from or planning.overflows:
        return False
    return planning.size * planning.state.token_ratio < planning.policy.budget * UNTOUCHED_SHARE


def may_rewrite(planning: Planning) -> bool:
    if is_asked(planning) or summaries.waiting(planning.view):
        return True
    return not is_short(planning) and bool(verdict(planning).to_try)


def verdict(planning: Planning) -> Verdict:
    """Says why to rewrite now, if at all, and from where."""
    options = _options(planning)
    wasted = {option.keep_from_tier: option.wasted_cost for option in options}
    worthwhile = planning.limits.limit * WORTHWHILE_SHARE

    if planning.overflows or planning.size > planning.limits.limit:
        return Verdict("budget", [EVERYTHING], wasted)
    if options[-1].removable < worthwhile:
        return Verdict(None, [], wasted)
    if _is_free(planning):
        return Verdict("cold", [EVERYTHING], wasted)
    if planning.size < planning.state.wait_for or not _has_news(planning):
        return Verdict(None, [], wasted)

    due = []
    for option in reversed(options):
        if option.removable >= worthwhile and option.wasted_cost >= _price(planning, option):
            due.append(option.keep_from_tier)
    return Verdict("pays", due, wasted)


def _has_news(planning: Planning) -> bool:
    return planning.state.length < len(planning.history)


def _is_free(planning: Planning) -> bool:
    if planning.cold:
        return planning.cold != "first"
    unsent = planning.history.tokens(planning.state.length)
    return planning.inputs.diverged and unsent > planning.size * 0.75


def _options(planning: Planning) -> list[Option]:
    history = planning.history
    read_price = planning.policy.profile.cache_read if _has_news(planning) else 0
    options = []
    for tier in KEEP_FROM_TIERS:
        start = boundary(history, planning.view, tier)
        if tier == EVERYTHING or start > history.opening_end:
            tokens = planning.view.tokens(history, start)
            removable = _removable(planning, tier, start, tokens)
            wasted = planning.state.wasted_cost.get(tier, 0.0) + read_price * removable
            options.append(Option(tier, start, tokens, removable, wasted))
    return options


def _removable(planning: Planning, keep_from_tier: int, start: int, tokens: int) -> float:
    history = planning.history
    target = planning.limits.target
    share = sum(tier.share for tier in LADDER[:keep_from_tier]) + GLOSSARY_SHARE
    older = history.info[start : history.newest_start]
    fixed = sum([message.tokens for message in older if message.role == "system"])
    fixed += max(0, history.tokens(history.newest_start) - target // 20)
    excess = tokens - fixed - share * target
    return max(0.0, excess * (1 - LADDER[min(keep_from_tier, SUMMARY)].keeps))


def _price(planning: Planning, option: Option) -> float:
    """What writing the new suffix costs, over reading it."""
    profile = planning.policy.profile
    written = option.tokens - option.removable + _uncached_before(planning, option)
    write_price = profile.long_cache_write if planning.markers.long_life else profile.cache_write
    discount = REPEAT_REWRITE_DISCOUNT if planning.view.whole_from else 1
    return discount * (write_price - profile.cache_read) * written


def _uncached_before(planning: Planning, option: Option) -> int:
    """The tokens between the last cache entry that stays alive and the start of the rewrite."""
    history = planning.history
    view = planning.view
    if history.takes_tools and additions.offered_tools(history, planning.policy) and not view.tools:
        return view.prompt_tokens(history) - option.tokens  # our tools will stand before all else
    field = planning.policy.profile.markers
    if not field:
        return 0
    alive = [position for position in view.marker_positions[: planning.markers.free] if position <= option.start]
    tokens = view.tokens(history, max(alive, default=history.compaction_start)) - option.tokens
    if not alive and not history.preamble.markers and field == CACHE_CONTROL:
        tokens += history.preamble.tokens
    return tokens
