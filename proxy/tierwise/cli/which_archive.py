"""The archive that a command means: the one that it names, or else the installed service's."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from tierwise.cli import options
from tierwise.cli.printing import inert
from tierwise.commands.service import record
from tierwise.common import settings_sources
from tierwise.settings import Settings

_NAMING = ("TIERWISE_CONFIG", "TIERWISE_DATA_DIR", "TIERWISE_STORE")


@contextlib.contextmanager
def settings_of_archive(
    config: Path | None, data_dir: Path | None, store: str | None = None, **flags: Any
) -> Iterator[Settings]:
    """The service's key is in the environment only while the block runs. Errors in the block are made plain."""
    is_named = config or data_dir or store or any(map(os.environ.get, _NAMING))
    try:
        with options.plain_errors():
            installed = None if is_named else record.load()
            if installed is None:
                yield settings_sources.load(config, data_dir=data_dir, store=store, **flags)
                return
            from tierwise.commands.service import environment

            usual = settings_sources.load()
            with environment.over_service(installed):
                its_config = Path(installed.config) if installed.config else None
                settings = settings_sources.load(its_config, data_dir=installed.data_dir, **flags)
                if settings.store or settings.data_dir != usual.data_dir:
                    place = "" if settings.store else f", in {settings.data_dir}"
                    click.echo(inert(f"Using the installed service's archive{place}."), err=True)
                yield settings
    except record.ServiceError as error:
        raise click.ClickException(inert(str(error))) from None
