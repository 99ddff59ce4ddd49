"""The flags that the memory commands share."""

import contextlib
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tierwise.cli import options
from tierwise.cli.which_archive import settings_of_archive
from tierwise_core.memory.facts import Refused, moment

Command = Callable[..., None]

ids = click.argument("ids", nargs=-1, required=True, metavar="ID...")
audiences = click.Choice(["project", "tenant"])
share = click.option("--share", type=audiences, help="For everyone in the project or the tenant, not one user.")


class Date(click.ParamType):  # type: ignore[type-arg]  # click 8.2 takes no type argument
    name = "date"

    def __init__(self, end_of_day: bool = False) -> None:
        self._end_of_day = end_of_day

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return moment(value, self._end_of_day)
        except Refused as error:
            self.fail(str(error), param, ctx)


def with_memory(create: bool = False) -> Callable[[Command], Command]:
    """Adds the flags that all these commands take, and passes a MemoryAdmin in their place."""

    def decorate(command: Command) -> Command:
        @options.data_dir
        @options.store
        @options.config
        @click.option("--tenant", help="The tenant whose memory is meant.")
        @click.option("--user", help="The end user whose memory is meant.")
        @click.option("--project", help="The project whose memory is meant.")
        @functools.wraps(command)
        def run(data_dir: Path | None, store: str | None, config: Path | None, **flags: Any) -> None:
            from tierwise.archive.browse import Filter
            from tierwise.archive.opening import open_database
            from tierwise.archive.text import plain
            from tierwise.memory.admin import MemoryAdmin

            whose = Filter(*map(flags.pop, Filter._fields))
            upstream = flags.pop("upstream", None)
            with (
                settings_of_archive(config, data_dir, store, upstream=upstream) as settings,
                contextlib.closing(open_database(settings, create)) as database,
            ):
                try:
                    command(MemoryAdmin(settings, database, whose, time.time), **flags)
                except Refused as error:
                    message = plain.one_line(str(error))
                    raise click.ClickException(message) from None

        return run

    return decorate
