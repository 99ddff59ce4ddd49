"""What was saved, in words and tables. Each way of paying has its own, so that no sum mixes them."""

from collections.abc import Callable, Iterator
from datetime import datetime

from tierwise.archive.reports.totals import Estimate, Sums
from tierwise.archive.text import plain
from tierwise.commands.stats.layout import paragraph, table
from tierwise.commands.stats.report import Report
from tierwise.common.amounts import NOTHING, counted, dollars, is_loss, percent, tokens
from tierwise_core.planner.accounting import Payment

_TOKEN_HEADINGS = ["DIRECT TOKENS", "SENT", "FEWER"]


def since(report: Report) -> str:
    if report.period.since is None:
        return "in the whole archive"
    start = datetime.fromtimestamp(report.period.since).astimezone()
    return f"since {start:%Y-%m-%d %H:%M %Z}"


def blocks(report: Report) -> Iterator[str]:
    total = report.total
    yield paragraph(
        f"{counted(total.requests, 'request')} in {counted(total.conversations, 'conversation')} {since(report)},",
        f"with {counted(total.rewrites, 'rewrite')}.",
        f"The sums leave out {total.without_usage:,} for which no provider reported a usage."
        if total.without_usage
        else "",
    )
    if "metered" in total.in_use:
        yield _about_metered(total.metered)
        yield _table(report, "metered", ["DIRECT", "PAID", "SAVED"], _in_dollars)
    if "subscription" in total.in_use:
        yield _about_subscription(total.subscription)
        yield _table(report, "subscription", [*_TOKEN_HEADINGS, "SAVED"], _in_shares)
    if "unpriced" in total.in_use:
        yield _about_unpriced(total.unpriced)
        yield _table(report, "unpriced", _TOKEN_HEADINGS, _in_tokens)


def _about_metered(sums: Sums) -> str:
    verb = "Lost" if is_loss(sums.saved) else "Saved"
    return paragraph(
        f"{verb} about {_amount(sums.saved, sums.share)}:",
        f"paid {dollars(sums.cost)}, where direct calls with their own cache would have cost",
        f"{dollars(sums.direct_cost)}.",
        f"What was paid includes {dollars(sums.side_cost)} for Tierwise's own calls." if sums.side_cost else "",
        *_untouched(sums, _amount),
    )


def _about_subscription(sums: Sums) -> str:
    verb = "lost" if is_loss(sums.saved) else "saved"
    return paragraph(
        f"On a subscription: {verb} about {_size(sums.share)} of the usage," if sums.direct_cost else "",
        "with tokens weighed as the API prices them." if sums.direct_cost else "On a subscription:",
        *_untouched(sums, lambda _, share: _size(share)),
    )


def _about_unpriced(sums: Sums) -> str:
    return paragraph(
        "Models with no known price, which [models] in the settings can give.",
        "Fewer tokens are not the same saving in money, since cached ones are cheap.",
        f"Tierwise's own calls for them cost {dollars(sums.side_cost)}." if sums.side_cost else "",
    )


def _untouched(sums: Sums, written: Callable[[float, float | None], str]) -> Iterator[str]:
    kinds: dict[str, Estimate] = {"in shadow mode": sums.shadow, "held out": sums.holdout}
    for kind, estimate in kinds.items():
        if estimate.cost:
            verb = "lost" if is_loss(estimate.would_save) else "saved"
            amount = written(estimate.would_save, estimate.share)
            yield f"Rewriting the {counted(estimate.requests, 'request')} {kind} would have {verb} {amount}."


def _table(report: Report, payment: Payment, headings: list[str], cells: Callable[[Sums], list[str]]) -> str:
    """In shadow mode nothing is saved, so the last column says what would have been."""
    total = report.total.by_payment[payment]
    named = [(plain.one_line(row.key) or "(none)", row.in_use[payment]) for row in report.rows if payment in row.in_use]
    if len(named) > 1:
        named.append(("Total", total))

    rows = [[report.by.upper(), "REQUESTS", *headings]]
    rows += [[name, f"{sums.requests:,}", *cells(sums)] for name, sums in named]
    if total.shadow.cost:
        would_save = ["WOULD SAVE", *(_saving(sums.shadow.would_save, sums.shadow.share) for _, sums in named)]
        rows = [[*row, cell] for row, cell in zip(rows, would_save, strict=True)]
    return table(rows)


def _in_dollars(sums: Sums) -> list[str]:
    saved = _amount(sums.saved, sums.share)
    if is_loss(sums.saved):
        saved = f"lost {saved}"
    return [dollars(sums.direct_cost), dollars(sums.cost), saved]


def _in_shares(sums: Sums) -> list[str]:
    return [*_in_tokens(sums), _saving(sums.saved, sums.share)]


def _in_tokens(sums: Sums) -> list[str]:
    return [tokens(sums.original), tokens(sums.sent), percent(sums.token_share)]


def _saving(saved: float, share: float | None) -> str:
    return f"lost {_size(share)}" if share and is_loss(saved) else _size(share)


def _amount(saved: float, share: float | None) -> str:
    amount = dollars(abs(saved))
    return amount if share is None else f"{amount} ({_size(share)})"


def _size(share: float | None) -> str:
    return NOTHING if share is None else percent(abs(share))
