"""A model of the provider's prompt cache, for requests that were never sent as well as for those that were.

A conversation has two: one is fed with the client's own requests, and one with our views. An entry names a prefix by
its length alone, so what a request doesn't share with the one before is taken out before anything is looked up.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec import structs

from tierwise_core.apis import caching
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.conversation.account import Cache, Cached
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import LOOK_BACK, CacheMarkers
from tierwise_core.conversation.view import View

_MOST_ENTRIES = 10  # every request stores them
_MOST_MESSAGES_BACK = 200


@dataclass(frozen=True)
class Prompt:
    """A history under a view, as a cache sees it. The client's own request is the history under an empty one."""

    history: History
    view: View
    lane: int
    marks: dict[int, float]  # the positions at which it is stored, each with a lifetime
    field: MarkerField | None  # how marks are spelled, or None if it can be read up to anywhere

    @property
    def is_exact(self) -> bool:
        return self.field is not None

    @cached_property
    def tokens(self) -> int:
        return self.view.prompt_tokens(self.history)

    def tokens_from(self, position: int | None) -> int:
        """Counts what follows a prefix. None stands for no prefix at all, and 0 for the preamble."""
        if position is None:
            return self.tokens
        return self.view.tokens(self.history, max(position, self.history.compaction_start))

    def tokens_before(self, position: int | None) -> int:
        return self.tokens - self.tokens_from(position)

    @property
    def last_mark(self) -> int | None:
        return max(self.marks, default=None)

    def look_up(self, cache: Cache, now: float) -> "Lookup":
        """Finds the longest prefix that the provider would read from the cache."""
        entries = [entry for entry in _alive(cache, now) if entry.lane == self.lane]
        entries.sort(key=lambda entry: (entry.position, entry.used), reverse=True)
        return Lookup(self, next((entry for entry in entries if self._reaches(entry.position)), None))

    def stored(self, cache: Cache, now: float) -> Cache:
        """Returns the cache after this prompt has been sent."""
        lifetimes = dict(self.marks)
        hit = self.look_up(cache, now).entry
        if hit and self.is_exact:
            lifetimes.setdefault(hit.position, hit.lifetime)
        new = [Cached(self.lane, at, int(now), int(lifetimes[at]), self.is_exact) for at in sorted(lifetimes)[::-1]]
        others = [entry for entry in _alive(cache, now) if entry.lane != self.lane]
        return tuple(new + others)[:_MOST_ENTRIES]

    def _reaches(self, position: int) -> bool:
        """Whether the provider looks for an entry there. It goes back only a short way from each mark."""
        mark = min((mark for mark in self.marks if mark >= position), default=None)
        if mark is None or not self.is_exact:
            return mark is not None
        between = self.history.info[position : min(mark, position + _MOST_MESSAGES_BACK)]
        runs = [(role, sum(message.blocks for message in run)) for role, run in groupby(between, attrgetter("role"))]
        if self.field == caching.BREAKPOINT:
            return sum(role != "assistant" for role, _ in runs) <= LOOK_BACK
        # Calls that stand together count as one block, and so do their results.
        return sum(min(blocks, 2) if role == "assistant" else 1 for role, blocks in runs) < LOOK_BACK


class Lookup(NamedTuple):
    """A prompt, and the entry that its modelled cache has for it."""

    prompt: Prompt
    entry: Cached | None

    @property
    def position(self) -> int | None:
        return self.entry.position if self.entry else None

    @property
    def read(self) -> int:
        return self.prompt.tokens_before(self.position)

    @property
    def unread(self) -> int:
        return self.prompt.tokens_from(self.position)


def clients_prompt(history: History, profile: Profile) -> Prompt:
    """Returns the request as the client wrote it, with its own markers."""
    return _prompt(history, View(), profile, {})


def views_prompt(history: History, view: View, profile: Profile, markers: CacheMarkers) -> Prompt:
    """Returns the request under a view, with our markers too."""
    ours = {position: markers.lifetime(position) for position in markers.positions(history, view)}
    return _prompt(history, view, profile, ours)


def lane_of(history: History, view: View) -> int:
    """Names the cache that a request uses. The model is part of the preamble, and our tools stand in it."""
    tools = [tool.wire for tool in view.tools_for(history)]
    return zlib.crc32(b"".join([history.preamble.prefix, *tools]))


def renewed(cache: Cache, now: float) -> Cache:
    """Notes that the newest request has been extended at a later time, which keeps all its prefixes alive."""
    if not cache or cache[0].is_exact:
        return cache
    return (structs.replace(cache[0], used=max(cache[0].used, int(now))), *cache[1:])


def _prompt(history: History, view: View, profile: Profile, our_markers: dict[int, str]) -> Prompt:
    options = caching.cache_options(history.body.value)
    client_marks = bool(history.marked) or options.top_level is not None
    field = history.api.marker_field(profile.markers, client_marks)
    lane = lane_of(history, view)
    usual = max(profile.cache_seconds, options.long_life)
    if field is None:
        return Prompt(history, view, lane, {len(history): usual}, field)

    markers = dict(our_markers)
    if history.preamble.markers:
        markers[0] = history.preamble.markers[-1]
    for index, lifetimes in history.marked.items():
        if view.bucket_at(index) is None:
            markers[index + 1] = lifetimes[-1]
    if options.marks_end(field):
        markers[len(history)] = ""

    marks = {position: caching.long_life(lifetime) or usual for position, lifetime in markers.items()}
    last = max(marks, default=0)
    if last - 1 in history.marked and history.info[last - 1].blocks > 1:
        marks.setdefault(last - 1, marks[last])  # the marker may stand before a last block that won't come again
    return Prompt(history, view, lane, marks, field)


def _alive(cache: Cache, now: float) -> Iterable[Cached]:
    return (entry for entry in cache if now - entry.used < entry.lifetime)
