"""The usual ways to send a long history. Each keeps the opening request and the newest step, as Tierwise does."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from tierwise.commands.replay.requests import Block, Request, block_of
from tierwise_core.common.counting import FRAMING_TOKENS, tokens_of
from tierwise_core.common.transcript import Result
from tierwise_core.common.usage import Usage
from tierwise_core.steering import summarising

Kept = TypeVar("Kept")

UNMASKED_STEPS = 10
_MASK = "[old result omitted]"


class Prompt(NamedTuple):
    blocks: list[Block]  # the preamble first
    marks: Sequence[int] = ()  # blocks that carry a cache marker, besides the last
    side: Usage | None = None  # an estimate of the call for a summary


Policy = Callable[[Request], Prompt]


def preamble(request: Request) -> Block:
    own = request.history.preamble
    return Block(own.identity, own.tokens, 1, request.whole.system)


def summary_tokens(budget: int) -> int:
    """A guess: no model is asked, and one that keeps to its number of words fills about half of the cap."""
    return summarising.cap(budget) // 2


def resumed(kept: dict[bytes, Kept], request: Request) -> Kept | None:
    """What was kept for the longest known prefix of a request."""
    nodes = request.whole.nodes
    return next((kept[nodes[at]] for at in reversed(range(len(request.history))) if nodes[at] in kept), None)


def direct(request: Request) -> Prompt:
    return Prompt([preamble(request), *request.blocks[request.history.compaction_start :]])


class SlidingWindow:
    """Drops the oldest steps until the rest fit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def __call__(self, request: Request) -> Prompt:
        history, opening = request.history, _opening(request)
        room = self._limit - history.tokens(history.compaction_start, history.opening_end)
        starts = (step.start for step in history.steps if history.opening_end <= step.start < history.newest_start)
        start = next((start for start in starts if history.tokens(start) <= room), history.newest_start)
        return Prompt([*opening, *request.blocks[start:]], [len(opening) - 1])


class Masking:
    """Replaces all results but those of the last steps with a placeholder."""

    def __init__(self) -> None:
        self._masked: dict[bytes, Block] = {}  # by node

    def __call__(self, request: Request) -> Prompt:
        history = request.history
        answers = [step.start for step in history.steps if step.role == "assistant"]
        end = answers[-UNMASKED_STEPS] if len(answers) >= UNMASKED_STEPS else history.compaction_start
        nodes = request.whole.nodes
        old = [self._masked.get(nodes[at]) or self._mask(request, at) for at in range(history.compaction_start, end)]
        # Without a marker where the masks end, it would never hit a cache of stored entries.
        return Prompt([preamble(request), *old, *request.blocks[end:]], [len(old)])

    def _mask(self, request: Request, index: int) -> Block:
        block, parts = request.whole.blocks[index], request.history.parts(index)
        masked = [part._replace(text=_MASK) if isinstance(part, Result) else part for part in parts]
        if masked != parts:
            block = block_of((_MASK, block.key), tokens_of(masked, request.history.count), masked)
        self._masked[request.whole.nodes[index]] = block
        return block


class Reset:
    """Over the limit, starts again from a summary, for which a model reads the whole prompt from the cache."""

    def __init__(self, limit: int) -> None:
        self._limit, self._summary = limit, summary_tokens(limit)
        self._starts: dict[bytes, int] = {}

    def __call__(self, request: Request) -> Prompt:
        history, opening, side = request.history, _opening(request), None
        start = max(resumed(self._starts, request) or 0, history.opening_end)
        size = history.tokens(history.compaction_start, history.opening_end) + history.tokens(start)
        if size > self._limit and start < history.newest_start:
            read = history.preamble.tokens + size - history.tokens(history.newest_start)
            start, side = history.newest_start, Usage(read, read, 0, self._summary)
        self._starts[request.node] = start if start > history.opening_end else 0
        summary = [Block(("summary", start), self._summary + FRAMING_TOKENS, 1, b"")] * (start > history.opening_end)
        return Prompt([*opening, *summary, *request.blocks[start:]], [len(opening) - 1], side)


def _opening(request: Request) -> list[Block]:
    return [preamble(request), *request.whole.blocks[request.history.compaction_start : request.history.opening_end]]
