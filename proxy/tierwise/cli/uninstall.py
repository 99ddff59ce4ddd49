"""tierwise uninstall"""

import os
import shlex
from pathlib import Path

import click

from tierwise.cli import options
from tierwise.cli.printing import inert
from tierwise.commands.service import files, leftovers, record, uninstalling
from tierwise.commands.service.record import Record, ServiceError
from tierwise.common import settings_sources


@click.command()
@click.option("--delete-archive", is_flag=True, help="Delete the archive too, with every conversation in it.")
@options.data_dir
def uninstall(delete_archive: bool, data_dir: Path | None) -> None:
    """Remove the service, and restore the clients' settings."""
    try:
        installed = record.load()
        if installed:
            _remove(installed)
        else:
            _say("No service is installed.")
    except (ServiceError, OSError) as error:
        raise click.ClickException(inert(f"{str(error).rstrip('.')}. Mend that, and run this again.")) from None

    with options.plain_errors():
        folder = data_dir or (Path(installed.data_dir) if installed else settings_sources.load().data_dir)
    try:
        if delete_archive:
            _delete_archive(folder)
        elif leftovers.of_archive(folder):
            command = shlex.join(["tierwise", "uninstall", "--delete-archive", "--data-dir", os.path.abspath(folder)])
            _say(f"The archive stays in {folder}. To delete it: {command}")
    except OSError as error:
        raise click.ClickException(inert(f"the archive can't be deleted: {error}")) from None
    finally:
        files.remove_if_empty(installed.folders if installed else [])


def _remove(installed: Record) -> None:
    replacements = uninstalling.restorations(installed)
    uninstalling.carry_out(installed, replacements)
    for path, old, new in replacements:
        if new != old:
            _say(f"{'Removed' if new is None else 'Restored'} {path}.")
    _say(
        "The service is removed."
        + " Restart the sessions that are open, since they still point at it." * bool(replacements)
    )


def _delete_archive(folder: Path) -> None:
    if not leftovers.of_archive(folder):
        _say(f"There is no archive in {folder}.")
        return
    leftovers.remove_archive(folder)
    files.remove_if_empty([str(folder)])
    rest = " The folder stays, since it holds other files." if folder.exists() else ""
    _say(f"Deleted the archive in {folder}.{rest}")


def _say(text: str) -> None:
    click.echo(inert(text))
