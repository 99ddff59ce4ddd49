"""An archive's file, opened so that neither it nor its folder changes. It may be a backup, or not ours at all."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from tierwise.archive.databases.database import TIMEOUT, Connection, Database, StoreError
from tierwise.archive.databases.keys import Key
from tierwise.archive.databases.sqlite import FILE_NAME, Sqlite
from tierwise.archive.databases.sqlite_connector import connector_for
from tierwise.archive.schema import MIGRATIONS


class ReadOnly(Database):
    """Reads while a server writes. One that `is_outdated` can be read only through `upgraded_copy`."""

    def __init__(self, path: Path, key: Key | None = None) -> None:
        super().__init__(threads=1)
        self.directory = path.parent
        self.name = str(path)
        self._path = path
        self._key = key
        self._connector = connector_for(path, key)
        with self._as_store_errors():
            self._connector.check_key()
        with self.read() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not version:
                raise StoreError(f"{path} is not an archive of Tierwise's")
            self.is_outdated = version < len(MIGRATIONS)
            if not self.is_outdated:
                self._migrate(db, version)  # it only reads the secret, or refuses a newer format

    def upgraded_copy(self, directory: Path) -> Path:
        """Copies the archive into an empty directory, in today's format, and returns the new file."""
        copy = connector_for(directory / FILE_NAME, self._key)
        copy.check_key()
        with self.read() as db, contextlib.closing(copy.connect("mode=rwc")) as target:
            db.backup(target)
        Sqlite(directory, key=self._key).close()
        return copy.path

    @contextlib.contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        # With no write-ahead log, no server has the file open, and mode=ro would make a log and leave it behind.
        has_log = Path(f"{self._path.resolve()}-wal").exists()
        option = "mode=ro" if has_log else "immutable=1"
        with self._as_store_errors(), contextlib.closing(self._connector.connect(option)) as db:
            yield db

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self.read() as db:
            db.execute("BEGIN")
            yield db

    def write(self, timeout: float = TIMEOUT, lock: bytes = b"") -> NoReturn:
        raise StoreError(f"{self.name} is open for reading only")

    def size(self) -> int:
        return self._path.stat().st_size

    def scrub(self) -> None:
        """Does nothing, since nothing can have been erased."""

    @contextlib.contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except (self._connector.error, OSError) as error:
            raise StoreError(f"{self.name}: {error}") from error
