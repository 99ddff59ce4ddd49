"""Each post that a request makes to the provider, and the course that is stored of them."""

from collections.abc import Sequence
from typing import NamedTuple

from tierwise_core.common import format2
from tierwise_core.common.format2 import Course, Failure, Lookup
from tierwise_core.common.lessons import Remedy
from tierwise_core.common.usage import Usage
from tierwise_core.planner.accounting import Bill


class Post(NamedTuple):
    usage: Usage | None  # None if the provider reported none
    failure: Failure | None = None
    remedy: Remedy | None = None  # with which it was made again, after its failure
    lookups: tuple[Lookup, ...] = ()  # the calls in its answer that we answered


def course_of(posts: Sequence[Post], bill: Bill | None = None) -> Course | None:
    """Returns what to store of the posts, or None if the figures tell it all, as they mostly do."""
    miss = bill.miss if bill else None
    stored_miss = format2.Miss(miss.cause, miss.idle, miss.lifetime, miss.is_counted) if miss else None
    if len(posts) <= 1 and not any(post.failure or post.lookups for post in posts):
        return Course(miss=stored_miss) if stored_miss else None

    round_costs = iter(bill.round_costs if bill else ())
    retry_costs = iter(bill.retry_costs if bill else ())
    stored = []
    for usage, failure, remedy, lookups in posts:
        spent = None
        if usage and bill:
            cost = next(retry_costs if remedy else round_costs)
            spent = format2.Spent(usage.prompt, usage.cached, usage.written, usage.output, cost)
        stored.append(format2.Post(spent, failure, remedy, lookups))
    return Course(tuple(stored), stored_miss)
