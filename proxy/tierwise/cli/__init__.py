"""The `tierwise` command."""

import pkgutil
from collections import UserDict
from typing import Any

import click

_COMMANDS = {
    "archive": "archive:archive",
    "demo": "demo:demo",
    "doctor": "doctor:doctor",
    "eval": "eval:evaluate",
    "install": "install:install",
    "memory": "memory:memory",
    "replay": "replay:replay",
    "run": "run:run",
    "serve": "serve:serve",
    "stats": "stats:stats",
    "status": "status:status",
    "uninstall": "uninstall:uninstall",
}


class _OnDemand(UserDict[str, Any]):
    """Imports only the command that is used, since a status bar starts one every few seconds."""

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(f"tierwise.cli.{self.data[name]}")


@click.group(commands=_OnDemand(_COMMANDS), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tierwise")
def main() -> None:
    """A reverse proxy that makes long LLM conversations cheaper, and loses nothing.

    Start with `tierwise demo`. Then `tierwise replay` says what it would save you, and `tierwise run -- claude`
    puts it to work.
    """
