"""Opens the database that the settings name."""

from tierwise.archive.database import Database, StoreError
from tierwise.archive.sqlite import Sqlite
from tierwise.settings import Settings


def open_database(settings: Settings, create: bool = True) -> Database:
    """Opens the archive, and makes an empty one unless `create` is false. Raises StoreError."""
    if settings.store is None:
        return Sqlite(settings.data_dir, create)
    try:
        from tierwise.archive.postgresql import PostgreSql
    except ImportError:
        raise StoreError("store: PostgreSQL needs Tierwise to be installed with its extra [postgresql]") from None
    return PostgreSql(settings.store.get_secret_value(), settings.data_dir, create)
