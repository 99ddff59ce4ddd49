"""The commands that work on an archive as a whole: verify, backup, move, prune, encrypt and decrypt."""

import contextlib
import math
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tierwise.archive.databases.database import Database
from tierwise.cli import options
from tierwise.cli.archive.flags import with_database
from tierwise.cli.archive.listing import table
from tierwise.cli.which_archive import settings_of_archive
from tierwise.common import settings_sources
from tierwise.common.amounts import counted
from tierwise.settings import Settings

if TYPE_CHECKING:
    from tierwise.archive.databases.keys import Key
    from tierwise.archive.upkeep.retention import Limits

_AMOUNT = re.compile(r"(?P<number>[0-9]{1,15}(?:\.[0-9]+)?) ?(?P<unit>[A-Za-z]+)")


class _Amount(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A number with a unit."""

    def __init__(self, name: str, units: Mapping[str, int]) -> None:
        self.name = name
        self._units = units

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        amount = _AMOUNT.fullmatch(value)
        for unit, size in self._units.items():
            if amount and amount["unit"].lower() == unit.lower():
                return round(float(amount["number"]) * size)
        units = ", ".join(self._units)
        raise click.BadParameter(f"{value!r} should be a number and one of the units {units}")


_AGE = _Amount("age", {"h": 3600, "d": 86_400, "w": 604_800})
_SIZE = _Amount("size", {"KB": 1000, "MB": 1_000_000, "GB": 1_000_000_000, "TB": 1_000_000_000_000})


@click.command()
@with_database
def verify(database: Database) -> None:
    """Check every message, view and fact. Exits with 1 if anything is damaged or missing."""
    from tierwise.archive.text import plain
    from tierwise.archive.upkeep.verify import faults

    count = 0
    with database.snapshot() as db:
        for fault in faults(database, db):
            count += 1
            click.echo(plain.one_line(fault))
        (conversations,) = db.execute("SELECT COUNT(*) FROM conversations").fetchone()
    if count:
        raise click.ClickException(f"{counted(count, 'fault')}; restore {database.name} from a backup")
    click.echo(f"{database.name} is sound: {counted(conversations, 'conversation')}.")


@click.command()
@click.argument("directory", type=click.Path(path_type=Path))
@with_database
def backup(database: Database, directory: Path) -> None:
    """Copy the archive into a new data directory. The copy is of one moment, and has the archive's key."""
    from tierwise.archive.databases.sqlite import Sqlite
    from tierwise.archive.upkeep.copying import back_up

    key = database.key if isinstance(database, Sqlite) else None
    count = back_up(database, directory, key)
    click.echo(f"Copied {counted(count, 'conversation')} to {directory}.")


@click.command()
@options.data_dir
@options.store
@options.config
def move(config: Path | None, **flags: Any) -> None:
    """Copy the archive into an empty PostgreSQL database. Stop the servers first."""
    from tierwise.archive.opening import open_database
    from tierwise.archive.upkeep import copying

    with options.plain_errors():
        settings = settings_sources.load(config, **flags)
        if settings.postgresql_url is None:
            raise click.UsageError("name the PostgreSQL database to move to, with --store or TIERWISE_STORE")
        of_source = settings.model_copy(update={"store": None})
        of_target = settings.model_copy(update={"archive_key_env": None})
        with (
            contextlib.closing(open_database(of_source, create=False)) as source,
            contextlib.closing(open_database(of_target)) as target,
        ):
            count = copying.move(source, target)
    copied = counted(count, "conversation")
    click.echo(f"Copied {copied} to {target.name}, and verified the copy. {source.name} is left as it was.")
    if settings.archive_key_env:
        click.echo("The copy is not encrypted. Remove archive_key_env before you serve from it.")


@click.command()
@with_database
@click.option("--older-than", type=_AGE, help="Idle for longer than this, such as 90d.")
@click.option("--max-size", type=_SIZE, help="The oldest, until the archive is no larger than this, such as 20GB.")
@click.option("--dry-run", is_flag=True, help="List what would go, and change nothing.")
def prune(database: Database, older_than: int | None, max_size: int | None, dry_run: bool) -> None:
    """Erase old conversations, and give their space back.

    Those used in the last 24 hours stay, and so do memory's facts.
    """
    from tierwise.archive.upkeep import retention

    if older_than is None and max_size is None:
        raise click.UsageError("give --older-than, --max-size or both")
    limits = retention.Limits(
        idle_seconds=math.inf if older_than is None else older_than,
        total_bytes=math.inf if max_size is None else max_size,
    )
    if dry_run:
        _list_what_is_due(database, limits)
        return

    before = database.size()
    count = retention.prune(database, limits, time.time())
    after = database.size()
    pruned = counted(count, "conversation")
    click.echo(f"Pruned {pruned}. The archive took {_megabytes(before)}, and takes {_megabytes(after)}.")
    if after > limits.total_bytes:
        raise click.ClickException("still over --max-size: what is left is memory, or was used in the last 24 hours")


@click.command()
@options.data_dir
@options.config
@click.option("--old-key-env", metavar="NAME", help="To change the key: the variable that holds the present one.")
def encrypt(config: Path | None, data_dir: Path | None, old_key_env: str | None) -> None:
    """Encrypt the archive with the key that archive_key_env names. Stop the servers first."""
    from tierwise.archive.databases.keys import key_in
    from tierwise.archive.upkeep.rekeying import rekey
    from tierwise.engine import token_counts

    with settings_of_archive(config, data_dir) as settings:
        directory, key = _directory_and_key(settings)
        old_key = None if old_key_env is None else key_in(old_key_env, named_by="--old-key-env")
        count = rekey(directory, old_key, key)
    shutil.rmtree(directory / token_counts.FOLDER, ignore_errors=True)
    click.echo(f"Encrypted {counted(count, 'conversation')} with the key in {key.variable}, and verified the file.")
    click.echo("Without that key they are lost. Earlier backups and exports are as they were.")


@click.command()
@options.data_dir
@options.config
def decrypt(config: Path | None, data_dir: Path | None) -> None:
    """Make an encrypted archive plain again. Stop the servers first."""
    from tierwise.archive.upkeep.rekeying import rekey

    with settings_of_archive(config, data_dir) as settings:
        directory, key = _directory_and_key(settings)
        count = rekey(directory, key, None)
    click.echo(f"Decrypted {counted(count, 'conversation')}, and verified the file. Now remove archive_key_env.")


def _directory_and_key(settings: Settings) -> "tuple[Path, Key]":
    from tierwise.archive.databases.keys import archive_key
    from tierwise.archive.opening import refuse_memory

    refuse_memory(settings)
    key = archive_key(settings)
    if key is None:
        raise click.UsageError("set archive_key_env, or TIERWISE_ARCHIVE_KEY_ENV, to the variable that holds the key")
    return settings.data_dir, key


def _list_what_is_due(database: Database, limits: "Limits") -> None:
    from tierwise.archive.browse import Archive
    from tierwise.archive.upkeep import retention

    archive = Archive(database)
    chosen = []
    for conversation_id in retention.due(database, limits, time.time()):
        conversation = archive.get(conversation_id)
        if conversation:
            chosen.append(conversation)
    if chosen:
        click.echo(table(database, chosen))

    amount = counted(len(chosen), "conversation")
    if limits.total_bytes < math.inf:  # what each would free is an estimate
        amount = f"about {amount}"
    click.echo(f"Would prune {amount}.")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


COMMANDS = [verify, backup, move, prune, encrypt, decrypt]
