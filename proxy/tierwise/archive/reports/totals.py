"""What the archived requests of a period add up to. Every command and page that shows a total takes it from here."""

import functools
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, Literal, NamedTuple

from tierwise.archive.browse import EVERYONE, Filter
from tierwise.archive.databases.database import MOST_VALUES, Connection, Database, slots
from tierwise_core.agents.signs import Signs
from tierwise_core.planner.accounting import Payment

By = Literal["day", "model", "project", "user", "label", "conversation", "request"]

LOSS = 0.03  # of a direct bill; no conversation is meant to cost more than this over it

REQUESTS = "requests r JOIN conversations c ON c.id = r.conversation"
COST = "COALESCE(r.cost, 0) + r.side_cost"
# Format 1 didn't record how a request is paid for. One without usage may still have set off side calls.
PAYMENT = """
    CASE WHEN r.payment IS NOT NULL THEN r.payment WHEN r.cost > 0 THEN 'metered' WHEN r.cost = 0 THEN 'unpriced'
    WHEN r.side_cost > 0
    THEN COALESCE((SELECT MAX(payment) FROM requests o WHERE o.conversation = r.conversation), 'metered') END
"""

KEYS: dict[By | None, str] = {
    None: "CAST('' AS TEXT)",
    "model": "COALESCE(r.model, c.model)",
    "project": "c.project",
    "user": "c.end_user",
    "label": "COALESCE(r.label, '')",
    "conversation": "c.id",
    "request": "CAST(r.number AS TEXT)",
}


class Period(NamedTuple):
    """From `since` up to `until`, in seconds since the epoch. None leaves that end open."""

    since: float | None = None
    until: float | None = None


ALWAYS = Period()


class Estimate(NamedTuple):
    """Requests that went out untouched: what they cost, and what they would have cost if they had been rewritten."""

    requests: int = 0
    cost: float = 0.0
    planned_cost: float = 0.0

    @property
    def would_save(self) -> float:
        return self.cost - self.planned_cost

    @property
    def share(self) -> float | None:
        return self.would_save / self.cost if self.cost else None


class Sums(NamedTuple):
    """The requests with a usage that are paid for in one way. Costs are in dollars, at list prices for a plan."""

    requests: int = 0
    original: int = 0  # prompt tokens of direct calls
    sent: int = 0
    cached: int = 0
    written: int = 0
    output: int = 0
    cost: float = 0.0  # hidden rounds, failed tries and side calls included
    side_cost: float = 0.0  # of summaries, the sub-agent and dreams
    direct_cost: float = 0.0
    shadow: Estimate = Estimate()  # these two are part of the sums above, where they save nothing
    holdout: Estimate = Estimate()

    @property
    def saved(self) -> float:
        """Negative for a loss."""
        return self.direct_cost - self.cost

    @property
    def share(self) -> float | None:
        """The part of the whole direct bill that was saved."""
        return self.saved / self.direct_cost if self.direct_cost else None

    @property
    def is_all_shadow(self) -> bool:
        """Whether all ran in shadow mode, so that only what would have been saved is worth showing."""
        return bool(self.shadow.cost) and self.shadow.requests == self.requests

    @property
    def token_share(self) -> float | None:
        """The part of the prompt tokens that was not sent."""
        return 1 - self.sent / self.original if self.original else None


class Tokens(NamedTuple):
    original: int
    sent: int
    cached: int


class Totals(NamedTuple):
    """Only the dollars of `metered` are on anyone's bill. Show the other two as tokens and shares."""

    key: str = ""  # the day, model, project, user, label, conversation or number of a request
    conversations: int = 0
    requests: int = 0  # those without usage, and those of the three sums
    without_usage: int = 0  # refused, cut off, still running, or a command that we answered
    rewrites: int = 0  # those that were sent, and not only planned
    failed_open: int = 0
    with_signs: int = 0  # requests whose signs were read, which format 1 never did
    signs: Signs = Signs()
    metered: Sums = Sums()
    subscription: Sums = Sums()
    unpriced: Sums = Sums()

    @property
    def by_payment(self) -> dict[Payment, Sums]:
        return {"metered": self.metered, "subscription": self.subscription, "unpriced": self.unpriced}

    @property
    def in_use(self) -> dict[Payment, Sums]:
        """The ways of paying that have anything to show. A request without a usage may have set off a side call."""
        return {payment: sums for payment, sums in self.by_payment.items() if sums.requests or sums.cost}

    @property
    def tokens(self) -> Tokens:
        """Unlike dollars, tokens add up however they are paid for."""
        return Tokens(*(sum(getattr(sums, name) for sums in self.by_payment.values()) for name in Tokens._fields))


def totals(database: Database, period: Period = ALWAYS, whose: Filter = EVERYONE, by: By | None = None) -> list[Totals]:
    """Adds up a period's requests: in exactly one row, or with `by` in one for each key. Days are local ones."""
    with database.read() as db:
        if by == "day":
            return [
                row._replace(key=day.isoformat())
                for day, hours in _days(db, period, whose)
                for row in _select(db, *conditions(hours, whose), None)
            ]
        rows = _select(db, *conditions(period, whose), by)
    return rows if rows or by else [Totals()]


def of_keys(
    database: Database, by: By, keys: Sequence[str], period: Period = ALWAYS, whose: Filter = EVERYONE
) -> dict[str, Totals]:
    """Adds up the requests of each of these conversations, projects or users. One without any is left out."""
    where, values = conditions(period, whose)
    rows = []
    with database.read() as db:
        for start in range(0, len(keys), MOST_VALUES):
            batch = keys[start : start + MOST_VALUES]
            rows += _select(db, f"{where} AND {KEYS[by]} IN ({slots(batch)})", [*values, *batch], by)
    return {row.key: row for row in rows}


def of_conversation(database: Database, conversation: str) -> Totals:
    return of_keys(database, "conversation", [conversation]).get(conversation, Totals())


def of_requests(database: Database, conversation: str, first: int, last: int) -> dict[int, Totals]:
    """Returns the figures of each request of a conversation from `first` to `last`, by its number."""
    with database.read() as db:
        rows = _select(db, "c.id = ? AND r.number BETWEEN ? AND ?", [conversation, first, last], "request")
    return {int(row.key): row for row in rows}


def combined(rows: Sequence[Totals]) -> Totals:
    """Adds up rows that share no conversation."""
    total: Totals = functools.reduce(_added, rows, Totals())
    return total


def losers(database: Database, period: Period = ALWAYS, whose: Filter = EVERYONE) -> int:
    """Counts the conversations that cost clearly more than their direct calls, in all their requests so far.

    A rewrite is paid for at once and earns later, so a part of a conversation would mislead.
    """
    where, values = conditions(period, whose)
    with database.read() as db:
        (count,) = db.execute(
            "SELECT COUNT(*) FROM (SELECT 1 FROM requests r"
            f" WHERE conversation IN (SELECT c.id FROM {REQUESTS} WHERE {where}) GROUP BY conversation"
            f" HAVING SUM(direct_cost) > 0 AND SUM({COST}) > {1 + LOSS} * SUM(direct_cost)) dearer",
            values,
        ).fetchone()
    return int(count)


def start_of(day: date) -> float:
    """Returns the local midnight at which a day begins."""
    return datetime.combine(day, time.min).timestamp()


def conditions(period: Period, whose: Filter) -> tuple[str, list[Any]]:
    """Returns what follows WHERE in a query of `REQUESTS`, and its values."""
    tests: dict[str, Any] = {"r.at >= ?": period.since, "r.at < ?": period.until}
    given = {test: value for test, value in tests.items() if value is not None}
    is_theirs, their_names = whose.where()
    return " AND ".join([*given, is_theirs]), [*given.values(), *their_names]


def _added(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return type(left)(*map(_added, left, right))
    return left if isinstance(left, str) else left + right


def _days(db: Connection, period: Period, whose: Filter) -> Iterator[tuple[date, Period]]:
    """Yields each day that has requests. Neither database knows where the local clocks change."""
    while True:
        where, values = conditions(period, whose)
        first = db.execute(f"SELECT r.at FROM {REQUESTS} WHERE {where} ORDER BY r.at LIMIT 1", values).fetchall()
        if not first:
            return
        [(since,)] = first
        day = date.fromtimestamp(since)
        midnight = start_of(day + timedelta(days=1))
        yield day, Period(since, min(midnight, period.until or midnight))
        period = period._replace(since=midnight)


_IS_REWRITE = "r.reason IS NOT NULL AND r.action NOT IN ('shadow', 'holdout')"
_COUNTED = ("1 = 1", "r.cost IS NULL", _IS_REWRITE, "r.action = 'fail-open'", "r.user_turns IS NOT NULL")
_COUNTS = (*(f"CASE WHEN {test} THEN 1 END" for test in _COUNTED), *(f"r.{sign}" for sign in Signs._fields))
_TOKENS = ("CASE WHEN r.cost IS NOT NULL THEN 1 END", "r.original", "r.sent", "r.cached", "r.written", "r.output")
_DOLLARS = (COST, "r.side_cost", "r.direct_cost")
_ESTIMATES = tuple(
    f"CASE WHEN r.action = '{action}' AND r.planned_cost IS NOT NULL THEN {figure} END"
    for action in ("shadow", "holdout")
    for figure in ("1", "r.cost", "r.planned_cost")
)
_FIGURES = (*_TOKENS, *_DOLLARS, *_ESTIMATES)


def _select(db: Connection, where: str, values: Sequence[Any], by: By | None) -> list[Totals]:
    """Sums by conversation first, so that one which is paid for in two ways is still counted once."""
    inner = [f"SUM({count}) AS n{index}" for index, count in enumerate(_COUNTS)]
    inner += [f"SUM({figure}) AS f{index}" for index, figure in enumerate(_FIGURES)]
    outer = [f"SUM(n{index})" for index in range(len(_COUNTS))]
    for payment in Totals().by_payment:
        outer += [f"SUM(CASE WHEN paid = '{payment}' THEN f{index} END)" for index in range(len(_FIGURES))]

    rows = db.execute(
        f"SELECT name, COUNT(DISTINCT id), {', '.join(outer)} FROM ("
        f"SELECT {KEYS[by]} AS name, c.id, {PAYMENT} AS paid, {', '.join(inner)}"
        f" FROM {REQUESTS} WHERE {where} GROUP BY 1, 2, 3"
        ") parts GROUP BY name ORDER BY name",
        values,
    ).fetchall()
    return [_totals(key, [value or 0 for value in figures]) for key, *figures in rows]


def _totals(key: str, figures: Sequence[Any]) -> Totals:
    counts = map(int, figures[: 1 + len(_COUNTS)])
    conversations, requests, without_usage, rewrites, failed_open, with_signs, *signs = counts
    starts = range(1 + len(_COUNTS), len(figures), len(_FIGURES))
    sums = [_sums(figures[start:]) for start in starts]
    return Totals(key, conversations, requests, without_usage, rewrites, failed_open, with_signs, Signs(*signs), *sums)


def _sums(figures: Sequence[Any]) -> Sums:
    """Reads the figures of one way of paying, in the order of `_FIGURES`."""
    requests, original, sent, cached, written, output = map(int, figures[:6])
    cost, side_cost, direct_cost = map(float, figures[6:9])
    shadow = _estimate(*figures[9:12])
    holdout = _estimate(*figures[12:15])
    return Sums(requests, original, sent, cached, written, output, cost, side_cost, direct_cost, shadow, holdout)


def _estimate(requests: Any, cost: Any, planned_cost: Any) -> Estimate:
    return Estimate(int(requests), float(cost), float(planned_cost))
