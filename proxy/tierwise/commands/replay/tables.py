"""Writes a report's figures as text, for the terminal and the page alike."""

from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from tierwise.archive.text.plain import one_line
from tierwise.commands.replay.findings import Figures, Report
from tierwise.commands.replay.needs import KINDS
from tierwise.commands.replay.spread import LONG_REQUESTS
from tierwise.common.amounts import counted, dollars

LABELS = {
    "direct": "Direct call",
    "window": "Sliding window",
    "masking": "Masking",
    "reset": "Reset",
    "tierwise": "Tierwise",
}
BILL_LEGEND = (
    "Bill: the whole bill, with system text, output and side calls, as a share of a direct call's with its cache."
    " With recall: plus an extra round wherever the next action used a name or text that had left view."
    " Peak: tokens in the largest prompt."
)
SPREAD_LEGEND = (
    f"All with recall. Typical: the median conversation. Long: those of {LONG_REQUESTS} requests or more."
    " Lose: how many cost more than a direct call."
)
NEEDS_LEGEND = (
    "How often the text itself was in the prompt, once the history had passed a quarter of the budget."
    " The recorded answers are replayed and no model is asked, so nothing here measures the quality of answers."
)
REPORTED_LEGEND = (
    "The direct bill of the requests whose usage is logged: as reported, and as modelled here."
    " Tokens are weighted by their prices. Every policy meets the cache misses that the logs show."
)
CONVERSATIONS_LEGEND = "The shares are of each conversation's whole bill, with recall."
_COLUMNS = ["Dollars", "Bill", "With recall", "Hit rate", "Peak"]
_MOST_LISTED = 10
_WIDTH_IN_A_PIPE = 160


class Table(NamedTuple):
    heads: list[str]
    rows: list[list[str]]
    words: int = 1  # leading columns that hold no figure


def headline(report: Report) -> str:
    """Says in one sentence what Tierwise would have cost, by the more careful figure."""
    ours = report.policies["tierwise"]
    direct = report.policies["direct"]
    if ours == direct:
        return "Tierwise would have changed nothing."
    text = f"Tierwise would have cost {ours.percent}% of the whole bill"
    if report.is_in_dollars:
        text += f": {dollars(ours.dollars_with_recall)} instead of {dollars(direct.dollars)}"
    if ours.percent < 100:
        return f"{text}."
    return f"{text}. That is {'a loss' if ours.percent > 100 else 'no saving to speak of'}."


def comparison(report: Report) -> str:
    """Sets the headline beside the plain reset, with recall and without."""
    ours = report.policies["tierwise"]
    reset = report.policies["reset"]
    return (
        f"A plain reset would have cost {reset.percent}%."
        f" Before any recall, Tierwise comes to {ours.whole_bill:.0%} and the reset to {reset.whole_bill:.0%}."
    )


def extent(report: Report) -> str:
    """Says how much was replayed, and what Tierwise's summaries added to the bill."""
    requests = counted(report.requests, "request")
    conversations = counted(len(report.conversations), "conversation")
    text = f"{requests} in {conversations}, with a budget of {report.budget:,} tokens."
    ours = report.policies["tierwise"]
    if ours.summaries:
        estimate = f", at an estimated {dollars(ours.summary_dollars)}" if report.is_in_dollars else ""
        text += f" Tierwise's summaries ({ours.summaries:,}) are included{estimate}."
    return text + _payment(report)


def _payment(report: Report) -> str:
    """Explains why a subscription has no dollars, and gives those of the other conversations."""
    others = [each.policies for each in report.conversations if not each.subscription]
    on_a_plan = len(report.conversations) - len(others)
    if not on_a_plan:
        return ""
    text = f" A subscription paid for {on_a_plan:,} of them, so the figures are shares."
    direct = sum(policies["direct"].dollars for policies in others)
    if direct:
        ours = sum(policies["tierwise"].dollars_with_recall for policies in others)
        text += f" The others would have cost {dollars(ours)} instead of {dollars(direct)}."
    return text


def advice(report: Report) -> str:
    recommended = report.recommended
    if recommended is None:
        return ""
    if recommended.budget is None:
        return recommended.reason
    text = f"Recommended: --budget {recommended.budget}, for {report.sweep[recommended.budget].percent}% of the bill"
    if recommended.budget != report.budget:
        text += f" in place of the {report.policies['tierwise'].percent}% above"
    return f"{text}. {recommended.reason}"


def by_client(report: Report) -> Table:
    rows = []
    for client, agreement in report.reported.items():
        bills = [dollars(agreement.reported_dollars), dollars(agreement.modelled_dollars)]
        if agreement.subscription or not agreement.reported_dollars:
            bills = [f"{agreement.reported_tokens:,} tokens", f"{agreement.modelled_tokens:,} tokens"]
        rows.append([client, f"{agreement.modelled_share - 1:+z.1%}", *bills, f"{agreement.requests:,}"])
    return Table(["Client", "Off by", "Reported", "Modelled", "Requests"], rows)


def by_policy(report: Report) -> Table:
    rows = []
    for name, figures in report.policies.items():
        rows.append([LABELS[name], *_cells(figures, report)])
    return Table(["Policy", *_COLUMNS], rows)


def by_spread(report: Report) -> Table:
    rows = []
    for name, spread in report.spread.items():
        if name != "direct":
            row = [
                LABELS[name],
                _share(spread.typical),
                _share(spread.long),
                f"{spread.losers:,}",
                _share(spread.worst),
            ]
            rows.append(row)
    return Table(["Policy", "Typical", "Long", "Lose", "Worst"], rows)


def by_need(report: Report) -> Table:
    """Lists the kinds of need that came up. A direct call meets them all, so it has no column."""
    policies = [name for name in report.policies if name != "direct"]
    rows = []
    for kind, count in report.needs.items():
        if count:
            shares = [report.policies[name].needs_in_view[kind] for name in policies]
            rows.append([KINDS[kind], f"{count:,}", *map(_share, shares)])
    return Table(["Still in view", "Needed", *map(str.title, policies)], rows)


def by_budget(report: Report) -> Table:
    rows = []
    for budget, figures in report.sweep.items():
        in_view = [_share(figures.names_in_view), _share(figures.mean_in_view)]
        rows.append([f"{budget:,}", *_cells(figures, report), *in_view])
    return Table(["Budget", *_COLUMNS, "Names", "Needs"], rows)


def by_conversation(report: Report) -> Table:
    rows = []
    for conversation in report.conversations:
        ours = conversation.policies["tierwise"]
        direct = conversation.policies["direct"]
        row = [
            one_line(conversation.name),
            one_line(conversation.model),
            f"{conversation.requests:,}",
            _dollars(direct.dollars, conversation.is_in_dollars),
            _share(ours.whole_bill_with_recall),
            _share(conversation.policies["reset"].whole_bill_with_recall),
        ]
        rows.append(row)
    heads = ["Conversation", "Model", "Requests", "Direct", "Tierwise", "Reset"]
    return Table(heads, rows, words=2)


def show(report: Report) -> None:
    """Prints a report on the terminal. Text from logs is never read as markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE

    def say(*lines: str) -> None:
        for line in lines:
            console.print(one_line(line), soft_wrap=True)

    say(headline(report), comparison(report), extent(report))
    console.print(_drawn(by_policy(report)))
    say(BILL_LEGEND)
    if report.reported:
        console.print(_drawn(by_client(report)))
        say(REPORTED_LEGEND)
    if len(report.conversations) > 1:
        console.print(_drawn(by_spread(report)))
        say(SPREAD_LEGEND)
    if any(report.needs.values()):
        console.print(_drawn(by_need(report)))
        say(NEEDS_LEGEND)
    if report.sweep:
        console.print(_drawn(by_budget(report)))
        say(advice(report))
    if len(report.conversations) > 1:
        table = by_conversation(report)
        dearest = table._replace(rows=table.rows[:_MOST_LISTED])
        console.print(_drawn(dearest))
        say(CONVERSATIONS_LEGEND)
        if len(table.rows) > _MOST_LISTED:
            say(f"These are the {_MOST_LISTED} dearest; --json and --html list all.")
    say(*report.notes)


def _cells(figures: Figures, report: Report) -> list[str]:
    return [
        _dollars(figures.dollars, report.is_in_dollars),
        _share(figures.whole_bill),
        _share(figures.whole_bill_with_recall),
        _share(figures.hit_rate),
        f"{figures.peak_tokens:,}",
    ]


def _dollars(amount: float, is_money: bool) -> str:
    return dollars(amount) if is_money else "-"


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
