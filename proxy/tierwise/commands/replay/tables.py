"""Writes a report's figures as text, for the terminal and the page alike."""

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
_WIDTH_IN_A_PIPE = 160


class Table(NamedTuple):
    heads: list[str]
    rows: list[list[str]]
    words: int = 1  # leading columns that hold no figure


def headline(report: Report) -> str:
    """Says in one sentence what Tierwise would have saved."""
    ours = report.policies["tierwise"]
    direct = report.policies["direct"]
    if ours.saved is None:
        return f"Tierwise's input bill would have been {ours.input_bill:.0%} of a direct call's."

    bill = money(direct.dollars)
    if ours == direct:
        return f"Tierwise would have changed nothing, and the bill would have stayed at {bill}."
    difference = money(abs(direct.dollars - ours.dollars))
    amount = f"{difference} ({abs(ours.saved):.0%})"
    if ours.saved < 0:
        return f"Tierwise would have added {amount} to {bill}."
    return f"Tierwise would have saved {amount} of {bill}."


def extent(report: Report) -> str:
    """Says how much was replayed, and what Tierwise's summaries added to the bill."""
    requests = _counted(report.requests, "request")
    conversations = _counted(len(report.conversations), "conversation")
    text = f"{requests} in {conversations}, with a budget of {report.budget:,} tokens."
    ours = report.policies["tierwise"]
    if ours.summaries:
        estimate = money(ours.summary_dollars)
        text += f" Tierwise's summaries ({ours.summaries:,}) are included, at an estimated {estimate}."
    return text


def advice(report: Report) -> str:
    recommended = report.recommended
    if recommended is None:
        return ""
    if recommended.budget is None:
        return recommended.reason
    return f"Recommended: --budget {recommended.budget}. {recommended.reason}"


def by_policy(report: Report) -> Table:
    rows = []
    for name, figures in report.policies.items():
        rows.append([LABELS[name], *_cells(figures)])
    return Table(["Policy", *_COLUMNS], rows)


def by_budget(report: Report) -> Table:
    rows = []
    for budget, figures in report.sweep.items():
        rows.append([f"{budget:,}", *_cells(figures)])
    return Table(["Budget", *_COLUMNS], rows)


def by_conversation(report: Report) -> Table:
    rows = []
    for conversation in report.conversations:
        ours = conversation.policies["tierwise"]
        row = [
            one_line(conversation.name),
            one_line(conversation.model),
            f"{conversation.requests:,}",
            _dollars(conversation.policies["direct"]),
            _dollars(ours),
            _share(ours.saved),
            _share(ours.input_bill),
        ]
        rows.append(row)
    heads = ["Conversation", "Model", "Requests", "Direct", "Tierwise", "Saved", "Input"]
    return Table(heads, rows, words=2)


def money(dollars: float) -> str:
    """Writes dollars to the cent, or more finely if they are less than ten cents."""
    if 0 < dollars < 0.1:
        return f"${dollars:.4f}"
    return f"${dollars:,.2f}"


def show(report: Report) -> None:
    """Prints a report on the terminal. Text from logs is never read as markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE

    def say(*lines: str) -> None:
        for line in lines:
            console.print(one_line(line), soft_wrap=True)

    say(headline(report), extent(report))
    console.print(_drawn(by_policy(report)))
    if report.sweep:
        console.print(_drawn(by_budget(report)))
        say(advice(report))
    if len(report.conversations) > 1:
        table = by_conversation(report)
        dearest = table._replace(rows=table.rows[:_MOST_LISTED])
        console.print(_drawn(dearest))
        if len(table.rows) > _MOST_LISTED:
            say(f"These are the {_MOST_LISTED} dearest; --json and --html list all.")
    say(LEGEND, *report.notes)


def _counted(count: int, noun: str) -> str:
    if count > 1:
        noun += "s"
    return f"{count:,} {noun}"


def _cells(figures: Figures) -> list[str]:
    return [
        _dollars(figures),
        _share(figures.saved),
        _share(figures.input_bill),
        _share(figures.hit_rate),
        f"{figures.peak_tokens:,}",
        _share(figures.names_in_view),
        _share(figures.lines_in_view),
    ]


def _dollars(figures: Figures) -> str:
    if figures.saved is None:  # no price is known
        return "-"
    return money(figures.dollars)


def _share(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:z.1%}"


def _drawn(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for head in table.heads[: table.words]:
        drawn.add_column(head, overflow="fold")
    for head in table.heads[table.words :]:
        drawn.add_column(head, justify="right", no_wrap=True, overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(Text, row))
    return drawn
