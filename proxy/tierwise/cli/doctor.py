"""tierwise doctor"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tierwise import settings as configuration
from tierwise.cli import options

if TYPE_CHECKING:
    from tierwise.commands.checkup import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@click.option("--port", metavar="PORT", help="Default: 8787.")
@options.upstream
@options.data_dir
@options.store
@options.config
def doctor(config: Path | None, **flags: Any) -> None:
    """Check the settings, the store and the upstreams, and say what to mend."""
    faults = 0
    for level, subject, text, remedy in _findings(config, flags):
        faults += level == "fault"
        click.echo(click.style(f"{level:8}", _COLOURS[level]) + _inert(f"{subject}: {text}"))
        if remedy:
            click.echo(" " * 8 + _inert(remedy))
    click.echo(f"\n{faults} to mend." if faults else "\nNo faults.")
    raise SystemExit(1 if faults else 0)


def _findings(config: Path | None, flags: dict[str, Any]) -> Iterator["Finding"]:
    from tierwise.commands import checkup

    yield from checkup.variables()
    try:
        settings = configuration.load(config, **flags)
    except configuration.SettingsError as error:
        yield from (checkup.Finding("fault", "settings", line) for line in str(error).splitlines())
        yield checkup.Finding("warning", "the rest", "not checked until the settings load")
        return
    yield checkup.Finding("ok", "settings", "they load")
    yield from checkup.everything(settings)


def _inert(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
