"""Writes dashboards/tierwise.json. Run it with `make dashboard`.

Every query takes a rate of each series first, then sums, and divides last. So replicas add up, and a restart of one
is no dip.
"""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models

OUTPUT = Path(__file__).parent / "dashboards" / "tierwise.json"
SOURCE = kinds.DataSourceRef("prometheus", "${datasource}")
MODEL = 'model=~"$model"'
DOLLARS = "currencyUSD"
SHARE = "percentunit"
COUNT = "short"
ONLY_ON = "Held-out, shadow and opted-out requests are left out."


def series(metric: str, **labels: str) -> str:
    matchers = [f"{name}={json.dumps(value)}" for name, value in labels.items()]
    selector = ", ".join([MODEL, *matchers])
    return f"tierwise_{metric}{{{selector}}}"


def rate(metric: str, **labels: str) -> str:
    return f"rate({series(f'{metric}_total', **labels)}[$__rate_interval])"


def rise(metric: str, **labels: str) -> str:
    return f"increase({series(f'{metric}_total', **labels)}[$__range])"


def hourly(rates: str, by: str) -> str:
    return f"3600 * sum by ({by}) ({rates})"


def saved(over) -> str:
    """Queries the saving as a union, since a side model has no direct cost, and a subtraction would drop it."""
    return f"{over('cost_dollars', kind='direct')} or -{over('cost_dollars', kind='actual')}"


def total(over, metric: str, by: str = "", **labels: str) -> str:
    return f"sum by ({by}) ({over(metric, **labels)})" if by else f"sum({over(metric, **labels)})"


def saved_share(over, metric: str, by: str = "") -> str:
    """Queries the share saved where rewriting is on, since what goes out untouched would water it down."""
    actual, direct = (total(over, metric, by, group="on", kind=kind) for kind in ("actual", "direct"))
    return f"1 - {actual} / ({direct} > 0)"


def token_share(over, part: str, whole: str, by: str = "") -> str:
    return f"{total(over, 'prompt_tokens', by, kind=part)} / ({total(over, 'prompt_tokens', by, kind=whole)} > 0)"


def quantiles(histogram: str) -> dict[str, str]:
    buckets = f"sum by (model, le) (rate({series(f'{histogram}_seconds_bucket')}[$__rate_interval]))"
    return {f"{{{{model}}}} p{q}": f"histogram_quantile({q / 100}, {buckets})" for q in (50, 95)}


def figure(title: str, about: str, unit: str, query: str | None, colour: str, *steps: tuple[float, str]) -> stat.Panel:
    levels = [models.Threshold(None, colour), *(models.Threshold(*step) for step in steps)]
    panel = (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .unit(unit)
        .decimals({DOLLARS: 2, SHARE: 1}.get(unit, 0))
        .span(4)
        .height(4)
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(levels))
    )
    return panel.with_target(prometheus.Dataquery().ref_id("A").expr(query).instant()) if query else panel


def chart(title: str, about: str, unit: str, queries: dict[str, str], span: int = 8, stacked: bool = False):
    """Draws lines over time. `queries` maps each legend to its query."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .unit(unit)
        .span(span)
        .height(8)
        .axis_soft_min(0)
        .fill_opacity(60 if stacked else 10)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL if stacked else kinds.StackingMode.NONE))
        .legend(legend.placement(kinds.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI).sort(kinds.SortOrder.DESCENDING))
    )
    for letter, (name, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(letter).expr(query).legend_format(name).range())
    return panel


def events(title: str, about: str, metric: str, *labels: str, unit: str = COUNT, span: int = 8):
    names = ("model", *labels)
    legend = " ".join(f"{{{{{name}}}}}" for name in names)
    return chart(f"{title} per hour", about, unit, {legend: hourly(rate(metric), ", ".join(names))}, span)


def headline() -> list:
    actual = total(rise, "cost_dollars", kind="actual")
    untouched = 'rate(tierwise_group_cost_dollars_total{%s, group=~"shadow|holdout", kind="%s"}[$__rate_interval])'
    would_save = f"{untouched % (MODEL, 'actual')} or -{untouched % (MODEL, 'planned')}"
    net = "Against a direct call with its own cache, net of rewrites, recall and side calls."
    hits = "Cached prompt tokens over those sent, as the provider reported them."
    fail_opens = "sum(increase(tierwise_fail_open_total[$__range]))"
    return [
        figure("Saved", net, DOLLARS, f"sum({saved(rise)})", "red", (0, "green")),
        figure(
            "Saved, of the direct cost",
            f"{net} {ONLY_ON}",
            SHARE,
            saved_share(rise, "group_cost_dollars"),
            "red",
            (0, "green"),
        ),
        figure("Spent", "Reported usage at list prices. Subscriptions are left out.", DOLLARS, actual, "text"),
        figure(
            "Cache hit rate", hits, SHARE, token_share(rise, "cached", "sent"), "red", (0.3, "yellow"), (0.7, "green")
        ),
        figure(
            "Prompt tokens sent", "Of those that clients gave us.", SHARE, token_share(rise, "sent", "original"), "text"
        ),
        figure("Fail-opens", "Failures of ours, for all models.", COUNT, fail_opens, "green", (0.5, "red")),
        chart(
            "Saved per hour",
            f"{net} Apart, what shadow and held-out requests would have saved.",
            DOLLARS,
            {"{{model}}": hourly(saved(rate), "model"), "{{model}} would save": hourly(would_save, "model")},
        ),
        chart("Cache hit rate by model", hits, SHARE, {"{{model}}": token_share(rate, "cached", "sent", "model")}),
        events("Cache misses", "Requests that only appended, and still missed.", "cache_misses", "cause"),
    ]


def measured(title: str, about: str, measure: str, unit: str) -> stat.Panel:
    """Shows one of the holdout's measures. Every replica reports the same archive, so they are never summed."""
    about = f"{about} Rewritten against held out, with a 95% interval, over 30 days and all models. Lower is better."
    change = 'max(tierwise_holdout_change{measure="%s", bound="%s"})'
    too_few = models.ValueMappingResult(text="too few to tell")
    when_nan = models.DashboardSpecialValueMapOptions(models.SpecialValueMatch.NA_N, too_few)
    panel = (
        figure(title, about, unit, None, "text")
        .decimals(1 if unit == SHARE else 3)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .text_mode(kinds.BigValueTextMode.VALUE_AND_NAME)
        .orientation(kinds.VizOrientation.HORIZONTAL)
        .mappings([models.SpecialValueMap(options=when_nan)])
        .no_value("no holdout")
    )
    for letter, (name, bound) in zip("ABC", {"change": "value", "from": "low", "to": "high"}.items(), strict=True):
        panel.with_target(
            prometheus.Dataquery().ref_id(letter).expr(change % (measure, bound)).legend_format(name).instant()
        )
    return panel


def holdout() -> list:
    def sign(title: str, part: str, whole: str):
        ratio = f"{total(rate, 'signs', 'group', kind=part)} / ({total(rate, 'signs', 'group', kind=whole)} > 0)"
        return chart(
            title, "By group. Only the intervals above tell a change from chance.", COUNT, {"{{group}}": ratio}, 6
        )

    units = {"{{group}}": "max by (group) (tierwise_holdout_units)"}
    return [
        measured("Measured cost", "The bill for each session.", "cost", SHARE),
        measured("Measured subscription use", "Tokens for each session, weighed by price.", "subscription", SHARE),
        measured("Measured prompt tokens", "For each session.", "prompt_tokens", SHARE),
        measured("Measured requests per turn", "Requests for each user turn.", "requests_per_turn", COUNT),
        measured("Measured repeated reads", "For each request.", "repeated_reads", COUNT),
        measured("Measured failed calls", "For each request.", "failed_calls", COUNT),
        chart("Sessions compared", "Each side needs 200 for an interval.", COUNT, units, 6),
        sign("Requests per user turn", "requests", "user_turns"),
        sign("Repeated reads per request", "repeated_reads", "requests"),
        sign("Failed calls per request", "failed_calls", "requests"),
    ]


def groups() -> list:
    weighed = f"{ONLY_ON} A subscription's tokens are weighed by the API's prices."
    shares = {
        "metered": saved_share(rate, "group_cost_dollars"),
        "subscription": saved_share(rate, "subscription_weight"),
    }
    by_label = {
        "{{label}}": saved_share(rate, "group_cost_dollars", "label"),
        "{{label}} on a subscription": saved_share(rate, "subscription_weight", "label"),
    }
    spent = {"{{group}} {{label}}": hourly(rate("group_cost_dollars", kind="actual"), "group, label")}
    sent = {"{{group}} {{label}}": hourly(rate("group_tokens", kind="sent"), "group, label")}
    on_plans = {"{{kind}}": hourly(rate("group_tokens", payment="subscription"), "kind")}
    return [
        chart("Share saved", weighed, SHARE, shares, 12),
        chart("Share saved by label", weighed, SHARE, by_label, 12),
        chart("Spent per hour by group and label", "Side calls included.", DOLLARS, spent, stacked=True),
        chart("Prompt tokens sent per hour by group and label", "However paid for.", COUNT, sent, stacked=True),
        chart("Subscription tokens per hour", "They are in none of the dollars.", COUNT, on_plans),
    ]


def tiers() -> list:
    by_tier = {"tier {{tier}}": hourly(rate("tier_tokens"), "tier")}
    return [
        chart("History tokens by tier per hour", "Tier 0 is whole; tier 8 is a summary.", COUNT, by_tier, 12, True),
        events("Prompt tokens", "Cached and written tokens are among those sent.", "prompt_tokens", "kind", span=12),
    ]


def rewrites() -> list:
    summaries = {"{{outcome}}": hourly("rate(tierwise_summaries_total[$__rate_interval])", "outcome")}
    return [
        events("Requests", "By what was done to them.", "requests", "action"),
        events("Rewrites", "Each one changes a prefix, and so breaks the cache once.", "rewrites", "reason"),
        chart("Summaries per hour", "For all models.", COUNT, summaries),
    ]


def recall() -> list:
    costs = {
        "{{model}} hidden rounds": hourly(rate("recall_cost_dollars"), "model"),
        "{{model}} {{purpose}}": hourly(rate("side_cost_dollars"), "model, purpose"),
    }
    return [
        events("Recalls", "The model's calls to our tools. Many suggest a small budget.", "recalls", "tool", "outcome"),
        events("Recalled tokens", "What our tools returned.", "recall_tokens", "tool"),
        chart("Cost of recall and side calls per hour", "Already taken off the savings.", DOLLARS, costs),
    ]


def overhead() -> list:
    size = {"{{instance}}": "max by (instance) (tierwise_archive_bytes)"}
    return [
        chart("Added latency", "From a request's arrival to its leaving.", "s", quantiles("overhead")),
        chart("Time to first byte", "The provider's time and ours.", "s", quantiles("first_byte")),
        chart("Archive size", "Not summed, since replicas may share an archive.", "bytes", size),
    ]


def errors() -> list:
    fail_opens = {"{{stage}}": hourly("rate(tierwise_fail_open_total[$__rate_interval])", "stage")}
    unsaved = {"{{reason}}": hourly("rate(tierwise_unsaved_total[$__rate_interval])", "reason") + " > 0"}
    return [
        events("Upstream errors", "By HTTP status.", "upstream_errors", "status"),
        events("Retries", "Requests sent again after a refusal, by the step tried.", "retries", "cause"),
        events("Fall-backs", "Requests that went without something that the provider refuses.", "fallbacks", "step"),
        chart("Fail-opens per hour", "Failures of ours, for all models. The log has the cause.", COUNT, fail_opens),
        chart("Unsaved requests per hour", "Passed on as they came, for all models. The log says why.", COUNT, unsaved),
    ]


def rendered() -> str:
    board = (
        dashboard.Dashboard("Tierwise")
        .uid("tierwise")
        .tags(["tierwise", "llm"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(
            dashboard.QueryVariable("model")
            .label("Model")
            .datasource(SOURCE)
            .query("label_values(tierwise_cost_dollars_total, model)")
            .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .multi(True)
            .include_all(True)
            .all_value(".*")
            .current(models.VariableOption(True, "All", "$__all"))
        )
    )
    rows = {
        "Is it saving money, and is the cache healthy?": headline(),
        "What has the holdout measured?": holdout(),
        "Groups, labels and subscriptions": groups(),
        "Tiers": tiers(),
        "Rewrites": rewrites(),
        "Recall": recall(),
        "Overhead": overhead(),
        "Errors": errors(),
    }
    for number, (title, panels) in enumerate(rows.items(), 1):
        board.with_row(dashboard.Row(title).id(100 * number))
        for place, panel in enumerate(panels, 1):
            board.with_panel(panel.id(100 * number + place))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build()) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(rendered())
