"""Mends the names that format 1 stored garbled, and joins the facts of anyone whom it stored both ways."""

from collections import defaultdict
from itertools import pairwise
from typing import TYPE_CHECKING

from tierwise_core.common import format2
from tierwise_core.memory.facts import folded, subject_key

if TYPE_CHECKING:
    from tierwise.archive.databases.database import Connection

_ACTIVE_FACTS = """SELECT version, true_from, true_until, subject, attribute, audience, tenant, end_user, project
FROM facts WHERE state = 'active' AND retired IS NULL ORDER BY true_from, number"""
_ADD_SPENDING = """INSERT INTO spending SELECT ?, day, purpose, tokens FROM spending WHERE tenant = ?
ON CONFLICT (tenant, day, purpose) DO UPDATE SET tokens = spending.tokens + excluded.tokens"""


def mend(db: "Connection") -> None:
    """Gives their true names to those whose header was read as Latin-1. Every hash stays as it is."""
    _close_replaced_values(db)
    for table in ("conversations", "facts", "forgotten"):
        for column in ("tenant", "end_user", "project"):
            _rename(db, table, column)
    for column in ("speaker", "speaker_project"):
        _rename(db, "facts", column)
    for mended, garbled in _garbled(db, "spending", "tenant"):
        db.execute(_ADD_SPENDING, [mended, garbled])
        db.execute("DELETE FROM spending WHERE tenant = ?", [garbled])


def _rename(db: "Connection", table: str, column: str) -> None:
    """Takes one pass over the table, however many names there are, and so mends no name twice."""
    pairs = _garbled(db, table, column)
    if not pairs:
        return
    db.execute("CREATE TEMPORARY TABLE renaming (mended TEXT, garbled TEXT PRIMARY KEY)")
    db.executemany("INSERT INTO renaming VALUES (?, ?)", pairs)
    db.execute(
        f"UPDATE {table} SET {column} = (SELECT mended FROM renaming WHERE garbled = {column})"
        f" WHERE {column} IN (SELECT garbled FROM renaming)"
    )
    db.execute("DROP TABLE renaming")


def _garbled(db: "Connection", table: str, column: str) -> list[tuple[str, str]]:
    """Returns the mended and the stored form of each garbled name, shortest first: one may be another's mended form."""
    rows = db.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL").fetchall()
    stored = sorted((name for (name,) in rows), key=len)
    return [(mended, name) for name in stored if (mended := format2.mended_name(name)) != name]


def _close_replaced_values(db: "Connection") -> None:
    """Someone who was stored both ways may have two values for one attribute. The older ends where the newer begins."""
    timelines = defaultdict(list)
    for version, start, end, subject, attribute, audience, *names in db.execute(_ACTIVE_FACTS).fetchall():
        key = (subject_key(subject), folded(attribute), audience, *map(format2.mended_name, names))
        timelines[key].append((version, start, end, tuple(names)))

    for timeline in timelines.values():
        if len({names for *_, names in timeline}) == 1:
            continue
        for (version, _, end, _), (_, next_start, _, _) in pairwise(timeline):
            if end is None or next_start < end:
                db.execute("UPDATE facts SET true_until = ? WHERE version = ?", [next_start, version])
