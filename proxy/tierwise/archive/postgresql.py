"""The archive in PostgreSQL, for replicas. Needs the extra `postgresql`."""

import contextlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from tierwise.archive.database import TIMEOUT, Connection, Database, StoreError
from tierwise.archive.pool import CONNECTIONS, SCHEMA, Pool
from tierwise.archive.schema import MIGRATIONS
from tierwise.archive.watchdog import Link
from tierwise_core.common import format1

_FROM_SQLITE = {"BLOB": "BYTEA", "REAL": "DOUBLE PRECISION", "INTEGER": "BIGINT", "WITHOUT ROWID": ""}
_SPARE_CONNECTIONS = 2  # for work that is not a request's
_ROWS_AT_A_TIME = 200
_OPENING_TIMEOUT = 60.0  # seconds; another replica may be migrating
_IDLE_TRANSACTION_MS = 60_000  # frees the lock of a replica that died without closing its connection


class _Session:
    """A connection that takes SQLite's placeholders."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._link.execute(_translate_placeholders(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any:
        rows = list(rows)
        if rows:
            self._link.cursor().executemany(_translate_placeholders(sql), rows)


class PostgreSql(Database):
    def __init__(self, url: str, directory: Path, create: bool = True) -> None:
        super().__init__(threads=CONNECTIONS - _SPARE_CONNECTIONS)
        self.directory = directory
        self._pool = Pool(url)
        self.name = self._pool.name
        try:
            self._open(create)
        except StoreError:
            self.close()
            raise

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._pool.borrowed(TIMEOUT) as link:
            yield _Session(link)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self._pool.borrowed(TIMEOUT) as link:
            link.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield _Session(link)

    @contextlib.contextmanager
    def write(self, timeout: float = TIMEOUT, lock: bytes = b"") -> Iterator[Connection]:
        begin = (
            "BEGIN;"
            f" SET LOCAL lock_timeout = {timeout * 1000:.0f};"
            f" SET LOCAL idle_in_transaction_session_timeout = {_IDLE_TRANSACTION_MS};"
            " SET LOCAL enable_seqscan = off;"  # where most rows share a preamble, a scan looks quicker than its index
            f" SELECT pg_advisory_xact_lock({format1.advisory_lock_key(lock)})"
        )
        with self._pool.borrowed(timeout) as link:
            link.execute(begin, prepare=False)
            yield _Session(link)
            link.commit()

    def stream(self, db: Connection, sql: str) -> Iterator[Any]:
        cursor = f"rows_{secrets.token_hex(8)}"
        db.execute(f"DECLARE {cursor} NO SCROLL CURSOR FOR {sql}")
        while rows := db.execute(f"FETCH {_ROWS_AT_A_TIME} FROM {cursor}").fetchall():
            yield from rows

    def size(self) -> int:
        with self.read() as db:
            (size,) = db.execute(
                "SELECT SUM(pg_total_relation_size(oid)) FROM pg_class"
                " WHERE relnamespace = ?::regnamespace AND relkind = 'r'",
                [SCHEMA],
            ).fetchone()
        return int(size)

    def scrub(self) -> None:
        with self.read() as db:
            db.execute("VACUUM blobs, attachments, facts, conversations")

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._pool.close()

    def _open(self, create: bool) -> None:
        with self.write(_OPENING_TIMEOUT, lock=b"schema") as db:
            version = stored_format(db)
            if version == 0 and not create:
                raise StoreError(f"there is no archive in {self.name}")
            has_schema = db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]).fetchone()
            if not has_schema:
                db.execute(f"CREATE SCHEMA {SCHEMA}")
            self._migrate(db, version, _translate_types)
            if version < len(MIGRATIONS):
                db.execute(
                    "INSERT INTO meta VALUES ('format', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                    [str(len(MIGRATIONS))],
                )


def stored_format(db: Connection | Link) -> int:
    """Returns the number of the archive's format, or 0 if there is no archive."""
    has_archive = db.execute("SELECT 1 WHERE to_regclass('meta') IS NOT NULL").fetchone()
    if not has_archive:
        return 0
    row = db.execute("SELECT value FROM meta WHERE name = 'format'").fetchone()
    return int(row[0]) if row else 0


@lru_cache(maxsize=1000)
def _translate_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _translate_types(statement: str) -> str:
    for sqlite_word, postgresql_word in _FROM_SQLITE.items():
        statement = statement.replace(sqlite_word, postgresql_word)
    return statement
