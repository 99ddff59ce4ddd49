"""What the commands share: their common flags, and errors without a traceback."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import click

from tierwise.archive.databases.database import StoreError
from tierwise.settings import SettingsError

config = click.option("--config", type=click.Path(path_type=Path), help="A TOML file of settings.")
data_dir = click.option(
    "--data-dir", type=click.Path(path_type=Path), help="The archive's folder. Default: ~/.local/share/tierwise."
)
store = click.option("--store", metavar="URL", help="Where the archive is instead: a postgresql:// URL, or 'memory'.")
upstream = click.option("--upstream", metavar="URL", help="The provider's base URL. Default: each API's vendor.")
budget = click.option("--budget", metavar="TOKENS", help="Keep the history within this size. Default: 96000.")
holdout = click.option("--holdout", metavar="SHARE", help="Leave this share of conversations untouched, such as 0.1.")
self_manage = click.option("--self-manage", is_flag=True, default=None, help="Let the model manage its own context.")
memory = click.option("--memory", is_flag=True, default=None, help="Remember facts across conversations.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turns an error that the user can mend into a message and a failing status."""
    try:
        yield
    except (SettingsError, StoreError) as error:
        raise click.ClickException(str(error)) from None


class ApiChoice(click.Choice[str]):
    """The name of an API. The APIs load only when a name is checked or listed, so that other commands start sooner."""

    def __init__(self) -> None:
        self.case_sensitive = True

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from tierwise_core.apis import APIS

        return tuple(APIS)
