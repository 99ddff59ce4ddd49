"""Whether anything got worse, in words and a table."""

from collections.abc import Iterator

from tierwise.archive.reports import holdout_wording
from tierwise.archive.reports.totals import LOSS, Totals
from tierwise.commands.stats.layout import paragraph, table
from tierwise.commands.stats.report import Report
from tierwise.common.amounts import counted


def blocks(report: Report) -> Iterator[str]:
    total = report.total
    is_priced = total.metered.direct_cost or total.subscription.direct_cost
    lines = ["Did anything get worse?"]
    if is_priced:
        lines.append(f"  Conversations over {LOSS:.0%} dearer than direct calls: {report.losers:,}")
    lines.append(f"  Requests that went out despite a fault in Tierwise: {total.failed_open:,}")
    yield "\n".join(lines)

    found = report.holdout
    if found is None:
        yield _without_holdout(total)
        return
    yield paragraph(f"{holdout_wording.sides(found)}:")
    yield table([list(map(str.upper, holdout_wording.HEADINGS)), *holdout_wording.rows(found)])
    yield paragraph(*holdout_wording.remarks(found))


def _without_holdout(total: Totals) -> str:
    signs = total.signs
    seen = (
        f"The agents made {counted(total.with_signs, 'request')} for {counted(signs.user_turns, 'user turn')},"
        f" with {counted(signs.repeated_reads, 'repeated read')} and {counted(signs.failed_calls, 'failed tool call')}."
    )
    return paragraph(
        seen if total.with_signs else "",
        "To compare with untouched traffic, and measure the saving, serve with --holdout=0.1.",
    )
