"""Totals as JSON and in a few words, without a subscription's dollars, which a reader would add to the rest."""

from tierwise.archive.reports.totals import Estimate, Sums, Totals
from tierwise.common.amounts import NOTHING, dollars, percent
from tierwise_core.common.exact_json import Json

_TOKENS = ("requests", "original", "sent", "cached", "written", "output", "token_share")
_DOLLARS = ("cost", "side_cost", "direct_cost", "saved")


def by_payment(totals: Totals) -> Json:
    return {
        "metered": picked(totals.metered, *_TOKENS, *_DOLLARS) | _shares(totals.metered, "cost", "would_save"),
        "subscription": picked(totals.subscription, *_TOKENS) | _shares(totals.subscription),
        "unpriced": picked(totals.unpriced, *_TOKENS, "side_cost"),
    }


def saving(totals: Totals) -> str:
    """Says what was saved, and what shadow mode would save."""
    said = []
    for sums, is_billed in ((totals.metered, True), (totals.subscription, False)):
        if sums.share is not None and not sums.is_all_shadow:
            said.append(_amount(sums.saved, sums.share, is_billed))
        if sums.shadow.cost:
            said.append(f"would save {_amount(sums.shadow.would_save, sums.shadow.share, is_billed)}")
    return ", ".join(said) or NOTHING


def picked(figures: object, *names: str) -> Json:
    return {name: getattr(figures, name) for name in names}


def _shares(sums: Sums, *in_dollars: str) -> Json:
    def estimate(found: Estimate) -> Json:
        return picked(found, "requests", *in_dollars, "share")

    return {"share": sums.share, "shadow": estimate(sums.shadow), "holdout": estimate(sums.holdout)}


def _amount(saved: float, share: float | None, is_billed: bool) -> str:
    return f"{dollars(saved)} ({percent(share)})" if is_billed else f"{percent(share)} on the plan"
