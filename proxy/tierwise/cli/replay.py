"""tierwise replay"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from tierwise.cli import options
from tierwise.common import settings_sources

if TYPE_CHECKING:
    from tierwise.commands.replay.findings import Findings
    from tierwise.commands.replay.simulation import Options

_LOGS = click.Path(exists=True, readable=False, path_type=Path)  # an unreadable one is skipped and listed
_USUAL_PLACES = "Claude Code keeps its logs in ~/.claude/projects, and Codex in ~/.codex/sessions."


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=_LOGS)
@options.budget
@click.option("--sweep", is_flag=True, help="Try several budgets, and recommend one.")
@click.option("--model", metavar="NAME", help="Plan and price for this model. Default: each log's own.")
@click.option("--ignore-times", is_flag=True, help="Let no cache expire.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report with plots.")
@options.config
def replay(
    paths: Sequence[Path],
    budget: str | None,
    sweep: bool,
    model: str | None,
    ignore_times: bool,
    as_json: bool,
    html: Path | None,
    config: Path | None,
) -> None:
    """Show what Tierwise would have saved on recorded conversations.

    A PATH is a Claude Code, Codex or pi log, a request body, a trace, an archive's data directory or export, or a
    folder of these, such as ~/.claude/projects. What can't be read is skipped and listed. Nothing is sent anywhere.
    """
    from tierwise.commands.replay import findings, tables
    from tierwise.commands.replay.simulation import Options

    if html:
        _check_page_path(html, paths)
    with options.plain_errors():
        settings = settings_sources.load(config, budget=budget)
        swept = {*findings.SWEPT, settings.budget} if sweep else set()
        asked = Options(settings, tuple(sorted(swept)), model, uses_times=not ignore_times)
        found = _replayed(paths, asked)
    if html:
        _write_page(html, found)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(found.report)))
    else:
        tables.show(found.report)


def _check_page_path(html: Path, logs: Sequence[Path]) -> None:
    if not html.parent.is_dir():
        raise click.BadParameter(f"there is no folder {html.parent}", param_hint="--html")
    if html.exists() and any(map(html.samefile, logs)):
        raise click.BadParameter("that would overwrite a log", param_hint="--html")


def _write_page(html: Path, found: "Findings") -> None:
    from tierwise.commands.replay.page import page

    try:
        html.write_text(page(found), "utf-8")
    except OSError as error:
        raise click.ClickException(f"{html}: {error.strerror}") from None


def _replayed(paths: Sequence[Path], asked: "Options") -> "Findings":
    """Replays the logs under the paths, with a progress bar if there is a terminal."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    from tierwise.archive.text.plain import one_line
    from tierwise.commands.replay import findings, running, skips, sources

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    found, passed_over = sources.found(paths, asked.settings.archive_key_env)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=sum(source.size for source in found))
        replayed, unread = running.replay_all(found, asked, lambda size: progress.advance(task, size))

    skipped = unread + passed_over
    if not replayed:
        reasons = skips.listed(skipped) or [_USUAL_PLACES]
        lines = ["there is no request to replay", *map(one_line, reasons)]
        raise click.ClickException("\n".join(lines))
    return findings.findings(replayed, asked, skipped)
