"""Cache markers, for providers that hit only where an earlier request stored an entry.

We keep one on each bucket boundary that a later rewrite may start from. They take the slots that the client left
free, and the lifetime that the client chose.
"""

from functools import lru_cache
from typing import NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import Bytes, Json
from tierwise_core.common.profiles import HOUR, MarkerField, Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Piece, View

SLOTS = 4
LOOK_BACK = 20  # a marker finds an earlier entry this many blocks before it
_LONG_LIVES = {"1h": HOUR, "12h": 12 * HOUR, "24h": 24 * HOUR}


class CacheMarkers(NamedTuple):
    """What a client does about the cache, and what that leaves to us."""

    field: MarkerField | None
    free: int
    spare: int | None  # a message whose marker adds nothing, if we need its slot
    needs_end: bool  # nothing would be cached unless we marked the end
    marked: dict[int, tuple[str, ...]]  # the client's marked messages, and the lifetimes
    top_level: str | None
    long_life: float  # seconds, or 0
    client_caches: bool  # a direct call would use the provider's cache

    def lifetime(self, position: int) -> str:
        """Longer lifetimes must come first, so a marker takes that of the client's next one."""
        later = (lives[0 if index >= position else -1] for index, lives in self.marked.items() if index + 1 >= position)
        return next(later, self.top_level or "")


def marking(history: History, view: View, profile: Profile) -> CacheMarkers:
    body, field = history.body, profile.markers
    marked = {index: info.markers for index, info in enumerate(history.info) if info.markers}
    automatic = body.value("cache_control")
    top_level = str(automatic.get("ttl") or "") if isinstance(automatic, dict) else None
    asked = [
        *(lives[0] for lives in marked.values()),
        top_level,
        body.option("prompt_cache_options", "ttl"),
        body.value("prompt_cache_retention"),
    ]
    long_life = max(_LONG_LIVES.get(str(life), 0) for life in asked)
    if body.api.name == "anthropic" and field != "cache_control":
        # Other servers speak this API too. Only a client's own markers show that they are understood.
        field = "cache_control" if marked or top_level is not None else None
    if body.api.name == "responses" and field == "cache_control":
        field = None

    last = len(history) - 1
    # A bucket is rendered without markers, so the client's are lost there; the one at the end is put back.
    live = [index for index in marked if not any(b.start <= index < b.end for b in view.buckets)]
    taken = len(history.preamble.markers) + sum(len(history.info[index].markers) for index in live)
    needs_end = last in marked and last not in live
    if field == "prompt_cache_breakpoint":
        if body.option("prompt_cache_options", "mode") != "explicit":
            taken += 1
        elif not marked and not history.preamble.markers:
            field = None  # the client has turned caching off
    elif top_level is not None:
        taken += 1
    else:
        needs_end |= not live
    free, spare = SLOTS - taken - needs_end, None
    if free <= 0 and len(live) > 1 and sum(info.blocks for info in history.info[live[-2] + 1 :]) < LOOK_BACK:
        spare, free = live[-2], free + len(history.info[live[-2]].markers)
    caches = field != "cache_control" or bool(marked or history.preamble.markers) or top_level is not None
    needs_end &= free >= 0
    return CacheMarkers(field, max(0, free), spare, needs_end, marked, top_level, long_life, caches)


def marked_messages(history: History, view: View, plan: CacheMarkers) -> list[Bytes]:
    """The messages to send."""
    pieces, api = list(view.pieces(history)), history.api
    messages = [piece.raw for piece in pieces]
    if plan.field is None:
        return messages
    marker_positions = view.marker_positions[: plan.free]
    if plan.spare is not None and marker_positions:
        number = next(n for n, piece in enumerate(pieces) if piece.end - 1 == plan.spare and piece.bucket is None)
        messages[number] = api.pack(history.items(plan.spare))
    for position in (*marker_positions, *([len(history)] if plan.needs_end else [])):
        life = plan.lifetime(position) if plan.field == "cache_control" else ""
        for number in _candidates(pieces, position):
            if pieces[number].bucket is None and pieces[number].end - 1 in plan.marked:
                break
            if raw := _with_marker(api, bytes(pieces[number].raw), plan.field, life):
                messages[number] = raw
                break
    return messages


def _candidates(pieces: list[Piece], position: int) -> list[int]:
    """The last few messages before a position, newest first; not all can take a marker."""
    before = [
        number
        for number, piece in enumerate(pieces)
        if piece.end <= position and not (piece.bucket and piece.bucket.start == position)
    ]
    return before[:-5:-1]


@lru_cache(maxsize=256)
def _with_marker(api: Api, raw: bytes, field: MarkerField, life: str) -> bytes | None:
    marker: Json = {"type": "ephemeral"} if field == "cache_control" else {"mode": "explicit"}
    items = api.items(raw)
    return api.pack(items) if api.mark(items, field, marker | ({"ttl": life} if life else {})) else None
