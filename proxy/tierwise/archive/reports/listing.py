"""A period's traffic in rows, ranked by the database, so that a page of them needs no others to be read.

A session is the conversations to which a client gave one id, such as its sub-agents', and their forks.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from tierwise.archive.browse import Filter
from tierwise.archive.databases.database import Database, slots
from tierwise.archive.reports import totals
from tierwise.archive.reports.totals import COST, KEYS, PAYMENT, REQUESTS, Period, Totals, conditions

Order = Literal["recent", "paid", "saved", "lost"]
Grouping = Literal["project", "user"]

# A fork of a conversation without a session, as all are in format 1, goes with the first of its line.
_SESSIONS = """
    WITH RECURSIVE lines (id, first) AS (
        SELECT f.id, f.forked_from FROM conversations f LEFT JOIN conversations p ON p.id = f.forked_from
        WHERE f.forked_from IS NOT NULL AND f.session IS NULL AND p.forked_from IS NULL
        UNION ALL
        SELECT f.id, lines.first FROM lines JOIN conversations f ON f.forked_from = lines.id
    ), members AS (
        SELECT id, tenant, end_user, project, model, title, forked_from, requests, created, updated,
            COALESCE(session, lines.first, id) AS family
        FROM conversations LEFT JOIN lines USING (id)
    )
"""

_SAVED = f"COALESCE(r.direct_cost, 0) - ({COST})"
_WOULD_SAVE = "CASE WHEN r.action = 'shadow' THEN r.cost - r.planned_cost END"


def _ranks(figures: Sequence[str], tokens: str, direction: str) -> list[str]:
    """Returns the terms of ORDER BY: first dollars, then a subscription's usage, and then tokens."""
    weighed = [
        f"CASE WHEN {PAYMENT} = '{payment}' THEN {figure} END"
        for payment in ("metered", "subscription")
        for figure in figures
    ]
    return [f"COALESCE(SUM({figure}), 0) {direction}" for figure in (*weighed, tokens)]


_RANKS: dict[Order, list[str]] = {
    "recent": [],
    "paid": _ranks([COST], "r.sent", "DESC"),
    "saved": _ranks([_SAVED, _WOULD_SAVE], "r.original - r.sent", "DESC"),
    "lost": _ranks([_SAVED, _WOULD_SAVE], "r.original - r.sent", "ASC"),
}


class Wanted(NamedTuple):
    period: Period
    whose: Filter
    order: Order
    skipped: int
    most: int


class Member(NamedTuple):
    id: str
    tenant: str
    user: str
    project: str
    model: str
    title: str
    forked_from: str | None
    requests: int  # in all its life
    created: float
    updated: float
    totals: Totals  # of the period


class Session(NamedTuple):
    key: str
    members: list[Member]  # those with a request in the period, in the order that was asked for

    @property
    def totals(self) -> Totals:
        return totals.combined([member.totals for member in self.members])

    @property
    def main(self) -> Member:
        """The earliest with more than one request. No client says which it is, and one-off calls may come first."""
        return min(self.members, key=lambda member: (member.requests == 1, member.created, member.id))

    @property
    def main_first(self) -> list[Member]:
        main = self.main
        return sorted(self.members, key=lambda member: member is not main)

    @property
    def updated(self) -> float:
        return max(member.updated for member in self.members)


def has_any(database: Database, period: Period, whose: Filter) -> bool:
    where, values = conditions(period, whose)
    with database.read() as db:
        return bool(db.execute(f"SELECT 1 FROM {REQUESTS} WHERE {where} LIMIT 1", values).fetchall())


def sessions(database: Database, wanted: Wanted) -> list[Session]:
    """Returns a page of sessions."""
    keys = _ranked(database, wanted, "c.family")
    found = _members(database, wanted, keys)
    return [Session(key, found[key]) for key in keys if key in found]


def session(database: Database, wanted: Wanted, key: str) -> Session:
    """Returns one session with all its members, whichever page is wanted."""
    return Session(key, _members(database, wanted, [key])[key])


def session_of(database: Database, conversation: str) -> tuple[str, int]:
    """Returns the key of a conversation's session, and how many conversations that has."""
    its_own = "SELECT family FROM members WHERE id = ?"
    sql = f"{_SESSIONS} SELECT MAX(family), COUNT(*) FROM members WHERE family = ({its_own})"
    with database.read() as db:
        key, size = db.execute(sql, [conversation]).fetchone()
    return key, size


def groups(database: Database, wanted: Wanted, by: Grouping) -> list[Totals]:
    """Returns a page of projects or users."""
    keys = _ranked(database, wanted, KEYS[by])
    found = totals.of_keys(database, by, keys, wanted.period, wanted.whose)
    return [found[key] for key in keys if key in found]


def _ranked(database: Database, wanted: Wanted, key: str) -> list[str]:
    source, values = _source(wanted)
    with database.read() as db:
        rows = db.execute(
            f"{_SESSIONS} SELECT {key} FROM {source} GROUP BY 1 ORDER BY {_order(wanted)}, 1"
            f" LIMIT {wanted.most:d} OFFSET {wanted.skipped:d}",
            values,
        ).fetchall()
    return [key for (key,) in rows]


def _members(database: Database, wanted: Wanted, keys: Sequence[str]) -> defaultdict[str, list[Member]]:
    members: defaultdict[str, list[Member]] = defaultdict(list)
    if not keys:
        return members
    source, values = _source(wanted)
    columns = (
        "c.family, c.id, c.tenant, c.end_user, c.project, c.model, c.title, c.forked_from, c.requests, c.created,"
        " c.updated"
    )
    with database.read() as db:
        rows = db.execute(
            f"{_SESSIONS} SELECT {columns} FROM {source} AND c.family IN ({slots(keys)})"
            f" GROUP BY {columns} ORDER BY {_order(wanted)}, c.id",
            [*values, *keys],
        ).fetchall()
    sums = totals.of_keys(database, "conversation", [row[1] for row in rows], wanted.period)
    for key, *fields in rows:
        if fields[0] in sums:  # or it has been erased since
            members[key].append(Member._make([*fields, sums[fields[0]]]))
    return members


def _source(wanted: Wanted) -> tuple[str, list[Any]]:
    """Returns the tables and the conditions. The most recent are known without reading a request."""
    if wanted.order == "recent" and wanted.period.until is None:
        where, values = conditions(Period(), wanted.whose)
        return f"members c WHERE {where} AND c.updated >= ?", [*values, wanted.period.since or 0.0]
    where, values = conditions(wanted.period, wanted.whose)
    return f"requests r JOIN members c ON c.id = r.conversation WHERE {where}", values


def _order(wanted: Wanted) -> str:
    return ", ".join([*_RANKS[wanted.order], "MAX(c.updated) DESC"])
