"""The HTML report: one file that loads nothing, with its plots as inline SVG."""

from collections.abc import Iterable
from importlib.resources import files
from itertools import accumulate

import jinja2

from tierwise.archive.text import plain
from tierwise.commands.replay import plots, tables
from tierwise.commands.replay.findings import Findings, Report
from tierwise.commands.replay.plots import Plot, Points, plot, short_count
from tierwise.commands.replay.simulation import POLICIES


def page(findings: Findings) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        finalize=plain.for_page,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    report = findings.report
    return environment.from_string(source).render(
        report=report,
        tables=tables,
        longest_bar=max(figures.whole_bill_with_recall for figures in report.policies.values()),
        course=_dearest_plots(findings),
        sweep=_sweep_plots(report),
        area={"left": plots.LEFT, "right": plots.RIGHT, "top": plots.TOP, "bottom": plots.BOTTOM},
    )


def _dearest_plots(findings: Findings) -> list[Plot]:
    """Plots the size of each prompt of the dearest conversation, and what it had cost so far."""
    sizes = {}
    dollars = {}
    bills = {}
    for policy in POLICIES:
        outcomes = [row.outcomes[policy] for row in findings.dearest]
        sizes[policy] = _by_request(outcome.tokens for outcome in outcomes)
        dollars[policy] = _by_request(accumulate(outcome.dollars for outcome in outcomes))
        bills[policy] = _by_request(accumulate(outcome.whole_tokens for outcome in outcomes))

    if not findings.report.conversations[0].is_in_dollars:
        spent = plot("Bill so far, in input tokens, before recall", "Request", bills, short_count)
    else:
        spent = plot("Dollars so far, before recall", "Request", dollars, "${:g}".format)
    return [plot("Tokens in each prompt", "Request", sizes, short_count), spent]


def _by_request(values: Iterable[float]) -> Points:
    return list(enumerate(values, 1))


def _sweep_plots(report: Report) -> list[Plot]:
    """Plots the bill at each budget, and how much of what the agent needed was out of view."""
    if not report.sweep:
        return []
    bill = []
    lost_names = []
    lost_needs = []
    for budget, figures in report.sweep.items():
        bill.append((budget, 100 * figures.whole_bill_with_recall))
        if figures.names_in_view is not None:
            lost_names.append((budget, 100 - 100 * figures.names_in_view))
        if figures.mean_in_view is not None:
            lost_needs.append((budget, 100 - 100 * figures.mean_in_view))

    lost = {"names": lost_names, "needs": lost_needs}
    percent = "{:g}%".format
    return [
        plot("Whole bill with recall, as a share of a direct call's", "Budget", {"tierwise": bill}, percent),
        plot("Out of view: needs (dashed) and names", "Budget", lost, percent),
    ]
