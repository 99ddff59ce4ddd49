"""tierwise stats"""

import time
from typing import TYPE_CHECKING, Any

import click

from tierwise.cli.archive.flags import with_archive

if TYPE_CHECKING:
    from tierwise.archive.browse import Archive, Filter
    from tierwise.archive.reports.totals import By, Period


def _period(context: click.Context, parameter: Any, text: str) -> "Period":
    from tierwise.archive.reports.periods import period_since

    try:
        return period_since(text, time.time())
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option(
    "--since",
    "period",
    default="7d",
    callback=_period,
    metavar="WHEN",
    help="Such as 24h, 30d, today, all or 2026-01-31. Default: 7d.",
)
@click.option(
    "--by",
    type=click.Choice(["day", "model", "project", "user", "label"]),
    default="day",
    help="What each row is for. Default: day.",
)
@with_archive
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def stats(archive: "Archive", whose: "Filter", period: "Period", by: "By", as_json: bool) -> None:
    """Show what was saved, and whether anything got worse."""
    from tierwise.archive.text import export
    from tierwise.commands.stats import harm, report, savings

    found = report.report_of(archive.database, period, whose, by)
    if as_json:
        click.echo(export.json_line(report.as_json(found)), nl=False)
    elif found.total.requests:
        click.echo("\n\n".join([*savings.blocks(found), *harm.blocks(found)]))
    elif archive.conversations(whose, limit=1):
        click.echo(f"No requests {savings.since(found)}. For older ones, try --since all.")
    elif any(name is not None for name in whose):
        click.echo("No conversation in the archive passes these filters.")
    else:
        click.echo("No requests yet. Send some through `tierwise run` or `tierwise serve`.")
