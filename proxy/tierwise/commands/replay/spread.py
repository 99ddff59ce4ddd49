"""How a policy's bill varies among conversations, since a total is ruled by the few dearest."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

LONG_REQUESTS = 100


class Cost(NamedTuple):
    """What one conversation cost, in any one unit."""

    requests: int
    paid: float
    direct: float


class Spread(Struct):
    """Each share is of a direct call's whole bill."""

    typical: float  # the median conversation's
    long: float | None  # of the long conversations together; None if there is none
    losers: int  # conversations that cost more than their direct calls
    worst: float


def spread_of(costs: Sequence[Cost]) -> Spread:
    shares = [share_of([cost]) for cost in costs]
    long = [cost for cost in costs if cost.requests >= LONG_REQUESTS]
    return Spread(
        typical=round(statistics.median(shares), 4),
        long=share_of(long) if long else None,
        losers=sum(share > 1 for share in shares),
        worst=max(shares),
    )


def share_of(costs: Sequence[Cost]) -> float:
    """Returns what was paid for some conversations, as a share of what their direct calls cost."""
    paid = sum(cost.paid for cost in costs)
    direct = sum(cost.direct for cost in costs)
    return round(paid / direct, 4)
