"""The sizes of requests, read from the archive without reading a message."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tierwise.archive.browse import Conversation, Request
from tierwise.archive.databases.database import Database
from tierwise.archive.tables import conversion, views
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Bucket, View
from tierwise_core.tiers.ladder import DIGEST

_REQUESTS = f"""
    SELECT state, {", ".join(Request._fields)} FROM requests
    WHERE conversation = ? AND number BETWEEN ? AND ? ORDER BY number
"""


class SizedRequest(NamedTuple):
    """A request, with our own count of its tokens, corrected by the provider's."""

    request: Request
    received: int
    tiers: dict[str, int]  # tier 0 includes the system text and the tools

    @property
    def planned(self) -> int:
        return sum(self.tiers.values())

    @property
    def cached_share(self) -> float:
        cached = self.request.cached or 0
        return cached / (self.request.sent or 1)


def sized_requests(database: Database, conversation: Conversation, first: int, last: int) -> list[SizedRequest]:
    """Returns the requests with numbers from `first` to `last`, both included."""
    with database.read() as db:
        rows = db.execute(_REQUESTS, [conversation.id, first, last]).fetchall()

    @functools.lru_cache(maxsize=1)  # neighbours mostly share a view
    def buckets_of(key: bytes | None) -> Sequence[Bucket]:
        return view(database, key).buckets

    found = []
    for packed_state, *fields in rows:
        request = Request(*fields)
        state = conversion.unpack_state(packed_state)
        if request.action == "command":
            tiers = {}
        elif request.action == "off":
            tiers = {"0": state.received}
        else:
            tiers = _by_tier(buckets_of(request.view), state.planned)
        found.append(_corrected(request, state, tiers))
    return found


def view(database: Database, key: bytes | None) -> View:
    """Returns the stored view with this key. With no key, it returns the view that changes nothing."""
    if not key:
        return View()
    with database.read() as db:
        return views.get(db, key)


def tier_of(bucket: Bucket) -> str:
    """Names a bucket's tier. One that stands for no message of the client's is `inserted`.

    A step that is old enough for a digest, and yet has its own shape, is `kept`: its tier tells only its age.
    """
    if bucket.end == bucket.start:
        return "inserted"
    if bucket.kind == "steps" and bucket.tier >= DIGEST:
        return "kept"
    return str(bucket.tier)


def _by_tier(buckets: Sequence[Bucket], planned: int) -> dict[str, int]:
    """Shares out a request's tokens. Whatever no bucket holds was sent whole, which is tier 0."""
    sizes = Counter({"0": planned})
    for bucket in buckets:
        sizes["0"] -= bucket.tokens
        sizes[tier_of(bucket)] += bucket.tokens
    return sizes


def _corrected(request: Request, state: State, tiers: dict[str, int]) -> SizedRequest:
    """Turns our token counts into the provider's, and leaves out the empty tiers."""
    ratio = state.token_ratio
    scaled = {}
    for tier, tokens in sorted(tiers.items()):
        if tokens > 0:
            scaled[tier] = round(tokens * ratio)
    received = round(state.received * ratio)
    return SizedRequest(request, received, scaled)
