"""The HTML report: one file that loads nothing, with its plots as inline SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from itertools import accumulate
from typing import NamedTuple

import jinja2

from tierwise.commands.replay import tables
from tierwise.commands.replay.findings import Findings, Report
from tierwise.commands.replay.simulation import POLICIES

LEFT, RIGHT, TOP, BOTTOM = 56, 440, 12, 220  # of a plot's area, inside a view box of 460 by 262

Points = Sequence[tuple[float, float]]
Format = Callable[[float], str]


class Plot(NamedTuple):
    title: str
    x_label: str
    lines: dict[str, str]  # each series' points, by its class
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def page(findings: Findings) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    report = findings.report
    return template.render(
        report=report,
        tables=tables,
        longest_bar=max(each.dollars for each in report.policies.values()),
        course=_course(findings),
        sweep=_sweep(report) if report.sweep else [],
        area={"left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM},
    )


def _course(findings: Findings) -> list[Plot]:
    outcomes = {policy: [row.outcomes[policy] for row in findings.dearest] for policy in POLICIES}
    is_priced = findings.report.conversations[0].policies["direct"].saved is not None
    sizes = {policy: list(enumerate((each.tokens for each in own), 1)) for policy, own in outcomes.items()}
    spent = {
        policy: list(enumerate(accumulate(each.dollars if is_priced else each.bill for each in own), 1))
        for policy, own in outcomes.items()
    }
    title, unit = ("Dollars so far", "${:g}".format) if is_priced else ("Input bill so far, in tokens", _count)
    return [_plot("Tokens in each prompt", "Request", sizes, _count), _plot(title, "Request", spent, unit)]


def _sweep(report: Report) -> list[Plot]:
    sweep, percent = report.sweep.items(), "{:g}%".format
    bill = [(budget, 100 * each.input_bill) for budget, each in sweep]
    lost = {
        "names": [(budget, 100 - 100 * each.names_in_view) for budget, each in sweep if each.names_in_view is not None],
        "lines": [(budget, 100 - 100 * each.lines_in_view) for budget, each in sweep if each.lines_in_view is not None],
    }
    return [
        _plot("Input bill, as a share of a direct call's", "Budget", {"tierwise": bill}, percent),
        _plot("Used, but out of view: lines (dashed) and names", "Budget", lost, percent),
    ]


def _plot(title: str, x_label: str, series: Mapping[str, Points], y_format: Format) -> Plot:
    every = [point for points in series.values() for point in points]
    xs = _ticks(max([5, *(x for x, _ in every)]))
    ys = _ticks(max((y for _, y in every), default=0) or 1)

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * x / xs[-1], 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * y / ys[-1], 1)

    lines = {name: " ".join(f"{across(x)},{up(y)}" for x, y in points) for name, points in series.items()}
    return Plot(title, x_label, lines, [(across(x), _count(x)) for x in xs], [(up(y), y_format(y)) for y in ys])


def _ticks(most: float) -> list[float]:
    """Round numbers from zero to at least `most`."""
    unit = 10.0 ** math.floor(math.log10(most / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 7 >= most)
    return [step * index for index in range(math.ceil(most / step) + 1)]


def _count(value: float) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"
