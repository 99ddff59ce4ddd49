"""The archive in PostgreSQL, for replicas. Needs the extra `postgresql`."""

import contextlib
import hashlib
import re
import selectors
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import IntLoader

from tierwise.archive.database import PATIENCE, Connection, Database, StoreError
from tierwise.archive.schema import MIGRATIONS

SCHEMA = "tierwise"
_CONNECTIONS = 10
_PAUSE = 1.0  # seconds in which no one tries again after a failure to connect
_DEFAULTS = {"connect_timeout": 2, "tcp_user_timeout": 10_000, "keepalives_idle": 30, "application_name": "tierwise"}
_TYPES = {"BLOB": "BYTEA", "REAL": "DOUBLE PRECISION", "INTEGER": "BIGINT", "WITHOUT ROWID": ""}


class _Session:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self.connection.execute(_with_placeholders(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any:
        if rows := list(rows):
            self.connection.cursor().executemany(_with_placeholders(sql), rows)


class PostgreSql(Database):
    """The pool is our own, since it must fail at once during an outage and heal at once after it."""

    def __init__(self, url: str, directory: Path, create: bool = True) -> None:
        super().__init__(directory, threads=_CONNECTIONS - 2)
        try:
            self._parameters: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:  # its text would repeat the password
            raise StoreError("store: should be a URL such as postgresql://user@host:5432/database") from None
        self.name = (
            f"PostgreSQL at {self._parameters.get('host', 'its default address')}/{self._parameters.get('dbname', '')}"
        )
        self._idle: list[psycopg.Connection[Any]] = []
        self._free = threading.Semaphore(_CONNECTIONS)
        self._outage: tuple[float, str] = 0.0, ""
        with self.write(patience=60, lock=b"schema") as db:
            (exists,) = db.execute("SELECT to_regclass('meta') IS NOT NULL").fetchone()
            if not exists and not create:
                raise StoreError(f"there is no archive in {self.name}")
            if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]).fetchone():
                db.execute(f"CREATE SCHEMA {SCHEMA}")
            version = exists and db.execute("SELECT value FROM meta WHERE name = 'format'").fetchone()
            self._migrate(db, int(version[0]) if version else 0, _in_its_types)
            db.execute(
                "INSERT INTO meta VALUES ('format', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                [str(len(MIGRATIONS))],
            )

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._borrowed(PATIENCE) as connection:
            yield _Session(connection)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self._borrowed(PATIENCE) as connection:
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield _Session(connection)

    @contextlib.contextmanager
    def write(self, patience: float = PATIENCE, lock: bytes = b"") -> Iterator[Connection]:
        key = int.from_bytes(hashlib.sha256(b"tierwise" + lock).digest()[:7])
        with self._borrowed(patience) as connection:
            # The second limit frees the lock if this replica dies without closing its connection.
            limits = (
                f"SET LOCAL lock_timeout = {patience * 1000:.0f}; SET LOCAL idle_in_transaction_session_timeout = 60000"
            )
            connection.execute(f"BEGIN; {limits}; SELECT pg_advisory_xact_lock({key})", prepare=False)
            yield _Session(connection)
            connection.commit()

    def size(self) -> int:
        with self.read() as db:
            tables = "pg_class WHERE relnamespace = ?::regnamespace AND relkind = 'r'"
            return int(db.execute(f"SELECT SUM(pg_total_relation_size(oid)) FROM {tables}", [SCHEMA]).fetchone()[0])

    def scrub(self) -> None:
        with self.read() as db:
            db.execute("VACUUM blobs, attachments, facts, conversations")

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)  # a frozen server would never let them end
        while self._idle:
            self._idle.pop().close()

    @contextlib.contextmanager
    def _borrowed(self, patience: float) -> Iterator[psycopg.Connection[Any]]:
        if not self._free.acquire(timeout=patience):
            raise StoreError(f"{self.name}: every connection is busy")
        connection = None
        try:
            connection = self._reused() or self._connect()
            yield connection
        except psycopg.Error as error:
            # The lines after the first may quote a row.
            raise StoreError(f"{self.name}: {str(error).partition(chr(10))[0]}") from None
        finally:
            if connection is not None:
                with contextlib.suppress(psycopg.Error):
                    connection.rollback()
                if connection.info.transaction_status == TransactionStatus.IDLE:
                    self._idle.append(connection)
                else:
                    connection.close()
            self._free.release()

    def _reused(self) -> psycopg.Connection[Any] | None:
        """An idle connection has something to read only if the server has said goodbye."""
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle.pop()
                with selectors.DefaultSelector() as selector:
                    selector.register(connection.fileno(), selectors.EVENT_READ)
                    if not selector.select(0):
                        return connection
                connection.close()
        return None

    def _connect(self) -> psycopg.Connection[Any]:
        until, cause = self._outage
        if time.monotonic() < until:
            raise psycopg.OperationalError(cause)
        began = time.monotonic()
        try:
            connection = psycopg.connect(autocommit=True, **self._parameters)
        except psycopg.OperationalError as error:
            if time.monotonic() - began > _PAUSE:  # a refusal costs nothing, but silence would hold up every request
                self._outage = time.monotonic() + _PAUSE, str(error)
            raise
        connection.adapters.register_loader("numeric", IntLoader)  # our only numerics are sums of integers
        connection.execute(f"SET search_path = {SCHEMA}")
        return connection


@lru_cache(maxsize=1000)
def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _in_its_types(statement: str) -> str:
    return re.sub("|".join(_TYPES), lambda found: _TYPES[found[0]], statement)
