"""Reads in one round trip what a request is likely to read in many.

The code that reads is the same for every database. Beside it, `Questions` say which of its queries to run beforehand,
even those whose values come from the rows of others. A query that was foreseen is then answered from memory, and any
other goes to the server as usual. So a poor guess costs time, and never changes a result.
"""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from tierwise.archive.database import Connection, Foreseeing, StoreError, slots

Key = tuple[str, tuple[Any, ...]]  # a query and its values


class _Question(NamedTuple):
    sql: str
    name: str  # of its rows
    values: Sequence[tuple[Any, ...]] = ()  # for each time that it is asked
    source: str | None = None  # the name of the rows that give it its values, if they are not known
    is_among: bool = False  # each row begins with the value that it was found by


class Questions:
    """Builds one statement for PostgreSQL. Each method returns a name, by which a later source can select its rows."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._tables: list[str] = []
        self._questions: list[_Question] = []

    def __bool__(self) -> bool:
        return bool(self._questions)

    def ask(self, sql: str, values: Sequence[Any] = ()) -> str:
        """Foresees a query whose values are known."""
        name = self.table(*_with_arrays(sql, values))
        self._questions.append(_Question(sql, name, [tuple(values)]))
        return name

    def ask_among(self, sql: str, values: Sequence[Any]) -> str:
        """Foresees `select_among` for any of these values. It must select first the column that it compares."""
        name = self.table(f"{sql} = ANY(?)", [list(values)])
        self._questions.append(_Question(_for_one(sql), name, [(value,) for value in values], is_among=True))
        return name

    def ask_each(self, sql: str, source: str, values: Sequence[Any] = ()) -> str:
        """Foresees a query once for each row of the query `source`, with that row as its values."""
        columns = [f"given_{number}" for number in range(sql.count("?"))]
        given = self.table(f"SELECT DISTINCT * FROM ({source}) s ({', '.join(columns)})", values)
        query = _filled(sql, iter(columns))
        name = self.table(f"SELECT * FROM {given}, LATERAL ({query} OFFSET 0) q")  # the offset keeps it a loop
        self._questions.append(_Question(sql, name, source=given))
        return name

    def ask_if(self, condition: str, its_values: Sequence[Any], sql: str, values: Sequence[Any]) -> str:
        """Foresees a query that is likely only under some condition."""
        return self.ask_each(sql, f"SELECT {slots(values)} WHERE {condition}", [*values, *its_values])

    def ask_among_each(self, sql: str, source: str, values: Sequence[Any] = ()) -> str:
        """Foresees `select_among` for any of the values that the query `source` selects."""
        return self.ask_each(_for_one(sql), source, values)

    def table(self, sql: str, values: Sequence[Any] = ()) -> str:
        """Names rows that only later sources need."""
        name = f"t{len(self._tables)}"
        numbers = itertools.count(len(self.values) + 1)
        self._tables.append(f"{name} AS MATERIALIZED ({_filled(sql, (f'${number}' for number in numbers))})")
        self.values += values
        return name

    @property
    def statement(self) -> str:
        """Selects one row, with an array of rows in each column. Its placeholders are PostgreSQL's own."""
        names = [name for question in self._questions for name in (question.source, question.name) if name]
        arrays = ", ".join(f"ARRAY(SELECT {name} FROM {name})" for name in names)
        return f"WITH {', '.join(self._tables)} SELECT {arrays}"

    def answers(self, row: Sequence[list[Any]]) -> dict[Key, list[Any]]:
        """Sorts the statement's result by query and values."""
        answers: dict[Key, list[Any]] = {}
        arrays = iter(row)
        for sql, _, values, source, is_among in self._questions:
            rows_of = defaultdict(list)
            if source:
                values = next(arrays)
                width = sql.count("?")
                for each in next(arrays):
                    rows_of[each[:width]].append(each[width:])
            elif is_among:
                for each in next(arrays):
                    rows_of[each[:1]].append(each)
            else:
                rows_of[values[0]] = next(arrays)
            answers |= {(sql, each): rows_of[each] for each in values}
        return answers


class Answers:
    """What has been read ahead for one request."""

    def __init__(self) -> None:
        self.rows: dict[Key, list[Any]] = {}
        self.topics: set[bytes] = set()  # that have been asked about, by any name that the caller gives them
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
        rows = self._answers.rows.get((sql, tuple(parameters)))
        return self._connection().execute(sql, parameters) if rows is None else _Rows(rows)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> Any:
        return self._connection().executemany(sql, rows)

    def foreseen_among(self, sql: str, values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        sql = _for_one(sql)
        found, rest = [], []
        for value in dict.fromkeys(values):
            rows = self._answers.rows.get((sql, (value,)))
            if rows is None:
                rest.append(value)
            else:
                found += rows
        return found, rest

    def _connection(self) -> Connection:
        if self._answers.failure:
            raise StoreError(self._answers.failure)
        self._db = self._db or self._borrow()
        return self._db


class _Rows(list[Any]):
    def fetchone(self) -> Any:
        return self[0] if self else None

    def fetchall(self) -> list[Any]:
        return self


def _for_one(sql: str) -> str:
    return f"{sql} = ?"


def _with_arrays(sql: str, values: Sequence[Any]) -> tuple[str, list[Any]]:
    """Makes one value of each IN list, so that the statement stays short, and the same from one request to the next."""
    rest = iter(values)
    joined: list[Any] = []

    def join(match: re.Match[str]) -> str:
        taken = list(itertools.islice(rest, match[0].count("?")))
        joined.append(taken if match[1] else taken[0])
        return "= ANY(?)" if match[1] else "?"

    return re.sub(r"(IN \([?,]+\))|\?", join, sql), joined


def _filled(sql: str, words: Iterator[str]) -> str:
    return re.sub(r"\?", lambda _: next(words), sql)
