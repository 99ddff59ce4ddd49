"""The archive in PostgreSQL, for replicas. Needs the extra `postgresql`."""

import contextlib
import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from tierwise.archive.database import TIMEOUT, Connection, Database, StoreError
from tierwise.archive.pool import CONNECTIONS, SCHEMA, Link, Pool
from tierwise.archive.schema import MIGRATIONS

_TYPES = {"BLOB": "BYTEA", "REAL": "DOUBLE PRECISION", "INTEGER": "BIGINT", "WITHOUT ROWID": ""}
_FETCHED = 200  # rows at a time


class _Session:
    def __init__(self, link: Link) -> None:
        self._link = link

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._link.execute(_with_placeholders(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any:
        if rows := list(rows):
            self._link.cursor().executemany(_with_placeholders(sql), rows)


class PostgreSql(Database):
    def __init__(self, url: str, directory: Path, create: bool = True) -> None:
        super().__init__(threads=CONNECTIONS - 2)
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
        key = int.from_bytes(hashlib.sha256(b"tierwise" + lock).digest()[:7])
        with self._pool.borrowed(timeout) as link:
            # The second limit frees the lock if this replica dies without closing its connection.
            limits = (
                f"SET LOCAL lock_timeout = {timeout * 1000:.0f}; SET LOCAL idle_in_transaction_session_timeout = 60000"
            )
            link.execute(f"BEGIN; {limits}; SELECT pg_advisory_xact_lock({key})", prepare=False)
            yield _Session(link)
            link.commit()

    def stream(self, db: Connection, sql: str) -> Iterator[Any]:
        cursor = f"rows_{secrets.token_hex(8)}"
        db.execute(f"DECLARE {cursor} NO SCROLL CURSOR FOR {sql}")
        while rows := db.execute(f"FETCH {_FETCHED} FROM {cursor}").fetchall():
            yield from rows

    def size(self) -> int:
        with self.read() as db:
            tables = "pg_class WHERE relnamespace = ?::regnamespace AND relkind = 'r'"
            return int(db.execute(f"SELECT SUM(pg_total_relation_size(oid)) FROM {tables}", [SCHEMA]).fetchone()[0])

    def scrub(self) -> None:
        with self.read() as db:
            db.execute("VACUUM blobs, attachments, facts, conversations")

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._pool.close()

    def _open(self, create: bool) -> None:
        with self.write(timeout=60, lock=b"schema") as db:
            if not (version := stored_format(db)) and not create:
                raise StoreError(f"there is no archive in {self.name}")
            if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]).fetchone():
                db.execute(f"CREATE SCHEMA {SCHEMA}")
            self._migrate(db, version, _in_its_types)
            if version < len(MIGRATIONS):
                db.execute(
                    "INSERT INTO meta VALUES ('format', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                    [str(len(MIGRATIONS))],
                )


def stored_format(db: Connection | Link) -> int:
    """0 if there is no archive."""
    exists = db.execute("SELECT 1 WHERE to_regclass('meta') IS NOT NULL").fetchone()
    row = exists and db.execute("SELECT value FROM meta WHERE name = 'format'").fetchone()
    return int(row[0]) if row else 0


@lru_cache(maxsize=1000)
def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _in_its_types(statement: str) -> str:
    return re.sub("|".join(_TYPES), lambda found: _TYPES[found[0]], statement)
