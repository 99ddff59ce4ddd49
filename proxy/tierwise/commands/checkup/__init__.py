"""The checks behind `tierwise doctor`. They create and migrate nothing, and make no call that costs money."""

from collections.abc import Iterator

from tierwise.archive.databases.database import StoreError
from tierwise.archive.databases.keys import archive_key
from tierwise.commands.checkup import clients, clouds, configuration, installation, port, postgresql, sqlite, upstreams
from tierwise.commands.checkup.configuration import variables
from tierwise.commands.checkup.findings import Finding
from tierwise.settings import Settings

__all__ = ["Finding", "everything", "variables"]


def everything(settings: Settings) -> Iterator[Finding]:
    """Runs every check that needs the settings, and yields each finding as soon as it is made."""
    yield from configuration.tenants(settings)
    yield from configuration.holdout(settings)
    try:
        yield from _store(settings)
    except StoreError as error:
        yield Finding("fault", "store", str(error))
    yield installation.search()
    yield installation.prices()
    yield installation.vocabulary()
    yield port.check(settings)
    yield from upstreams.check_defaults(settings)
    yield from configuration.hidden_routes(settings.routes)
    yield from configuration.hidden_budgets(settings)
    for route in settings.routes:
        yield upstreams.check_route(route)
    yield from clouds.check(settings)
    yield from clients.check(settings)


def _store(settings: Settings) -> Iterator[Finding]:
    key = archive_key(settings)
    if settings.stores_in_memory:
        yield Finding("ok", "store", f"in memory, within {settings.store_megabytes:,} MB; nothing is kept on disk")
    elif settings.postgresql_url:
        yield from postgresql.check(settings.postgresql_url, settings.workers)
    else:
        yield from sqlite.check(settings.data_dir, key)
