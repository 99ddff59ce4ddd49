"""Pruning: the conversations that have been idle longest go first, live ones never, and memory's facts stay."""

import math
from typing import NamedTuple

from tierwise.archive.databases.database import Database, StoreError, column
from tierwise.archive.upkeep.erase import erase
from tierwise.archive.upkeep.shrinking import shrink

LIVE_SECONDS = 86_400
_ROW_BYTES = 300  # of a message or a request, with its index entries
_SLACK = 1_000_000  # bytes that may be erased before a store that works in pages must have shrunk


class Limits(NamedTuple):
    idle_seconds: float = math.inf
    total_bytes: float = math.inf


class _Candidate(NamedTuple):
    id: str
    updated: float
    weight: int  # roughly the bytes of its rows


def due(database: Database, limits: Limits, now: float) -> list[str]:
    """Returns the conversations to erase, oldest first. Each is taken to free its share of the store's size."""
    candidates = _oldest_first(database)
    total_weight = sum(candidate.weight for candidate in candidates)
    size = float(database.size())
    bytes_per_weight = size / (total_weight or 1)

    chosen = []
    for candidate in candidates:
        idle = now - candidate.updated
        if idle <= LIVE_SECONDS:
            break
        if idle <= limits.idle_seconds and size <= limits.total_bytes:
            break
        chosen.append(candidate.id)
        size -= candidate.weight * bytes_per_weight
    return chosen


def prune(database: Database, limits: Limits, now: float) -> int:
    """Erases until the archive is within its limits, and returns how many conversations went."""
    if database.size() > limits.total_bytes:
        shrink(database)  # free space is no reason to erase anything
    count = 0
    erased_in_vain = 0.0  # bytes, since the store last shrank
    while chosen := due(database, limits, now):
        if erased_in_vain > _SLACK:
            raise StoreError(f"{database.name} doesn't shrink, so pruning has stopped; is a long transaction open?")
        size_before = database.size()
        count += erase(database, chosen, now, idle_since=now - LIVE_SECONDS)
        shrink(database)
        if database.size() < size_before:
            erased_in_vain = 0
        else:
            erased_in_vain += size_before - limits.total_bytes
    return count


def longest_idle(database: Database, since: float, most: int) -> list[str]:
    """Returns conversations that have had no request after that time, oldest first."""
    with database.read() as db:
        return column(db, "SELECT id FROM conversations WHERE updated <= ? ORDER BY updated LIMIT ?", [since, most])


def _oldest_first(database: Database) -> list[_Candidate]:
    with database.read() as db:
        rows = db.execute(
            f"SELECT id, updated, {_ROW_BYTES} * c.requests + (SELECT COALESCE(SUM({_ROW_BYTES} + LENGTH(data)), 0)"
            " FROM nodes JOIN blobs ON hash = message WHERE conversation = c.id)"
            " FROM conversations c ORDER BY updated, id"
        ).fetchall()
    return [_Candidate(*row) for row in rows]
