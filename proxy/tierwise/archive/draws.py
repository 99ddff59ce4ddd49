"""What a holdout has drawn, with the sums of each. The unit is a session, or else a conversation with its forks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from tierwise.archive.browse import Filter
from tierwise.archive.database import Database
from tierwise.archive.totals import COST, PAYMENT, REQUESTS, Period, conditions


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


class _Conversation(NamedTuple):
    session: str | None
    forked_from: str | None
    share: float
    is_held_out: int
    began_earlier: bool  # its session or its parent did
    sums: Sequence[Any]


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
_BEGAN_EARLIER = """
    c.created < ?
    OR EXISTS (SELECT 1 FROM conversations e WHERE e.session = c.session AND e.created < ?)
    OR EXISTS (SELECT 1 FROM conversations e WHERE e.id = c.forked_from AND e.created < ?)
"""


def draws(database: Database, period: Period, whose: Filter) -> list[Draw]:
    """Returns the units that began in the period. Whether an older one is still going may depend on its side."""
    conversations = _drawn_conversations(database, period, whose)
    parents = {name: each.forked_from for name, each in conversations.items() if each.forked_from}
    units: dict[tuple[str, float, bool], list[_Conversation]] = defaultdict(list)
    for name, each in conversations.items():
        units[each.session or _root(name, parents), each.share, bool(each.is_held_out)].append(each)

    found = []
    for (_, share, is_held_out), members in units.items():
        if not any(each.began_earlier for each in members):
            columns = zip(*(each.sums for each in members), strict=True)
            found.append(Draw(share, is_held_out, *(float(sum(column)) for column in columns)))
    return found


def _root(name: str, parents: dict[str, str]) -> str:
    """Finds the first conversation of a family, which may have been erased, and shortens the way for the next time."""
    way = []
    while name in parents:
        way.append(name)
        name = parents[name]
    parents.update(dict.fromkeys(way, name))
    return name


def _drawn_conversations(database: Database, period: Period, whose: Filter) -> dict[str, _Conversation]:
    where, values = conditions(period, whose)
    sums = ", ".join(f"COALESCE(SUM({figure}), 0)" for figure in _FIGURES)
    with database.read() as db:
        rows = db.execute(
            f"SELECT c.id, c.session, c.forked_from, c.holdout_share, c.is_held_out, {_BEGAN_EARLIER}, {sums}"
            f" FROM {REQUESTS} WHERE {where} AND c.holdout_share > 0 GROUP BY c.id",
            [period.since or 0.0] * 3 + values,
        ).fetchall()
    return {row[0]: _Conversation._make((*row[1:6], row[6:])) for row in rows}
