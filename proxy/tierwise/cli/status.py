"""tierwise status"""

from collections.abc import Iterator

import click

from tierwise.cli.printing import inert
from tierwise.commands.launch import loopback
from tierwise.commands.service import condition, record, today
from tierwise.commands.service.condition import Condition
from tierwise.commands.service.record import Record, ServiceError, Way

_NOT_RUNNING = 3  # as systemctl has it


@click.command()
@click.option("--line", is_flag=True, help="Print one line, for a status bar.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=8787,
    envvar="TIERWISE_PORT",
    metavar="PORT",
    help="Where to look if no service is installed. Default: 8787.",
)
def status(line: bool, port: int) -> None:
    """Say whether the proxy is running, and what it saved today.

    It also names the clients that go through it. Exits with 3 if it is not running, except with --line.
    """
    try:
        installed = record.load() or Record(ways=[Way(port)])
        found = condition.of(installed)
        saving = today.summary(installed) if found.is_running else ""
    except ServiceError as error:
        raise click.ClickException(inert(str(error))) from None
    if line:
        click.echo(_line(found, saving))  # and no failing status, for which a bar would hide the line
        return
    for text in _lines(found, saving, is_installed=bool(installed.unit)):
        click.echo(text)
    if not found.is_running:
        raise SystemExit(_NOT_RUNNING)


def _line(found: Condition, saving: str) -> str:
    if found.is_running:
        return f"Tierwise today: {saving}"
    if found.through:
        return f"TIERWISE IS DOWN: {' and '.join(found.through)} can't reach a model"
    return "Tierwise is off"


def _lines(found: Condition, saving: str, is_installed: bool) -> Iterator[str]:
    if found.is_running:
        manner = "as a service" if is_installed else "but not as a service"
        yield f"Tierwise is running at {loopback.origin(found.port)}, {manner}."
        yield f"Through it: {', '.join(found.through) or 'neither Claude Code nor Codex'}."
        yield f"Today: {saving}."
    else:
        if found.through:
            yield click.style(f"{_line(found, saving)}.", "red", bold=True)
        else:
            yield "Tierwise is not running, and neither Claude Code nor Codex points at it."
        if found.failure:
            yield inert(f"It could not start: {found.failure}")
        yield condition.REMEDY if is_installed else "`tierwise serve` starts it, and `tierwise install` keeps it on."
    for text, remedy in found.warnings:
        yield click.style(f"Warning: {text}. {remedy}", "yellow")
