"""A view is what we send for a history.

It is a list of buckets, each standing in for some of the client's messages with bytes that were rendered once and
are never rendered again. Messages that no bucket covers go out as the client sent them. So a longer history under
the same view extends the shorter one by construction.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from tierwise_core.common import format1
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import Role
from tierwise_core.conversation.history import History

Kind = Literal[
    "steps",  # messages at some tier, in their own shape
    "digest",  # steps collapsed into one message of ours, or into none
    "summary",  # a range that the model replaced with its own words
    "glossary",
    "bridge",  # a turn that keeps the order of roles legal
    "round",  # an answer, with the hidden rounds that led to it
    "noted",  # a message of the client's, with a note of ours at its end
    "hidden",  # a command to us, or our reply
]


class Bucket(Struct, frozen=True):
    """The bytes that are sent in place of the client's messages from `start` up to `end`."""

    start: int
    end: int  # equal to `start` for an insertion
    kind: Kind
    tier: int
    tokens: int
    messages: tuple[bytes, ...]
    roles: tuple[Role, ...]
    tags: tuple[str, ...] = ()  # of the notes in it

    @property
    def is_joined(self) -> bool:
        """Whether its text stands at the end of the last message before it, and not in a message of its own."""
        return self.tokens > 0 and not self.messages


class Tool(Struct, frozen=True):
    """A definition of ours. A view keeps it as it was first sent, since a change of wording would void the cache."""

    name: str
    wire: bytes
    tokens: int


class Summary(Struct, frozen=True):
    """A model's words for the messages from `start` up to `end`."""

    start: int
    end: int
    text: str
    log: tuple[str, ...] = ()  # entries for the Important Log

    @property
    def key(self) -> str:
        return format1.summary_tag(self.start, self.end, self.text, self.log)


class LogEntry(Struct, frozen=True):
    """A line of the Important Log."""

    text: str
    is_noted: bool  # by the model itself, not by a summariser


class Piece(NamedTuple):
    """One outgoing message."""

    raw: Bytes
    role: Role
    end: int  # it is part of what stands for the history up to here
    bucket: Bucket | None  # None for a message of the client's


class View(Struct, frozen=True):
    buckets: tuple[Bucket, ...] = ()
    whole_from: int = 0  # where the ladder ends; from here on steps are whole
    marker_positions: tuple[int, ...] = ()  # positions to keep a cache marker at, the most valuable first
    tools: tuple[Tool, ...] = ()
    summary: Summary | None = None  # of the oldest steps
    chosen: tuple[Summary, ...] = ()  # by the model, oldest first
    log: tuple[LogEntry, ...] = ()
    is_scrubbed: bool = False  # something in it was erased, so it must not be sent again

    @property
    def is_empty(self) -> bool:
        return not self.buckets and not self.tools

    @property
    def tags(self) -> list[str]:
        """The tags of all the notes in the view."""
        tags: list[str] = []
        for bucket in self.buckets:
            tags += bucket.tags
        return tags

    def tools_for(self, history: History) -> list[Tool]:
        """Returns the tools that we add to this request. Ours give way to the app's tools of the same name."""
        if not self.tools or not history.takes_tools:
            return []
        taken = history.preamble.tool_names
        ours = [tool for tool in self.tools if tool.name not in taken]
        return ours[: history.tool_room]

    def prompt_tokens(self, history: History) -> int:
        """Returns the size of the whole prompt: the preamble, our tools and the messages."""
        our_tools = sum(tool.tokens for tool in self.tools_for(history))
        return history.preamble.tokens + our_tools + self.tokens(history)

    def tokens(self, history: History, start: int | None = None) -> int:
        """Returns the size of what is sent for the history from `start` on."""
        if start is None:
            start = history.compaction_start
        total = history.tokens(start)
        for bucket in self.buckets:
            if bucket.start >= start:
                replaced = history.tokens(bucket.start, bucket.end)
                total += bucket.tokens - replaced
        return total

    def tokens_by_tier(self, history: History) -> dict[str, int]:
        """Splits the view's size by tier. What stands for none of the client's messages counts as "inserted"."""
        sizes = {"0": self.tokens(history)}
        for bucket in self.buckets:
            if bucket.start < history.compaction_start:
                continue
            label = str(bucket.tier)
            if bucket.end == bucket.start:
                label = "inserted"
            sizes["0"] -= bucket.tokens
            sizes[label] = sizes.get(label, 0) + bucket.tokens
        return sizes

    def bucket_at(self, index: int) -> Bucket | None:
        """Finds the bucket that stands for a message, if any does."""
        started = bisect_right(self.buckets, index, key=attrgetter("start"))
        if not started:
            return None
        bucket = self.buckets[started - 1]
        return bucket if index < bucket.end else None

    def tier_at(self, index: int) -> int:
        bucket = self.bucket_at(index)
        return bucket.tier if bucket else 0

    def pieces(self, history: History) -> Iterator[Piece]:
        """Yields the outgoing messages in order: those of the buckets, and the client's own between them."""
        position = 0
        for bucket in self.buckets:
            yield from _client_pieces(history, position, bucket.start)
            for raw, role in zip(bucket.messages, bucket.roles, strict=True):
                yield Piece(raw, role, bucket.end, bucket)
            position = bucket.end
        yield from _client_pieces(history, position, len(history))

    def same_until(self, other: "View", length: int) -> int:
        """Returns for how many of the first `length` messages another view sends the same bytes."""
        if self.buckets is other.buckets:
            return length
        for ours, theirs in zip_longest(self.buckets, other.buckets):
            if _wire(ours) != _wire(theirs):
                return min(length, *(bucket.start for bucket in (ours, theirs) if bucket))
        return length

    def with_buckets(self, added: Iterable[Bucket]) -> "View":
        """Returns the same view, with these buckets in place of any that cover the same messages."""
        new = list(added)
        kept = [old for old in self.buckets if not _overlaps(old, new)]
        buckets = sorted(kept + new, key=attrgetter("start", "end"))
        return structs.replace(self, buckets=tuple(buckets))


def _client_pieces(history: History, start: int, end: int) -> Iterator[Piece]:
    for index in range(start, end):
        role = history.info[index].role
        yield Piece(history.messages[index], role, index + 1, None)


def _wire(bucket: Bucket | None) -> tuple[int, int, tuple[bytes, ...]] | None:
    return (bucket.start, bucket.end, bucket.messages) if bucket else None


def _overlaps(bucket: Bucket, others: Iterable[Bucket]) -> bool:
    return any(bucket.start < other.end and other.start < bucket.end for other in others)
