"""Why the provider read less from its cache than it had been sent. The metric and the inspector both ask here."""

from typing import Literal, NamedTuple

from tierwise_core.common.policy import Policy
from tierwise_core.planner.decision import Decision
from tierwise_core.planner.estimates import Observed

Cause = Literal["rewrite", "expired", "client_change", "provider", "unknown"]

HIT_SHARE = 0.8  # of a prefix, which counts as all of it: providers cache in blocks, and our counts are not theirs
_SHORT = 2000  # tokens; a provider may not cache so few


class Miss(NamedTuple):
    cause: Cause
    idle: int  # seconds since the request before
    lifetime: int  # of the cache, as we know it
    is_counted: bool  # we extended the request before, and under half of it was read


def miss_of(decision: Decision, policy: Policy, sent: Observed) -> Miss | None:
    """Returns None if nothing was lost, or if there was nothing to lose."""
    previous = decision.previous
    if not sent.usage.reports_cache or not previous.length:
        return None
    is_ours = policy.mode == "on"
    is_rewritten = is_ours and decision.reason is not None
    expected = (decision.kept if is_ours else previous.received) * decision.state.token_ratio
    has_lost = expected > _SHORT and sent.usage.cached < expected * HIT_SHARE

    cause: Cause
    if decision.cold in ("expired", "client_change") and (has_lost or is_rewritten or not expected):
        cause = "expired" if decision.cold == "expired" else "client_change"
    elif is_rewritten:
        cause = "rewrite"
    elif has_lost and _should_have_read_more(sent):
        cause = "provider"
    elif decision.has_diverged:
        cause = "client_change"
    elif is_ours and (not expected or (has_lost and _is_view_unseen(decision))):  # we changed it after the last answer
        cause = "rewrite"
    elif has_lost:
        cause = "unknown"
    else:
        return None

    return Miss(
        cause,
        idle=round(decision.state.at - previous.at),
        lifetime=int(max(policy.profile.cache_seconds, decision.markers.long_life)),
        is_counted=is_ours and not is_rewritten and has_lost and sent.usage.cached < expected / 2,
    )


def _should_have_read_more(sent: Observed) -> bool:
    """The provider is blamed only for a prefix that it was given to keep, and that this request could reach."""
    return sent.usage.cached < sent.lookup.read * sent.ratio * HIT_SHARE


def _is_view_unseen(decision: Decision) -> bool:
    """Whether the request before was rewritten and then got no answer, so that its view never entered the cache."""
    previous = decision.previous
    if not previous.view.whole_from or previous.account.answered >= previous.length:
        return False
    cached = [entry.position for entry in previous.account.view_cache]
    return bool(previous.account.direct_cache) and max(cached, default=0) < previous.view.whole_from
