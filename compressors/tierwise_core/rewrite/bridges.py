"""Keeps the order of roles legal."""

from collections.abc import Iterable, Iterator

from tierwise_core.common.transcript import Role
from tierwise_core.conversation.view import Bucket
from tierwise_core.tiers.ladder import WHOLE
from tierwise_core.tiers.render import Renderer

_BRIDGE_TEXT: dict[Role, str] = {"assistant": "Noted.", "user": "Continue."}


def bridged(renderer: Renderer, buckets: Iterable[Bucket]) -> Iterator[Bucket]:
    """Puts a turn between any two messages that the client never had side by side, and that may not be."""
    history = renderer.history
    real = sorted((b for b in buckets if b.kind != "bridge"), key=lambda bucket: (bucket.start, bucket.end))
    position, previous, ours = 0, None, False

    def bridge(at: int, following: Role) -> Iterator[Bucket]:
        between: tuple[Role, ...] = history.api.bridges.get((previous, following), ()) if previous else ()
        for role in between:
            yield renderer.said(at, at, "bridge", WHOLE, _BRIDGE_TEXT[role], role)

    for bucket in (*real, None):
        if position < (end := bucket.start if bucket else len(history)):
            if ours:
                yield from bridge(position, history.info[position].role)
            previous, ours = history.info[end - 1].role, False
        if bucket is None:
            if ours:  # the history ends in a command, and the user speaks next
                yield from bridge(position, "user")
            return
        made = bucket.kind in ("digest", "summary", "glossary")
        if bucket.roles:
            if ours or made:
                yield from bridge(bucket.start, bucket.roles[0])
            previous = bucket.roles[-1]
        yield bucket
        position, ours = bucket.end, made or (ours and bucket.kind == "hidden")
