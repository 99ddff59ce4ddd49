"""What a run saved, from the proxy's own metrics."""

from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families

Totals = defaultdict[str, float]

_LABELS = {"tierwise_requests_total": "action", "tierwise_prompt_tokens_total": "kind"}
_LABELS |= {"tierwise_cost_dollars_total": "kind"}


def add(totals: Totals, metrics_page: str, sign: int = 1) -> None:
    for family in text_string_to_metric_families(metrics_page):
        for sample in family.samples:
            if sample.name == "tierwise_rewrites_total":
                totals["rewrites"] += sign * sample.value
            elif label := _LABELS.get(sample.name):
                totals[sample.labels[label]] += sign * sample.value
                if label == "action":
                    totals["requests"] += sign * sample.value


def summary(totals: Totals) -> str:
    if not totals["requests"]:
        return "no request to a model came through the proxy."
    text = f"{_counted(totals['requests'], 'request')}, {_counted(totals['rewrites'], 'rewrite')}"
    text += f", {totals['fail-open']:,.0f} failed open." if totals["fail-open"] else "."
    if sent := totals["sent"]:
        text += f" Sent {sent:,.0f} of {totals['original']:,.0f} prompt tokens, {totals['cached'] / sent:.0%} cached."
    if totals["shadow"] and totals["actual"]:
        text += f" Cost ${totals['actual']:.4f}; would have {_change(totals['actual'], totals['planned'])}."
    elif totals["direct"]:
        text += f" Cost ${totals['actual']:.4f} against ${totals['direct']:.4f} direct:"
        text += f" {_change(totals['direct'], totals['actual'])}."
    return text


def _counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def _change(before: float, after: float) -> str:
    difference = round(before - after, 4)
    return f"{'lost' if difference < 0 else 'saved'} ${abs(difference):.4f} ({abs(difference) / before:.0%})"
