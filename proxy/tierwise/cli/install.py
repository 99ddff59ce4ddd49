"""tierwise install"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from tierwise.cli import options
from tierwise.cli.printing import inert
from tierwise.commands.launch import loopback
from tierwise.commands.service import environment, installing, record
from tierwise.commands.service.installing import Plan
from tierwise.commands.service.record import Change, ServiceError
from tierwise.upstream import urls


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Don't ask.")
@click.option("--port", metavar="PORT", help="Default: 8787.")
@click.option("--upstream", metavar="URL", help="For a client with no base URL of its own. Default: its vendor.")
@options.budget
@options.holdout
@options.data_dir
@options.config
@click.option("--env-file", type=click.Path(path_type=Path), help="NAME=value lines, for the service's secrets.")
def install(yes: bool, config: Path | None, env_file: Path | None, data_dir: Path | None, **flags: Any) -> None:
    """Keep the proxy running, for Claude Code and Codex.

    It starts a systemd or launchd user service, and points those clients' settings at it.
    It shows every change, and asks first.
    """
    flags["data_dir"] = data_dir and os.path.abspath(data_dir.expanduser())
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        with options.plain_errors():
            plan = installing.plan(given, config, env_file)
        for line in _described(plan):
            click.echo(inert(line))
        if not yes:
            click.confirm("Go on?", abort=True)
        installing.carry_out(plan)
    except (ServiceError, OSError) as error:
        raise click.ClickException(inert(f"{str(error).rstrip('.')}. Nothing was changed.")) from None

    clients = dict.fromkeys(edit.client for edit in plan.record.edits)
    click.echo(f"Tierwise is running at {loopback.origin(plan.settings.port)}.")
    if clients:
        click.echo(f"New sessions of {' and '.join(clients)} go through it.")
    click.echo("`tierwise status` says what it saves, and `tierwise uninstall` undoes all this.")


def _described(plan: Plan) -> Iterator[str]:
    new = plan.record
    yield f"{'Restart the' if plan.earlier else 'Start a'} {plan.manager.name} service, now and at each login:"
    yield f"  unit     {new.unit}"
    yield f"  record   {record.location()}"
    yield f"  archive  {'as the setting store says' if plan.settings.store else new.data_dir}"
    given = [f"--{name.replace('_', '-')} {value}" for name, value in new.flags.items()]
    given += [f"--{name} {path}" for name, path in (("config", new.config), ("env-file", new.env_file)) if path]
    given += [f"${name}" for name in new.variables]
    if given:
        yield f"  with     {', '.join(given)}"
    for way in new.ways:
        own = environment.of_way(way, plan.settings)
        upstream = urls.without_query(own.upstream or "each API's vendor")
        yield f"  {loopback.origin(way.port)} forwards to {upstream}{', or by your routes' * bool(own.routes)}"

    for edit in new.edits:
        yield f"{'Create' if edit.is_new else 'Edit'} {edit.path}, for {edit.client}:"
        yield from map(_change, edit.changes)
    edited = {edit.path for edit in new.edits}
    yield from (f"Restore {each.path}." for each in plan.replacements if str(each.path) not in edited)
    for name, base in new.exported.items():
        if any(way.upstream == base for way in new.ways):
            yield f"{name} is from the environment. It will hold in every shell, whichever key the client has there."
    yield from plan.notes


def _change(change: Change) -> str:
    before = f" (was {change.before})" if change.before else ""
    return f"  {'.'.join(change.keys)} = {change.ours}{before}"
