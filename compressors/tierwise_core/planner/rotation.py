"""Models that take turns in one conversation. Each has a cache of its own, as has each system text.

A change of preamble usually leaves the last cache behind for good. Where a router goes back and forth it doesn't, and a
rewrite must be paid for in every cache.
"""

from collections import Counter

from tierwise_core.conversation.state import State

Left = tuple[tuple[bytes, int], ...]

_MOST_CHANGES = 8  # every request stores them
_NAME_BYTES = 6  # of a preamble's hash, enough to tell a few apart


def left_by(previous: State, preamble: bytes, now: float, lifetime: float) -> Left:
    """Lists the preambles that a conversation has turned away from, while their caches may be alive."""
    left = previous.left
    if previous.preamble and previous.preamble != preamble:
        left = (*left, (previous.preamble[:_NAME_BYTES], int(previous.at)))
    alive = tuple((name, at) for name, at in left if now - at <= lifetime)
    return alive[-_MOST_CHANGES:]


def is_warm(left: Left, preamble: bytes) -> bool:
    """Whether a conversation is back at a preamble that it used a moment ago."""
    return any(name == preamble[:_NAME_BYTES] for name, _ in left)


def others_in_use(left: Left, preamble: bytes) -> int:
    """Counts the other preambles that the conversation keeps coming back to."""
    turns = Counter(name for name, _ in left if name != preamble[:_NAME_BYTES])
    return sum(count > 1 for count in turns.values())
