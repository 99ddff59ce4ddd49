"""Opens the database that the settings name."""

from tierwise.archive.databases.database import Database, StoreError
from tierwise.archive.databases.in_memory import InMemory
from tierwise.archive.databases.keys import archive_key
from tierwise.archive.databases.sqlite import Sqlite
from tierwise.settings import Settings

_MEGABYTE = 1_000_000


def open_database(settings: Settings, create: bool = True) -> Database:
    """Opens the archive, and makes an empty one unless `create` is false. Raises StoreError."""
    refuse_memory(settings)
    key = archive_key(settings)
    if settings.postgresql_url is None:
        return Sqlite(settings.data_dir, create, key)
    try:
        from tierwise.archive.databases.postgresql import PostgreSql
    except ImportError:
        raise StoreError("store: PostgreSQL needs Tierwise to be installed with its extra [postgresql]") from None
    return PostgreSql(settings.postgresql_url, settings.data_dir, create)


def open_for_engine(settings: Settings) -> Database:
    """Opens the archive, which only for an engine may be in memory, since nobody else would ever see it."""
    if settings.stores_in_memory:
        return InMemory(settings.store_megabytes * _MEGABYTE)
    return open_database(settings)


def refuse_memory(settings: Settings) -> None:
    if settings.stores_in_memory:
        raise StoreError(
            'there is no archive to open: with store = "memory", it exists only inside the running proxy;'
            " see that proxy's /_tierwise/ and /metrics"
        )
