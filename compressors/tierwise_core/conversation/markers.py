"""Cache markers, for providers that hit only where an earlier request stored an entry.

We keep one on each bucket boundary that a later rewrite may start from. They take the slots that the client left
free, and the lifetime that the client chose. Where the client changes its tail, one stands just before that, since an
entry at the very end would never be read.
"""

from functools import lru_cache
from typing import NamedTuple

from tierwise_core.apis import caching
from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.lessons import NO_LESSONS, Lessons
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Piece, View

SLOTS = 4  # the most markers in a request
LOOK_BACK = 20  # a marker finds an earlier entry this many blocks before it
_CANDIDATES = 4  # how many messages before a position we try, since not all can take a marker


class CacheMarkers(NamedTuple):
    """What a client does about the cache, and what that leaves to us."""

    field: MarkerField | None  # how our markers are spelled, or None if we add none
    free: int  # slots
    spare: int | None  # a message whose marker adds nothing, if we need its slot
    needs_end: bool  # nothing would be cached unless we marked the end
    tail_start: int | None  # where the messages begin that the client will replace, if it does that
    needs_tail_start: bool  # no marker of the client's stands there
    starts_caching: bool  # no message would be written to the cache but for our markers
    marked: dict[int, tuple[str, ...]]  # the client's marked messages, and the lifetimes
    top_level: str | None  # the lifetime of the client's marker on the whole request, if it has one
    long_life: float  # seconds, or 0
    client_caches: bool  # a direct call would use the provider's cache

    def positions(self, history: History, view: View) -> list[int]:
        """Lists the positions in the history before which our markers stand."""
        if self.field is None:
            return []
        positions = list(view.marker_positions[: self.free])
        if self.tail_start is not None:
            positions = [position for position in positions if position <= self.tail_start]
            if self.needs_tail_start:
                positions.append(self.tail_start)
        if self.needs_end:
            positions.append(len(history))
        return positions

    def lifetime(self, position: int) -> str:
        """Returns the lifetime for a marker of ours: that of the client's next one, as longer ones must come first."""
        for index, lifetimes in self.marked.items():
            if index >= position:
                return lifetimes[0]
            if index == position - 1:  # ours stands in for the marker at the end of this message
                return lifetimes[-1]
        return self.top_level or ""


def marking(
    history: History, view: View, profile: Profile, tail: int = 0, lessons: Lessons = NO_LESSONS
) -> CacheMarkers:
    """Works out which markers we may add to a history under a view. Its last `tail` messages won't come again."""
    options = caching.cache_options(history.body.value)
    marked = history.marked
    has_top_level = options.top_level is not None
    field = history.api.marker_field(profile.markers, client_marks=bool(marked) or has_top_level)
    marks_blocks = bool(marked or history.preamble.markers)

    # A bucket is rendered without markers, so the client's are lost there; the one at the end is put back.
    surviving = [index for index in marked if not _is_in_bucket(view, index)]
    last = len(history) - 1
    needs_end = last in marked and last not in surviving
    free = SLOTS - len(history.preamble.markers)
    for index in surviving:
        free -= len(marked[index])

    provider_marks_end = options.marks_end(field)
    if provider_marks_end:
        free -= 1
    elif field == caching.BREAKPOINT:
        if not marks_blocks:
            field = None  # the client has turned caching off
    elif not surviving and not tail:
        needs_end = True
    if needs_end:
        free -= 1

    tail_start = len(history) - tail if tail else None
    needs_tail_start = bool(tail_start) and last - tail not in surviving
    if needs_tail_start:
        free -= 1

    in_reach = [index for index in surviving if index >= (tail_start or 0)]
    spare = _spare_marker(history, in_reach) if free <= 0 else None
    if spare is not None:
        free += len(marked[spare])

    if "markers" in lessons:
        free = 0
        needs_end = False
        needs_tail_start = False

    long_lives = [caching.long_life(lifetimes[0]) for lifetimes in marked.values()]
    return CacheMarkers(
        field=field,
        free=max(0, free),
        spare=spare,
        needs_end=needs_end and free + needs_tail_start >= 0,
        tail_start=tail_start,
        needs_tail_start=needs_tail_start and free >= 0,
        starts_caching=not marked and not provider_marks_end,
        marked=marked,
        top_level=options.top_level,
        long_life=max([options.long_life, *long_lives]),
        client_caches=field != caching.CACHE_CONTROL or marks_blocks or has_top_level,
    )


def marked_messages(history: History, view: View, plan: CacheMarkers) -> list[Bytes]:
    """Returns the messages to send for a history under a view, with our markers on them."""
    pieces = list(view.pieces(history))
    messages = [piece.raw for piece in pieces]
    if plan.field is None:
        return messages

    positions = plan.positions(history, view)
    if positions and plan.spare is not None:
        unmarked = history.api.pack(history.items(plan.spare))
        messages[_number_of(pieces, plan.spare)] = unmarked

    for position in positions:
        lifetime = plan.lifetime(position)
        for number in _candidates(pieces, position):
            piece = pieces[number]
            if piece.bucket is None and piece.end - 1 in plan.marked:
                break  # the client's own marker serves
            marked = with_marker(history.api, bytes(piece.raw), plan.field, lifetime)
            if marked:
                messages[number] = marked
                break
    return messages


def _is_in_bucket(view: View, index: int) -> bool:
    return any(bucket.start <= index < bucket.end for bucket in view.buckets)


def _spare_marker(history: History, surviving: list[int]) -> int | None:
    """Returns the client's last marked message but one, if the last marker finds its cache entry without it."""
    if len(surviving) < 2:
        return None
    index = surviving[-2]
    later = history.info[index + 1 :]
    if sum(info.blocks for info in later) >= LOOK_BACK:
        return None
    return index


def _number_of(pieces: list[Piece], index: int) -> int:
    """Returns where one of the client's messages stands among those that we send."""
    for number, piece in enumerate(pieces):
        if piece.end == index + 1 and piece.bucket is None:
            return number
    raise LookupError("the message is in a bucket")


def _candidates(pieces: list[Piece], position: int) -> list[int]:
    """Returns the numbers of the last few pieces before a position in the history, newest first."""
    numbers = []
    for number in reversed(range(len(pieces))):
        piece = pieces[number]
        if piece.end > position:
            continue
        if piece.bucket and piece.bucket.start == position:
            continue  # an insertion at the position stands after it
        numbers.append(number)
        if len(numbers) == _CANDIDATES:
            break
    return numbers


@lru_cache(maxsize=256)
def with_marker(api: Api, raw: bytes, field: MarkerField, lifetime: str) -> bytes | None:
    """Returns a message with a marker at its end, or None if it can't take one."""
    items = api.items(raw)
    if not api.mark(items, field, caching.new_marker(field, lifetime)):
        return None
    return api.pack(items)
