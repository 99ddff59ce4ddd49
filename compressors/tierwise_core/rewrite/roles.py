"""Keeps the order of roles legal where a rewrite has made neighbours of messages that never were.

Text is joined to the message before it where that mends the order. A made-up turn is the last resort, since a model
takes its earlier turns as examples of how to answer.
"""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec import structs

from tierwise_core.common.transcript import Role, Text
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket
from tierwise_core.rewrite.boundaries import without_boundary
from tierwise_core.tiers.ladder import WHOLE
from tierwise_core.tiers.render import Renderer

_BRIDGE_TEXT: dict[Role, str] = {"assistant": "Noted.", "user": "Continue."}
_OUR_KINDS = ("digest", "summary", "glossary")


def in_legal_order(renderer: Renderer, buckets: Iterable[Bucket]) -> list[Bucket]:
    """Sorts buckets, and joins them or puts turns between them until the provider would accept their order."""
    real = [bucket for bucket in buckets if bucket.kind != "bridge"]
    real.sort(key=attrgetter("start", "end"))
    joined = _joined(renderer, real)
    return list(_bridged(renderer, joined))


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
        if result and result[-1].end < bucket.start:
            follows_ours = False
        is_ours = bucket.kind in _OUR_KINDS
        may_move = bucket.roles == ("user",) and (is_ours or follows_ours)
        if may_move and _join(renderer, result, bucket):
            bucket = structs.replace(bucket, messages=(), roles=())
        result.append(bucket)
        if bucket.kind != "hidden":
            follows_ours = is_ours
    return result


def _join(renderer: Renderer, earlier: list[Bucket], bucket: Bucket) -> bool:
    """Adds a bucket's text to the last message before it, if the order of roles demands that and allows it."""
    number, end = _before_empty_buckets(earlier, bucket.start)
    if end <= renderer.history.opening_end:  # gateways choose an upstream, and so a cache, by a hash of the opening
        return False
    has_bucket = number > 0 and earlier[number - 1].end == end
    if has_bucket:
        number -= 1
        host = earlier[number]
    else:
        host = _as_bucket(renderer, end - 1)

    if not _may_carry(renderer, host, bucket):
        return False
    joined = _with_text_of(renderer, host, bucket)
    if joined is None:
        return False
    if has_bucket:
        earlier[number] = joined
    else:
        earlier.insert(number, joined)
    return True


def _before_empty_buckets(buckets: list[Bucket], position: int) -> tuple[int, int]:
    """Steps back over the empty buckets that end at a position, and returns the number and the start of the first."""
    number = len(buckets)
    for bucket in reversed(buckets):
        if bucket.end != position or bucket.messages:
            break
        number -= 1
        position = bucket.start
    return number, position


def _may_carry(renderer: Renderer, host: Bucket, bucket: Bucket) -> bool:
    if host.kind == "round":  # it can't be written again without the text
        return False
    role = host.roles[-1]
    if not must_stand_between(renderer, role, "user"):
        return False
    if role == "tool":  # a message of the user's must not become a tool's
        return bucket.kind in _OUR_KINDS
    return role == "user"


def _with_text_of(renderer: Renderer, host: Bucket, bucket: Bucket) -> Bucket | None:
    """Returns the host with a bucket's text at its end, or None if that holds more than text or can't be added."""
    api = renderer.history.api
    texts = []
    for part in api.parts(api.items(bucket.messages[0])):
        if not isinstance(part, Text):
            return None
        texts.append(part.text)
    *others, last = host.messages
    items = api.items(last)
    if not api.append(items, "\n\n".join(texts)):
        return None
    messages = (*others, api.pack(items))
    return structs.replace(without_boundary(host), messages=messages)


def _as_bucket(renderer: Renderer, index: int) -> Bucket:
    history = renderer.history
    message = history.info[index]
    raw = history.api.pack(history.items(index))
    return Bucket(
        start=index,
        end=index + 1,
        kind="noted",
        tier=WHOLE,
        tokens=message.tokens,
        messages=(raw,),
        roles=(message.role,),
    )


def _bridged(renderer: Renderer, buckets: list[Bucket]) -> Iterator[Bucket]:
    history = renderer.history
    position = 0
    previous: Role | None = None
    follows_ours = False
    for bucket in buckets:
        if position < bucket.start:
            if follows_ours:
                yield from _bridge(renderer, position, previous, _role_at(history, position))
            previous = _role_at(history, bucket.start - 1)
            follows_ours = False
        is_ours = bucket.kind in _OUR_KINDS
        if bucket.roles:
            if follows_ours or is_ours:
                yield from _bridge(renderer, bucket.start, previous, bucket.roles[0])
            previous = bucket.roles[-1]
        yield bucket
        position = bucket.end
        follows_ours = is_ours or (follows_ours and bucket.kind == "hidden")
    if follows_ours:
        yield from _bridge(renderer, position, previous, _role_at(history, position))


def _role_at(history: History, position: int) -> Role:
    if position < len(history):
        return history.info[position].role
    return "user"  # the history ends in a command, so the user speaks next


def _bridge(renderer: Renderer, at: int, earlier: Role | None, later: Role) -> Iterator[Bucket]:
    if earlier is None:
        return
    for role in must_stand_between(renderer, earlier, later):
        text = _BRIDGE_TEXT[role]
        yield renderer.said(at, at, "bridge", WHOLE, text, role)
