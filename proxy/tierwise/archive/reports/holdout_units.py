"""The sums of each unit that a holdout has drawn. Conversations that share a lot, as forks do, share a session."""

from typing import NamedTuple

from tierwise.archive.browse import Filter
from tierwise.archive.databases.database import Database
from tierwise.archive.reports.totals import COST, PAYMENT, REQUESTS, Period, conditions


class Draw(NamedTuple):
    share: float
    is_held_out: bool
    cost: float
    direct_cost: float
    planned_cost: float  # if its views had been sent
    subscription_cost: float  # these three are at list prices
    subscription_direct_cost: float
    subscription_planned_cost: float
    sent: float
    original: float
    requests: float  # those whose signs were read
    user_turns: float
    repeated_reads: float
    failed_calls: float


_COSTS = (COST, "r.direct_cost", "COALESCE(r.planned_cost, r.cost) + r.side_cost")
_FIGURES = (
    *(
        f"CASE WHEN {PAYMENT} = '{payment}' THEN {cost} END"
        for payment in ("metered", "subscription")
        for cost in _COSTS
    ),
    *("r.sent", "r.original", "CASE WHEN r.user_turns IS NOT NULL THEN 1 END"),
    *("r.user_turns", "r.repeated_reads", "r.failed_calls"),
)
_SUMS = ", ".join(f"COALESCE(SUM({figure}), 0)" for figure in _FIGURES)


def draws(database: Database, period: Period, whose: Filter) -> list[Draw]:
    """Returns the sessions that began in the period. Whether an older one is still going may depend on its side."""
    where, values = conditions(period, whose)
    with database.read() as db:
        rows = db.execute(
            f"SELECT c.holdout_share, c.is_held_out, {_SUMS} FROM {REQUESTS} WHERE {where} AND c.holdout_share > 0"
            " GROUP BY c.session, c.holdout_share, c.is_held_out"
            " HAVING NOT EXISTS (SELECT 1 FROM conversations e WHERE e.session = c.session AND e.created < ?)",
            [*values, period.since or 0.0],
        ).fetchall()
    return [Draw(share, bool(is_held_out), *map(float, sums)) for share, is_held_out, *sums in rows]


def has_any(database: Database, period: Period, whose: Filter) -> bool:
    """Tells whether a conversation that was drawn began in the period, and reads no request for that."""
    where, values = conditions(Period(), whose)
    sql = f"SELECT 1 FROM conversations c WHERE {where} AND c.holdout_share > 0 AND c.created >= ? LIMIT 1"
    with database.read() as db:
        return bool(db.execute(sql, [*values, period.since or 0.0]).fetchall())
