"""Pruning: the conversations that have been idle longest go first, live ones never, and memory's facts stay."""

import math
from typing import NamedTuple

from tierwise.archive.database import Database, StoreError
from tierwise.archive.erase import erase
from tierwise.archive.shrinking import shrink

LIVE_SECONDS = 86_400
_ROW_BYTES = 300  # of a message or a request, with its index entries
_SLACK = 1_000_000  # bytes that may be erased before a store that works in pages must have shrunk


class Policy(NamedTuple):
    older_than: float | None  # seconds
    max_size: int | None  # bytes


def due(database: Database, policy: Policy, now: float) -> list[str]:
    """Oldest first. What a conversation frees is estimated as its share of the store's present size."""
    with database.read() as db:
        rows = db.execute(
            f"SELECT id, updated, {_ROW_BYTES} * c.requests + (SELECT COALESCE(SUM({_ROW_BYTES} + LENGTH(data)), 0)"
            " FROM nodes JOIN blobs ON hash = message WHERE conversation = c.id)"
            " FROM conversations c ORDER BY updated, id"
        ).fetchall()
    size = database.size()
    chosen, left, scale = [], float(size), size / (sum(weight for *_, weight in rows) or 1)
    for conversation, updated, weight in rows:
        is_old = policy.older_than is not None and now - updated > policy.older_than
        is_over = policy.max_size is not None and left > policy.max_size
        if now - updated <= LIVE_SECONDS or not (is_old or is_over):
            break
        chosen.append(conversation)
        left -= weight * scale
    return chosen


def prune(database: Database, policy: Policy, now: float) -> int:
    """Returns how many conversations went."""
    limit = math.inf if policy.max_size is None else policy.max_size
    if database.size() > limit:
        shrink(database)  # free space is no reason to erase anything
    count, in_vain = 0, 0.0
    while chosen := due(database, policy, now):
        if in_vain > _SLACK:
            raise StoreError(f"{database.name} doesn't shrink, so pruning has stopped; is a long transaction open?")
        before = database.size()
        count += erase(database, chosen, now, idle_since=now - LIVE_SECONDS)
        shrink(database)
        in_vain = 0 if database.size() < before else in_vain + before - limit
    return count
