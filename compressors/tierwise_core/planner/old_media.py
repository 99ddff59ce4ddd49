"""Takes old media out of a view, for a provider that limits a request's bytes or its pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from tierwise_core.common.exact_json import Bytes, dumps
from tierwise_core.common.transcript import Media, value_at
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View
from tierwise_core.rewrite import thinking
from tierwise_core.steering import rounds
from tierwise_core.tiers.ladder import NO_THINKING
from tierwise_core.tiers.render import Renderer


class Shown(NamedTuple):
    """A piece of media in a view."""

    bucket: Bucket  # that holds it, or one that would stand for the client's message
    number: int  # of its message in that bucket
    part: Media
    size: int  # in bytes


def has_media(history: History, index: int) -> bool:
    return any(isinstance(part, Media) for part in history.parts(index))


def shown(history: History, view: View) -> list[Shown]:
    """Lists the media that a view sends, oldest first."""
    found: list[Shown] = []
    position = history.compaction_start
    for bucket in view.buckets:
        found += _of_client(history, range(position, bucket.start))
        found += _in_bucket(history, bucket)
        position = max(position, bucket.end)
    found += _of_client(history, range(position, len(history)))
    return found


def in_order_of_leaving(history: History, media: Sequence[Shown]) -> list[Shown]:
    """The newest piece stays, with all that the model has yet to see. What came with the task is the last to go."""
    seen = [each for each in media[:-1] if each.bucket.end <= history.newest_start]
    return sorted(seen, key=lambda each: each.bucket.end <= history.opening_end)


def without(renderer: Renderer, view: View, media: Sequence[Shown]) -> View:
    """Returns the view with a mark in place of each of these."""
    by_start = defaultdict(list)
    for each in media:
        by_start[each.bucket.start].append(each)
    changed = [_marked(renderer, together) for together in by_start.values()]
    return thinking.after_change(renderer, view.with_buckets(changed))


def _of_client(history: History, indexes: range) -> Iterator[Shown]:
    for index in indexes:
        if has_media(history, index):
            message = history.info[index]
            raw = history.api.pack(history.items(index))
            bucket = Bucket(index, index + 1, "steps", NO_THINKING, message.tokens, (raw,), (message.role,))
            yield from _in_bucket(history, bucket)


def _in_bucket(history: History, bucket: Bucket) -> Iterator[Shown]:
    for number, raw in enumerate(bucket.messages):
        items = history.api.items(raw)
        for part in history.api.parts(items):
            if isinstance(part, Media):
                size = len(dumps(value_at(items, part.at)))
                yield Shown(bucket, number, part, size)


def _marked(renderer: Renderer, media: Sequence[Shown]) -> Bucket:
    """Writes the one bucket that holds these again, without them."""
    history = renderer.history
    bucket = media[0].bucket
    messages = []
    for number, raw in enumerate(bucket.messages):
        leaving = [each.part for each in media if each.number == number]
        messages.append(_message_without(renderer, bucket, raw, leaving) if leaving else raw)
    removed = rounds.tokens(history, bucket.messages) - rounds.tokens(history, messages)
    return structs.replace(bucket, messages=tuple(messages), tokens=max(1, bucket.tokens - removed))


def _message_without(renderer: Renderer, bucket: Bucket, raw: Bytes, leaving: Sequence[Media]) -> bytes:
    api = renderer.history.api
    placeholder = renderer.placeholder(bucket.start, bucket.end)
    items = api.items(raw)
    api.edit(items, [(part, placeholder(f"{part.kind} left out")) for part in leaving])
    return api.pack(items)
