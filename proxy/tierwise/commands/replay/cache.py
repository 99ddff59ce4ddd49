"""A model of a provider's prompt cache."""

import math
from collections.abc import Sequence

from tierwise.commands.replay.requests import Block
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.markers import LOOK_BACK

_FEWEST_CACHED_TOKENS = 1024


class Cache:
    """Remembers the prefixes of the prompts that it has billed, until they expire."""

    def __init__(self, token_ratio: float, overhead: int) -> None:
        self._token_ratio = token_ratio
        self._overhead = overhead
        self._expiry: dict[int, float] = {}  # by a hash of the prefix

    def bill(self, prompt: Sequence[Block], marks: Sequence[int] | None, now: float, lifetime: float) -> Usage:
        """Returns the usage that a provider would report for a prompt, and stores its prefixes.

        They are stored at the marked blocks, or after every block if `marks` is None.
        """
        prefixes = _prefix_hashes(prompt)
        if marks is None:
            marks = range(len(prompt))
            hit = self._longest_hit(prefixes, marks, now)
        else:
            hit = self._longest_hit(prefixes, _within_reach(prompt, marks), now)

        expiry = now + lifetime
        for index in marks:
            self._expiry[prefixes[index]] = expiry
        cached = 0
        if hit is not None:
            self._expiry[prefixes[hit]] = expiry
            cached = self.tokens(prompt[: hit + 1])
        return _usage(self.tokens(prompt), cached)

    def _longest_hit(self, prefixes: Sequence[int], searched: Sequence[int], now: float) -> int | None:
        """Returns the last of the searched blocks at which a live entry ends."""
        for index in reversed(searched):
            expiry = self._expiry.get(prefixes[index], -math.inf)
            if expiry >= now:
                return index
        return None

    def tokens(self, blocks: Sequence[Block]) -> int:
        ours = self._overhead + sum([block.tokens for block in blocks])
        return round(ours * self._token_ratio)


def _prefix_hashes(prompt: Sequence[Block]) -> list[int]:
    """Returns, for each block, a hash of it and all before it."""
    hashes = []
    prefix = 0
    for block in prompt:
        prefix = hash((prefix, block.key))
        hashes.append(prefix)
    return hashes


def _within_reach(prompt: Sequence[Block], marks: Sequence[int]) -> list[int]:
    """Returns the blocks at which a provider looks for an entry: each marked one, and a few before it."""
    reached = set()
    for index in marks:
        parts_passed = 0
        while index >= 0 and parts_passed < LOOK_BACK:
            reached.add(index)
            parts_passed += prompt[index].parts
            index -= 1
    return sorted(reached)


def _usage(total: int, cached: int) -> Usage:
    if total < _FEWEST_CACHED_TOKENS:
        return Usage(total)
    if cached < _FEWEST_CACHED_TOKENS:
        return Usage(total, written=total)
    return Usage(total, cached, written=total - cached)
