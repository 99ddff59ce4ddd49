"""tierwise run"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from tierwise.cli import options
from tierwise.commands.launch import child, clients, savings
from tierwise.commands.launch.invocation import Invocation
from tierwise.commands.launch.proxies import Proxies
from tierwise.commands.service.during_run import Installed
from tierwise.common import settings_sources
from tierwise.settings import Settings, SettingsError

# The statuses that a shell would give.
_CANNOT_RUN = 126
_NOT_FOUND = 127


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--upstream", metavar="URL", help="Default: the base URL that the command would have used.")
@options.budget
@options.holdout
@options.data_dir
@options.config
@options.self_manage
@options.memory
@click.option("--port", metavar="PORT", help="Use the proxy on this port, or start one there. Default: look on 8787.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def run(command: tuple[str, ...], config: Path | None, upstream: str | None, **flags: Any) -> None:
    """Run a command through the proxy, and print what it saved.

    Knows claude, codex, gemini, opencode, aider, and programs that use the SDKs of OpenAI, Anthropic, Google or AWS.
    For example: tierwise run -- claude
    """
    program = command[0]

    def settings_for(base: str | None, is_straight: bool = False) -> Settings:
        try:
            if is_straight:
                settings = settings_sources.load(config, upstream=base, single_user=True, **flags)
                return settings.model_copy(update={"upstream": base and settings.upstream, "routes": []})
            return settings_sources.load(config, upstream=upstream or base, single_user=True, **flags)
        except SettingsError as error:
            raise SettingsError(f"the base URL that {program} already has can't be the {error}") from None

    if not shutil.which(program):
        _say(f"{program!r} is not a command that can be run.")
        raise SystemExit(_NOT_FOUND)
    port_was_given = flags["port"] is not None
    proxies = Proxies(settings_for, port_was_given)
    with options.plain_errors(), _left_afterwards(proxies):
        # Loaded first, so that a later error can only be the base URL's.
        settings = settings_sources.load(config, upstream=upstream, **flags)
        installed = Installed(upstream)
        invocation = Invocation(
            list(command),
            _without_archive_key(settings),
            installed.guarded(proxies.via),
            installed.guarded(proxies.straight_to),
            upstream=upstream,
            signs_for_aws=settings.sigv4,
            reaches_anthropic=proxies.reaches_anthropic,
            originals=installed.originals(),
        )
        try:
            clients.point(invocation)
            for note in proxies.notes + invocation.notes:
                _say(note)
            status = child.run(invocation.command, invocation.env | proxies.variables)
        except OSError as error:
            _say(f"can't run {program!r}: {error}")
            raise SystemExit(_CANNOT_RUN) from None
        summary = savings.summary(proxies.readings())
        if proxies.shared:
            summary += " This counts the proxy's other clients in that time too."
        _say(summary)
    child.exit_like(status)


@contextlib.contextmanager
def _left_afterwards(proxies: Proxies) -> Iterator[None]:
    try:
        yield
    finally:
        if note := proxies.leave():
            _say(note)


def _without_archive_key(settings: Settings) -> dict[str, str]:
    """Returns the command's environment. An agent that printed the key would send it to its provider."""
    return {name: value for name, value in os.environ.items() if name != settings.archive_key_env}


def _say(text: str) -> None:
    click.echo(f"tierwise: {text}", err=True)
