"""What a run saved. The figures are the archive's; the metrics only count the requests that it lacks."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

from tierwise.archive.reports.totals import Estimate, Sums, Totals, combined
from tierwise.commands.launch import loopback
from tierwise.common.amounts import counted, dollars, is_loss, percent, tokens
from tierwise.common.identity import SERVED_PATH
from tierwise.common.unsaved import EXPLANATIONS

_READ = "read"  # beside the reasons for which requests were not


class Reading(NamedTuple):
    totals: Totals
    counts: Counter[str]


class Meter:
    """Reads what the proxy on a port has served, in all its life or from now on."""

    def __init__(self, port: int, from_now: bool = False) -> None:
        self._port = port
        self._earlier = self._counts() if from_now else Counter()
        self._since = json.loads(loopback.get(port, SERVED_PATH) or "{}").get("now", 0) if from_now else 0

    def read(self) -> Reading:
        page = loopback.get(self._port, f"{SERVED_PATH}?since={self._since}")
        totals = TypeAdapter(Totals).validate_python(json.loads(page)["totals"]) if page else Totals()
        return Reading(totals, self._counts() - self._earlier)

    def _counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for family in text_string_to_metric_families(loopback.get(self._port, "/metrics")):
            for sample in family.samples:
                if sample.name == "tierwise_requests_total":
                    counts[_READ] += int(sample.value)
                elif sample.name == "tierwise_unsaved_total":
                    counts[sample.labels["reason"]] += int(sample.value)
        return counts


def summary(readings: Sequence[Reading]) -> str:
    totals = combined([each.totals for each in readings])
    counts = sum((each.counts for each in readings), Counter[str]())
    sentences = [*_archived(totals), *_missing(counts[_READ] - totals.requests), *_unsaved(counts)]
    return " ".join(sentences) or "no request to a model came through the proxy."


def _archived(totals: Totals) -> Iterator[str]:
    if not totals.requests:
        return
    held_out = sum(sums.holdout.requests for sums in totals.by_payment.values())
    exceptions = {"held out": held_out, "failed open": totals.failed_open}
    noted = [f"{count:,} {what}" for what, count in exceptions.items() if count]
    yield ", ".join([counted(totals.requests, "request"), counted(totals.rewrites, "rewrite"), *noted]) + "."

    original, sent, cached = totals.tokens
    if sent:
        yield f"Sent {tokens(sent)} prompt tokens against {tokens(original)} direct, {percent(cached / sent)} cached."
    if "metered" in totals.in_use:
        yield from _metered(totals.metered)
    if totals.subscription.direct_cost:
        yield from _subscription(totals.subscription)


def _metered(sums: Sums) -> Iterator[str]:
    if sums.is_all_shadow:
        yield f"Paid {dollars(sums.cost)}."
    else:
        change = _amount(sums.saved, sums.share)
        yield f"Paid {dollars(sums.cost)} against {dollars(sums.direct_cost)} direct: {change}."
    if sums.shadow.cost:
        yield _in_shadow(sums.shadow, _amount(sums.shadow.would_save, sums.shadow.share))


def _subscription(sums: Sums) -> Iterator[str]:
    """Nobody pays these tokens' price, so it only weighs them."""
    if not sums.is_all_shadow:
        yield f"On the subscription, {_share(sums.saved, sums.share)} of the usage."
    if sums.shadow.cost:
        yield _in_shadow(sums.shadow, f"{_share(sums.shadow.would_save, sums.shadow.share)} of the plan's usage")


def _in_shadow(shadow: Estimate, change: str) -> str:
    return f"Rewriting the {counted(shadow.requests, 'request')} in shadow mode would have {change}."


def _missing(requests: int) -> Iterator[str]:
    if requests > 0:
        yield f"No figures for {counted(requests, 'request')} that the proxy did not find in its archive."


def _unsaved(counts: Counter[str]) -> Iterator[str]:
    for reason, explanation in EXPLANATIONS.items():
        if counts[reason]:
            yield f"Nothing was saved on {counted(counts[reason], 'request')} ({reason}). {explanation}"


def _amount(saved: float, share: float | None) -> str:
    change = f"{_verb(saved)} {dollars(abs(saved))}"
    return change if share is None else f"{change} ({percent(abs(share))})"


def _share(saved: float, share: float | None) -> str:
    return f"{_verb(saved)} {percent(abs(share or 0))}"


def _verb(saved: float) -> str:
    return "lost" if is_loss(saved) else "saved"
