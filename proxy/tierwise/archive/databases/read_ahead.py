"""Reads in one round trip what a request is likely to read in many.

The code that reads is the same for every database. Beside it, `Questions` say which of its queries to run beforehand,
even those whose values come from the rows of others. A query that was foreseen is then answered from memory, and any
other goes to the server as usual. So a poor guess costs time, and never changes a result.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from tierwise.archive.databases.database import Connection, Foreseeing, StoreError, for_one

Rows = dict[tuple[str, tuple[Any, ...]], list[Any]]  # by a query and its values

_PLACEHOLDERS = re.compile(r"(?P<among>IN \([?,]+\))|(?P<listed>VALUES [(?),]+\)(?=\)))|\?")


class _Question(NamedTuple):
    sql: str
    name: str  # of its rows
    given: str  # the name of the rows for each of which it is asked
    values: Sequence[Sequence[Any]] | None = None  # for each time that it is asked, unless those rows are its values
    is_among: bool = False  # each of its rows begins with the value that it was found by


class Questions:
    """Builds one statement for PostgreSQL. Each method returns a name, by which later queries can select its rows.

    A question with `when` is asked only if that table has a row.
    """

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._tables: list[str] = []
        self._questions: list[_Question] = []
        self._always = self.table("SELECT 1")

    def __bool__(self) -> bool:
        return bool(self._questions)

    def ask(self, sql: str, values: Sequence[Any] = (), when: str | None = None) -> str:
        """Foresees a query whose values are known."""
        when = when or self._always
        name = self._table_if(when, *_with_arrays(sql, values))
        self._questions.append(_Question(sql, name, when, [values]))
        return name

    def ask_among(self, sql: str, values: Sequence[Any], when: str | None = None) -> str:
        """Foresees `select_among` for any of these values. It must select first the column that it compares."""
        when = when or self._always
        name = self._table_if(when, f"{sql} = ANY(?)", [list(values)])
        self._questions.append(_Question(for_one(sql), name, when, [(value,) for value in values], is_among=True))
        return name

    def ask_each(self, sql: str, source: str, values: Sequence[Any] = ()) -> str:
        """Foresees a query once for each row of the query `source`, with that row as its values.

        Its rows begin with those values, as `given_0` and so on.
        """
        columns = [f"given_{number}" for number in range(sql.count("?"))]
        given = self.table(f"SELECT DISTINCT * FROM ({source}) s ({', '.join(columns)})", values)
        query = _filled(sql, columns)
        name = self.table(f"SELECT * FROM {given}, LATERAL ({query} OFFSET 0) q")  # the offset keeps it a loop
        self._questions.append(_Question(sql, name, given))
        return name

    def ask_among_each(self, sql: str, source: str, values: Sequence[Any] = ()) -> str:
        """Foresees `select_among` for any of the values that the query `source` selects."""
        return self.ask_each(for_one(sql), source, values)

    def table(self, sql: str, values: Sequence[Any] = ()) -> str:
        """Names rows that only later queries need."""
        name = f"t{len(self._tables)}"
        first = len(self.values) + 1
        query = _filled(sql, [f"${first + offset}" for offset in range(len(values))])
        self._tables.append(f"{name} AS MATERIALIZED ({query})")
        self.values += values
        return name

    @property
    def statement(self) -> str:
        """Selects one row, with an array of rows in each column. Its placeholders are PostgreSQL's own."""
        arrays = ", ".join(f"ARRAY(SELECT {name} FROM {name})" for name in self._selected())
        return f"WITH {', '.join(self._tables)} SELECT {arrays}"

    def answers(self, row: Sequence[list[Any]]) -> Rows:
        """Sorts the statement's result by query and values."""
        tables = dict(zip(self._selected(), row, strict=True))
        answers: Rows = {}
        for sql, name, given, values, is_among in self._questions:
            if not tables[given]:
                continue
            if values is None:
                width = sql.count("?")
                values = tables[given]
                found = [(each[:width], each[width:]) for each in tables[name]]
            else:
                found = [(each[:1] if is_among else tuple(values[0]), each) for each in tables[name]]
            answers |= {(sql, tuple(each)): [] for each in values}
            for its_values, each in found:
                answers[sql, its_values].append(each)
        return answers

    def _table_if(self, when: str, sql: str, values: Sequence[Any]) -> str:
        return self.table(f"SELECT * FROM ({sql}) q WHERE EXISTS (SELECT FROM {when})", values)

    def _selected(self) -> list[str]:
        return list(dict.fromkeys(name for each in self._questions for name in (each.given, each.name)))


class Answers:
    """What has been read ahead for one request."""

    def __init__(self) -> None:
        self.rows: Rows = {}
        self.failure: str | None = None  # so that a request waits only once for a store that is away


current: ContextVar[Answers | None] = ContextVar("answers", default=None)


@contextlib.contextmanager
def answering() -> Iterator[Answers]:
    """Lets this task's reads use the answers, until the `with` statement ends."""
    answers = Answers()
    token = current.set(answers)
    try:
        yield answers
    finally:
        current.reset(token)
        answers.rows = {}  # a job that was started meanwhile has inherited them
        answers.failure = None


class Reader(Foreseeing):
    """Answers what was foreseen, and borrows a connection only for the rest."""

    def __init__(self, answers: Answers, borrow: Callable[[], Connection]) -> None:
        self._answers = answers
        self._borrow = borrow
        self._db: Connection | None = None

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        rows = self.foreseen(sql, parameters)
        return self._connection().execute(sql, parameters) if rows is None else _Result(rows)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any:
        return self._connection().executemany(sql, rows)

    def foreseen(self, sql: str, parameters: Sequence[Any]) -> list[Any] | None:
        return self._answers.rows.get((sql, tuple(parameters)))

    def _connection(self) -> Connection:
        if self._answers.failure:
            raise StoreError(self._answers.failure)
        self._db = self._db or self._borrow()
        return self._db


class _Result(list[Any]):
    def fetchone(self) -> Any:
        return self[0] if self else None

    def fetchall(self) -> list[Any]:
        return self


def _with_arrays(sql: str, values: Sequence[Any]) -> tuple[str, list[Any]]:
    """Makes one value of each list, so that the statement stays short, and the same from one request to the next."""
    rest = iter(values)
    joined: list[Any] = []

    def join(match: re.Match[str]) -> str:
        taken = list(itertools.islice(rest, match[0].count("?")))
        joined.append(taken if match.lastgroup else taken[0])
        return {"among": "= ANY(?)", "listed": "SELECT unnest(?)", None: "?"}[match.lastgroup]

    return _PLACEHOLDERS.sub(join, sql), joined


def _filled(sql: str, words: Sequence[str]) -> str:
    """Puts a word in the place of each placeholder."""
    return "".join(text + word for text, word in zip(sql.split("?"), [*words, ""], strict=True))
