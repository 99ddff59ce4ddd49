"""Keeps the order of roles legal where a rewrite has made neighbours of messages that never were.

Text is joined to the message before it where that mends the order. A made-up turn is the last resort, since a model
takes its earlier turns as examples of how to answer.
"""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec import structs

from tierwise_core.common.transcript import Role, Text
from tierwise_core.conversation.view import Bucket
from tierwise_core.rewrite.boundaries import without_boundary
from tierwise_core.tiers.ladder import WHOLE
from tierwise_core.tiers.render import Renderer

_BRIDGE_TEXT: dict[Role, str] = {"assistant": "Noted.", "user": "Continue."}
_OUR_KINDS = ("digest", "summary", "glossary")


def in_legal_order(renderer: Renderer, buckets: Iterable[Bucket]) -> list[Bucket]:
    real = sorted((bucket for bucket in buckets if bucket.kind != "bridge"), key=attrgetter("start", "end"))
    return list(_bridged(renderer, _joined(renderer, real)))


def must_stand_between(renderer: Renderer, earlier: Role, later: Role) -> tuple[Role, ...]:
    """Returns the roles that must stand between two others."""
    if renderer.profile.markers and earlier in ("user", "tool") and later == "user":
        return ()  # the vendors that have markers take this order, and joining would change a marked message
    return renderer.history.api.bridges.get((earlier, later), ())


def apart(buckets: Iterable[Bucket]) -> list[Bucket]:
    """Leaves out the buckets that share a message, since a rewrite can keep none of them without the others."""
    result: list[Bucket] = []
    host: Bucket | None = None
    for bucket in buckets:
        if not bucket.is_joined:
            result.append(bucket)
        elif host and host in result:
            result.remove(host)
        if bucket.messages:
            host = bucket
    return result


def _joined(renderer: Renderer, buckets: list[Bucket]) -> list[Bucket]:
    """Moves each message that may not stand where it does to the end of the one before. Its bucket stays, empty."""
    result: list[Bucket] = []
    follows_ours = False
    for bucket in buckets:
        position = result[-1].end if result else 0
        if position < bucket.start:
            follows_ours = False
        is_ours = bucket.kind in _OUR_KINDS
        if bucket.roles == ("user",) and (is_ours or follows_ours) and _join(renderer, result, bucket):
            result.append(structs.replace(bucket, messages=(), roles=()))
        else:
            result.append(bucket)
        if bucket.kind != "hidden":
            follows_ours = is_ours
    return result


def _join(renderer: Renderer, earlier: list[Bucket], bucket: Bucket) -> bool:
    """Adds a bucket's text to the last message before it, if the order of roles demands that and allows it."""
    history = renderer.history
    api = history.api
    number = len(earlier)
    end = bucket.start
    while number and earlier[number - 1].end == end and not earlier[number - 1].messages:
        number -= 1
        end = earlier[number].start
    if end <= history.opening_end:  # gateways choose an upstream, and so a cache, by a hash of the opening request
        return False
    has_bucket = number > 0 and earlier[number - 1].end == end
    host = earlier[number - 1] if has_bucket else _as_bucket(renderer, end - 1)

    role = host.roles[-1]
    may_carry = role == "user" or (role == "tool" and bucket.kind in _OUR_KINDS)
    if host.kind == "round":  # it can't be written again without the text
        return False
    if not may_carry or not must_stand_between(renderer, role, "user"):
        return False
    parts = list(api.parts(api.items(bucket.messages[0])))
    items = api.items(host.messages[-1])
    if not all(isinstance(part, Text) for part in parts):
        return False
    if not api.append(items, "\n\n".join(part.text for part in parts)):
        return False

    messages = (*host.messages[:-1], api.pack(items))
    earlier[number - has_bucket : number] = [structs.replace(without_boundary(host), messages=messages)]
    return True


def _as_bucket(renderer: Renderer, index: int) -> Bucket:
    history = renderer.history
    message = history.info[index]
    raw = history.api.pack(history.items(index))
    return Bucket(index, index + 1, "noted", WHOLE, message.tokens, (raw,), (message.role,))


def _bridged(renderer: Renderer, buckets: list[Bucket]) -> Iterator[Bucket]:
    history = renderer.history
    position = 0
    previous: Role | None = None
    follows_ours = False
    for bucket in buckets:
        if position < bucket.start:
            if follows_ours:
                yield from _bridge(renderer, position, previous, history.info[position].role)
            previous = history.info[bucket.start - 1].role
            follows_ours = False
        is_ours = bucket.kind in _OUR_KINDS
        if bucket.roles:
            if follows_ours or is_ours:
                yield from _bridge(renderer, bucket.start, previous, bucket.roles[0])
            previous = bucket.roles[-1]
        yield bucket
        position = bucket.end
        follows_ours = is_ours or (follows_ours and bucket.kind == "hidden")
    if follows_ours:  # if the history ends in a command, the user speaks next
        following = history.info[position].role if position < len(history) else "user"
        yield from _bridge(renderer, position, previous, following)


def _bridge(renderer: Renderer, at: int, earlier: Role | None, later: Role) -> Iterator[Bucket]:
    for role in must_stand_between(renderer, earlier, later) if earlier else ():
        yield renderer.said(at, at, "bridge", WHOLE, _BRIDGE_TEXT[role], role)
