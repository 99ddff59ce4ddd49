"""A provider's prompt cache, as its profile describes it."""

import math
from collections.abc import Sequence
from itertools import accumulate

from tierwise.commands.replay.requests import Block
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.markers import LOOK_BACK

_SHORTEST = 1024  # tokens that a provider will cache


class Cache:
    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._expiry: dict[int, float] = {}  # by a hash of the prefix

    def bill(self, prompt: Sequence[Block], marks: Sequence[int] | None, now: float, life: float) -> Usage:
        """Entries are stored at the marked blocks, or after every block if `marks` is None."""
        prefixes = list(accumulate([block.key for block in prompt], lambda *pair: hash(pair), initial=0))[1:]
        sizes = list(accumulate([block.tokens for block in prompt]))
        sought = range(len(prompt) - 1, -1, -1) if marks is None else _within_reach(prompt, marks)
        hit = next((at for at in sought if self._expiry.get(prefixes[at], -math.inf) >= now), None)
        stored = prefixes if marks is None else [prefixes[at] for at in (*marks, *([] if hit is None else [hit]))]
        self._expiry.update(dict.fromkeys(stored, now + life))
        total, cached = round(sizes[-1] * self._scale), 0 if hit is None else round(sizes[hit] * self._scale)
        cached = cached if cached >= _SHORTEST else 0
        return Usage(total, cached, total - cached if total >= _SHORTEST else 0)


def _within_reach(prompt: Sequence[Block], marks: Sequence[int]) -> list[int]:
    """Where the provider looks for an entry, longest prefix first."""
    found = set()
    for at in marks:
        passed = 0
        while at >= 0 and passed < LOOK_BACK:
            found.add(at)
            passed, at = passed + prompt[at].parts, at - 1
    return sorted(found, reverse=True)
