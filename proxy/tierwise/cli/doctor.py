"""tierwise doctor"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tierwise.cli import options
from tierwise.cli.printing import inert
from tierwise.common import settings_sources
from tierwise.settings import SettingsError

if TYPE_CHECKING:
    from tierwise.commands.checkup import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}
_LEVEL_WIDTH = 8


@click.command()
@click.option("--port", metavar="PORT", help="Default: 8787.")
@options.upstream
@options.data_dir
@options.store
@options.config
def doctor(config: Path | None, **flags: Any) -> None:
    """Check the setup, and say what to mend.

    It looks at the settings, the archive, the port, the upstreams and your clients, and spends nothing.
    Exits with 1 if it finds a fault.
    """
    faults = 0
    for finding in _findings(config, flags):
        _print(finding)
        if finding.level == "fault":
            faults += 1
    if faults:
        click.echo(f"\n{faults} to mend.")
        raise SystemExit(1)
    click.echo("\nNo faults.")


def _findings(config: Path | None, flags: dict[str, Any]) -> Iterator["Finding"]:
    from tierwise.commands import checkup

    yield from checkup.variables()
    try:
        settings = settings_sources.load(config, **flags)
    except SettingsError as error:
        for line in str(error).splitlines():
            yield checkup.Finding("fault", "settings", line)
        yield checkup.Finding("warning", "the rest", "not checked until the settings load")
        return
    yield checkup.Finding("ok", "settings", "they load")
    yield from checkup.everything(settings)


def _print(finding: "Finding") -> None:
    level, subject, text, remedy = finding
    label = click.style(level.ljust(_LEVEL_WIDTH), _COLOURS[level])
    click.echo(label + inert(f"{subject}: {text}"))
    if remedy:
        click.echo(" " * _LEVEL_WIDTH + inert(remedy))
