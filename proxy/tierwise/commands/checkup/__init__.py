"""The checks behind `tierwise doctor`. They create and migrate nothing, and make no call that costs money."""

from collections.abc import Iterator

from tierwise.commands.checkup import clients, clouds, configuration, installation, port, postgresql, sqlite, upstreams
from tierwise.commands.checkup.configuration import variables
from tierwise.commands.checkup.findings import Finding
from tierwise.settings import Settings

__all__ = ["Finding", "everything", "variables"]


def everything(settings: Settings) -> Iterator[Finding]:
    """Runs every check that needs the settings, and yields each finding as soon as it is made."""
    yield from configuration.tenants(settings)
    yield from configuration.holdout(settings)
    if settings.store:
        yield from postgresql.check(settings.store.get_secret_value(), settings.workers)
    else:
        yield from sqlite.check(settings.data_dir)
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
