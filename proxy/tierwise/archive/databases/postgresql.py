"""The archive in PostgreSQL, for replicas. Needs the extra `postgresql`."""

import contextlib
import contextvars
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from psycopg import RawCursor
from psycopg.types.array import ListBinaryDumper

from tierwise.archive.databases import read_ahead
from tierwise.archive.databases.database import TIMEOUT, Connection, Database, Result, StoreError
from tierwise.archive.databases.postgresql_batch import Batch, Mistaken, for_psycopg
from tierwise.archive.databases.postgresql_pool import CONNECTIONS, SCHEMA, LostConnection, Pool
from tierwise.archive.databases.postgresql_watchdog import Link
from tierwise.archive.databases.read_ahead import Questions, Rows
from tierwise.archive.schema import MIGRATIONS
from tierwise_core.common import format1

_FROM_SQLITE = {"BLOB": "BYTEA", "REAL": "DOUBLE PRECISION", "INTEGER": "BIGINT", "WITHOUT ROWID": ""}
_SPARE_CONNECTIONS = 2  # for work that is not a request's
_ROWS_AT_A_TIME = 200
_OPENING_TIMEOUT = 60.0  # seconds; another replica may be migrating
# Where most rows share a value, or a table was small when a statement was prepared, a scan only looks quicker.
_BY_INDEX = "set_config('enable_seqscan', 'off', true)"
# These would read a whole index in place of a table, or the requests by time in search of a rare value.
_BY_LOOKUPS = ", ".join(
    f"set_config('enable_{plan}', 'off', true)" for plan in ("hashjoin", "mergejoin", "incremental_sort")
)
_PLAN_ONCE = "set_config('plan_cache_mode', 'force_generic_plan', true)"  # to plan a read-ahead takes longer than it
_SETTINGS = (  # of a transaction that writes
    "SELECT set_config('lock_timeout', ?, true),"
    # This frees the lock of a replica that died without closing its connection.
    " set_config('idle_in_transaction_session_timeout', '60s', true),"
    f" {_BY_INDEX}"
)


class _Session:
    """A connection that takes SQLite's placeholders."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._link.execute(for_psycopg(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any:
        rows = list(rows)
        if rows:
            self._link.cursor().executemany(for_psycopg(sql), rows)


class PostgreSql(Database):
    is_remote = True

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
        with contextlib.ExitStack() as stack:

            def borrow() -> Connection:
                return _Session(stack.enter_context(self._pool.borrowed(TIMEOUT)))

            answers = read_ahead.current.get()
            yield read_ahead.Reader(answers, borrow) if answers else borrow()

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self._pool.borrowed(TIMEOUT) as link:
            link.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield _Session(link)

    @contextlib.contextmanager
    def write(self, timeout: float = TIMEOUT, lock: bytes = b"") -> Iterator[Connection]:
        with self._pool.borrowed(timeout) as link:
            beginning = Batch(link, presumes=False)
            _begin(beginning, timeout, lock)
            beginning.send()
            yield _Session(link)
            link.commit()

    def transact(self, lock: bytes, work: Callable[[Connection], Result]) -> Result:
        with contextlib.suppress(Mistaken, LostConnection):
            return self._in_batch(lock, work, presumes=True)
        return self._in_batch(lock, work, presumes=False)

    async def read_ahead(self, ask: Callable[[Questions], None]) -> None:
        answers = read_ahead.current.get()
        if answers is None or answers.failure:
            return
        questions = Questions()
        ask(questions)
        if not questions:
            return
        try:
            answers.rows |= await self.look(self._answer, questions)
        except StoreError as error:
            answers.failure = str(error)

    async def look(self, work: Callable[..., Result], *arguments: Any) -> Result:
        with contextlib.suppress(LostConnection):
            return await self.run(work, *arguments)
        return await self.run(work, *arguments)

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Takes along to the thread what has been read ahead."""
        return await super().run(contextvars.copy_context().run, work, *arguments)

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
            db.execute("VACUUM blobs, attachments, facts, forgotten, conversations, sieves")

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._pool.close()

    def _in_batch(self, lock: bytes, work: Callable[[Connection], Result], presumes: bool) -> Result:
        with self._pool.borrowed(TIMEOUT) as link:
            batch = Batch(link, presumes)
            _begin(batch, TIMEOUT, lock)
            result = work(batch)
            batch.execute("COMMIT")
            batch.send()
        return result

    def _answer(self, questions: Questions) -> Rows:
        with self._pool.borrowed(TIMEOUT) as link:
            cursor = RawCursor(link)
            cursor.adapters.register_dumper(list, ListBinaryDumper)  # as text, each hash is escaped by itself
            with link.pipeline():  # in which it costs no round trip to prepare a statement
                link.execute(f"SELECT {_BY_INDEX}, {_BY_LOOKUPS}, {_PLAN_ONCE}")
                cursor.execute(questions.statement, questions.values, prepare=True, binary=True)
            (row,) = cursor.fetchall()
        return questions.answers(row)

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


def _begin(db: Batch, timeout: float, lock: bytes) -> None:
    db.execute("BEGIN")
    db.execute(_SETTINGS, [f"{timeout * 1000:.0f}"])
    db.execute("SELECT pg_advisory_xact_lock(?)", [format1.advisory_lock_key(lock)])


def _translate_types(statement: str) -> str:
    for sqlite_word, postgresql_word in _FROM_SQLITE.items():
        statement = statement.replace(sqlite_word, postgresql_word)
    return statement
