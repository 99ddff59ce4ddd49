"""A PostgreSQL transaction that is sent whole, from BEGIN to COMMIT, so that it takes one round trip."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.errors import InvalidTextRepresentation

from tierwise.archive.databases import read_ahead
from tierwise.archive.databases.database import Presuming, slots
from tierwise.archive.databases.postgresql_watchdog import Link

# Plain SQL can't raise an error, but a cast can fail. The text is for whoever reads the server's log.
_CHECK = (
    "SELECT CAST(CASE WHEN EXISTS (({sql}) INTERSECT SELECT {slots}) THEN '1'"
    " ELSE 'Tierwise will try again, since another write came first' END AS INTEGER)"
)


class Mistaken(Exception):
    """Something that a transaction presumed is not so, and it has changed nothing."""


class Batch(Presuming):
    """Holds statements back until a result is asked for, or until `send`."""

    def __init__(self, link: Link, presumes: bool) -> None:
        self._link = link
        self._presumes = presumes
        self._waiting: list[tuple[psycopg.Cursor[Any], str, list[Sequence[Any]]]] = []

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> "_Result":
        cursor = self._link.cursor()
        self._waiting.append((cursor, sql, [parameters]))
        return _Result(self, cursor)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        rows = list(rows)
        if rows:
            self._waiting.append((self._link.cursor(), sql, rows))

    def presume(self, sql: str, parameters: Sequence[Any], row: Sequence[Any] | None) -> Any:
        answers = read_ahead.current.get()
        if answers and (foreseen := answers.rows.get((sql, tuple(parameters)))):
            row = foreseen[0]
        if row is None or not self._presumes:
            return self.execute(sql, parameters).fetchone()
        self.execute(_CHECK.format(sql=sql, slots=slots(row)), [*parameters, *row])
        return row

    def send(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        try:
            with self._link.pipeline():
                for cursor, sql, rows in waiting:
                    if len(rows) == 1:
                        cursor.execute(for_psycopg(sql), rows[0])
                    else:
                        cursor.executemany(for_psycopg(sql), rows)
        except InvalidTextRepresentation:
            if self._presumes:
                raise Mistaken from None
            raise


class _Result:
    """A statement's result. To look at it costs a round trip."""

    def __init__(self, batch: Batch, cursor: psycopg.Cursor[Any]) -> None:
        self._batch = batch
        self._cursor = cursor

    def __getattr__(self, name: str) -> Any:
        self._batch.send()
        return getattr(self._cursor, name)

    def __iter__(self) -> Iterator[Any]:
        yield from self.fetchall()


@lru_cache(maxsize=1000)
def for_psycopg(sql: str) -> str:
    """Translates SQLite's placeholders."""
    return sql.replace("%", "%%").replace("?", "%s")
