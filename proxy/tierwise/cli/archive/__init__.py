"""tierwise archive"""

import click

from tierwise.cli.archive import conversations, upkeep


@click.group(commands=[*conversations.COMMANDS, *upkeep.COMMANDS])
def archive() -> None:
    """Read, export, erase and back up archived conversations.

    An ID may be cut to any start that is unique. All but move, encrypt and decrypt work while a server runs.
    """
