"""Sums and sizes, read from the archive without reading a message."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tierwise.archive import conversion, views
from tierwise.archive.browse import Conversation, Filter, Request
from tierwise.archive.database import Database
from tierwise_core.conversation.view import Bucket, View

_SUMS = ("original", "sent", "cached", "COALESCE(cost, 0) + side_cost", "direct_cost")


class Totals(NamedTuple):
    conversations: int
    requests: int
    rewrites: int
    original: int
    sent: int
    cached: int
    cost: float
    direct_cost: float

    @property
    def saved(self) -> float:
        return self.direct_cost - self.cost


class Sized(NamedTuple):
    """A request, with our own count of its tokens, corrected by the provider's."""

    request: Request
    received: int
    tiers: dict[str, int]  # tier 0 includes the system text and the tools

    @property
    def planned(self) -> int:
        return sum(self.tiers.values())


def totals(database: Database, of: Filter | Conversation) -> Totals:
    named = zip(("tenant", "end_user", "project"), of, strict=True) if isinstance(of, Filter) else [("id", of.id)]
    given = {column: name for column, name in named if name is not None}
    sql = (
        "SELECT COUNT(DISTINCT conversation), COUNT(*), COUNT(reason),"
        f" {', '.join(f'COALESCE(SUM({column}), 0)' for column in _SUMS)}"
        " FROM requests JOIN conversations ON id = conversation"
        f" WHERE {' AND '.join(['1 = 1', *(f'{column} = ?' for column in given)])}"
    )
    with database.read() as db:
        return Totals(*db.execute(sql, list(given.values())).fetchone())


def sized(database: Database, conversation: Conversation, first: int, last: int) -> list[Sized]:
    sql = (
        f"SELECT state, {', '.join(Request._fields)} FROM requests"
        " WHERE conversation = ? AND number BETWEEN ? AND ? ORDER BY number"
    )
    with database.read() as db:
        rows = db.execute(sql, [conversation.id, first, last]).fetchall()
    buckets_of = functools.lru_cache(1)(lambda key: view(database, key).buckets)  # neighbours mostly share a view
    found = []
    for packed, *fields in rows:
        request, state = Request(*fields), conversion.unpack_state(packed)
        if request.action == "command":
            tiers = {}
        elif request.action == "off":
            tiers = {"0": state.received}
        else:
            tiers = _by_tier(buckets_of(request.view), state.planned)
        scaled = {tier: round(tokens * state.token_ratio) for tier, tokens in sorted(tiers.items()) if tokens > 0}
        found.append(Sized(request, round(state.received * state.token_ratio), scaled))
    return found


def view(database: Database, key: bytes | None) -> View:
    with database.read() as db:
        return views.get(db, key) if key else View()


def tier_of(bucket: Bucket) -> str:
    return str(bucket.tier) if bucket.end > bucket.start else "inserted"


def _by_tier(buckets: Sequence[Bucket], planned: int) -> dict[str, int]:
    sizes = Counter({"0": planned})
    for bucket in buckets:
        sizes["0"] -= bucket.tokens
        sizes[tier_of(bucket)] += bucket.tokens
    return sizes
