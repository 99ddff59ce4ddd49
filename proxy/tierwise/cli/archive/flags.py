"""The flags that name an archive and filter it.

Most imports in this package are inside functions, so that `tierwise --help` doesn't wait for them.
"""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tierwise.archive.databases.database import Database
from tierwise.cli import options
from tierwise.cli.which_archive import settings_of_archive


def with_database(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that name an archive, and passes its database in their place."""

    @options.data_dir
    @options.store
    @options.config
    @functools.wraps(command)
    def run(data_dir: Path | None, store: str | None, config: Path | None, **flags: Any) -> None:
        from tierwise.archive.opening import open_database

        with (
            settings_of_archive(config, data_dir, store) as settings,
            contextlib.closing(open_database(settings, create=False)) as database,
        ):
            command(database, **flags)

    return run


def with_archive(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that name an archive and filter it, and passes the archive and the filter in their place."""

    @with_database
    @click.option("--tenant", help="Only this tenant's conversations.")
    @click.option("--user", help="Only this end user's.")
    @click.option("--project", help="Only this project's.")
    @functools.wraps(command)
    def run(database: Database, tenant: str | None, user: str | None, project: str | None, **flags: Any) -> None:
        from tierwise.archive.browse import Archive, Filter
        from tierwise.archive.typed_names import meant

        whose = meant(database, Filter(tenant, user, project))
        command(Archive(database), whose, **flags)

    return run
