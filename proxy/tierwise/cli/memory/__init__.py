"""tierwise memory"""

import click

from tierwise.cli.memory import compiling, editing, files, reading


@click.group(commands=[*reading.COMMANDS, *editing.COMMANDS, *files.COMMANDS, *compiling.COMMANDS])
def memory() -> None:
    """Read and edit the facts remembered across conversations.

    Facts have ids such as f12, and edits such as e12. Dates are UTC, written 2026-03-01. All of these work while a
    server runs.
    """
