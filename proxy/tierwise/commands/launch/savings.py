"""What a run saved, from the proxy's own metrics."""

from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tierwise.common.unsaved import EXPLANATIONS

Totals = defaultdict[str, float]


def add(totals: Totals, metrics_page: str, sign: int = 1) -> None:
    """Adds the figures of a /metrics page to the totals or, with a sign of -1, takes them away."""
    for family in text_string_to_metric_families(metrics_page):
        for sample in family.samples:
            for name in _counts_towards(sample):
                totals[name] += sign * sample.value


def summary(totals: Totals) -> str:
    unsaved = _unsaved(totals)
    if not totals["requests"]:
        return unsaved or "no request to a model came through the proxy."
    sentences = [_requests(totals), _tokens(totals), _cost(totals), _subscription(totals), unsaved]
    return " ".join(filter(None, sentences))


def _counts_towards(sample: Sample) -> list[str]:
    """Names the totals that a sample is part of."""
    match sample.name:
        case "tierwise_requests_total":
            return ["requests", sample.labels["action"]]
        case "tierwise_rewrites_total":
            return ["rewrites"]
        case "tierwise_unsaved_total":
            return [f"unsaved {sample.labels['reason']}"]
        case "tierwise_prompt_tokens_total" | "tierwise_cost_dollars_total":
            return [sample.labels["kind"]]
        case "tierwise_subscription_weight_total":
            return [f"subscription {sample.labels['kind']}"]
    return []


def _requests(totals: Totals) -> str:
    requests = _counted(totals["requests"], "request")
    rewrites = _counted(totals["rewrites"], "rewrite")
    exceptions = {"held out": totals["holdout"], "failed open": totals["fail-open"]}
    counted = [f"{count:,.0f} {what}" for what, count in exceptions.items() if count]
    return ", ".join([requests, rewrites, *counted]) + "."


def _tokens(totals: Totals) -> str:
    sent = totals["sent"]
    if not sent:
        return ""
    original = totals["original"]
    cached_share = totals["cached"] / sent
    return f"Sent {sent:,.0f} of {original:,.0f} prompt tokens, {cached_share:.0%} cached."


def _cost(totals: Totals) -> str:
    actual = totals["actual"]
    direct = totals["direct"]
    if totals["shadow"] and actual:
        change = _change(actual, totals["planned"])
        return f"Cost ${actual:.4f}; would have {change}."
    if direct:
        change = _change(direct, actual)
        return f"Cost ${actual:.4f} against ${direct:.4f} direct: {change}."
    return ""


def _subscription(totals: Totals) -> str:
    """Nobody pays these tokens' price, so it only weighs them."""
    direct = totals["subscription direct"]
    if not direct or totals["subscription planned"]:
        return ""
    return f"On the subscription, used {totals['subscription actual'] / direct:.0%} of what direct calls would have."


def _unsaved(totals: Totals) -> str:
    sentences = []
    for reason, explanation in EXPLANATIONS.items():
        count = totals[f"unsaved {reason}"]
        if count:
            sentences.append(f"Nothing was saved on {_counted(count, 'request')} ({reason}). {explanation}")
    return " ".join(sentences)


def _counted(number: float, noun: str) -> str:
    if number != 1:
        noun += "s"
    return f"{number:,.0f} {noun}"


def _change(before: float, after: float) -> str:
    saved = round(before - after, 4)
    verb = "lost" if saved < 0 else "saved"
    amount = abs(saved)
    return f"{verb} ${amount:.4f} ({amount / before:.0%})"
