"""A report's figures as text, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from tierwise.archive.plain import one_line
from tierwise.commands.replay.findings import Figures, Report

LABELS = {
    "direct": "Direct call",
    "window": "Sliding window",
    "masking": "Masking",
    "reset": "Reset",
    "tierwise": "Tierwise",
}
LEGEND = (
    "Input: the input bill as a share of a direct call's, each with its cache. Peak: tokens in the largest prompt."
    " Names, Lines: how much of what the model went on to use was still in view."
)
_COLUMNS = ["Dollars", "Saved", "Input", "Hit rate", "Peak", "Names", "Lines"]
_MOST_LISTED = 10


class Table(NamedTuple):
    heads: list[str]
    rows: list[list[str]]
    words: int = 1  # leading columns that hold no figure


def headline(report: Report) -> str:
    ours, direct = report.policies["tierwise"], report.policies["direct"]
    if ours.saved is None:
        return f"Tierwise's input bill would have been {ours.input_bill:.0%} of a direct call's."
    if ours == direct:
        return f"Tierwise would have changed nothing, and the bill would have stayed at {money(direct.dollars)}."
    amount = f"{money(abs(direct.dollars - ours.dollars))} ({abs(ours.saved):.0%})"
    if ours.saved < 0:
        return f"Tierwise would have added {amount} to {money(direct.dollars)}."
    return f"Tierwise would have saved {amount} of {money(direct.dollars)}."


def extent(report: Report) -> str:
    ours, conversations = report.policies["tierwise"], len(report.conversations)
    text = f"{report.requests:,} request{'s' * (report.requests > 1)} in {conversations:,} conversation"
    text += f"{'s' * (conversations > 1)}, with a budget of {report.budget:,} tokens."
    estimate = (
        f" Tierwise's summaries ({ours.summaries:,}) are included, at an estimated {money(ours.summary_dollars)}."
    )
    return text + (estimate if ours.summaries else "")


def advice(report: Report) -> str:
    if (found := report.recommended) is None:
        return ""
    return f"Recommended: --budget {found.budget}. {found.reason}" if found.budget else found.reason


def by_policy(report: Report) -> Table:
    return _compared("Policy", {LABELS[name]: figures for name, figures in report.policies.items()})


def by_budget(report: Report) -> Table:
    return _compared("Budget", {f"{budget:,}": figures for budget, figures in report.sweep.items()})


def by_conversation(report: Report) -> Table:
    rows = []
    for each in report.conversations:
        direct, ours = _cells(each.policies["direct"]), _cells(each.policies["tierwise"])
        rows.append([one_line(each.name), one_line(each.model), f"{each.requests:,}", direct[0], *ours[:3]])
    return Table(["Conversation", "Model", "Requests", "Direct", "Tierwise", "Saved", "Input"], rows, 2)


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${dollars:.4f}"


def show(report: Report) -> None:
    """Text from logs is never read as markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 160

    def say(*lines: str) -> None:
        for line in lines:
            console.print(one_line(line), soft_wrap=True)

    say(headline(report), extent(report))
    console.print(_drawn(by_policy(report)))
    if report.sweep:
        console.print(_drawn(by_budget(report)))
        say(advice(report))
    if len(report.conversations) > 1:
        listed = by_conversation(report)
        console.print(_drawn(listed._replace(rows=listed.rows[:_MOST_LISTED])))
        if len(listed.rows) > _MOST_LISTED:
            say(f"These are the {_MOST_LISTED} dearest; --json and --html list all.")
    say(LEGEND, *report.notes)


def _compared(head: str, figures: Mapping[str, Figures]) -> Table:
    return Table([head, *_COLUMNS], [[label, *_cells(each)] for label, each in figures.items()])


def _cells(figures: Figures) -> list[str]:
    def share(value: float | None) -> str:
        return "-" if value is None else f"{value:z.1%}"

    return [
        "-" if figures.saved is None else money(figures.dollars),
        *map(share, (figures.saved, figures.input_bill, figures.hit_rate)),
        f"{figures.peak_tokens:,}",
        *map(share, (figures.names_in_view, figures.lines_in_view)),
    ]


def _drawn(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, head in enumerate(table.heads):
        is_figure = index >= table.words
        drawn.add_column(head, justify="right" if is_figure else "left", no_wrap=is_figure, overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(Text, row))
    return drawn
