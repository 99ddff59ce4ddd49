"""The usual ways to send a long history. Each keeps the opening request and the newest step, as Tierwise does."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tierwise.commands.replay.requests import Block, RecordedRequest, block_of
from tierwise.jobs.stand_in import summary_tokens
from tierwise_core.common.counting import FRAMING_TOKENS, tokens_of
from tierwise_core.common.transcript import Part, Result
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.history import History

UNMASKED_STEPS = 10
_MASK = "[old result omitted]"


class Prompt(NamedTuple):
    """What a policy sends for one request."""

    blocks: list[Block]  # the preamble first
    marks: Sequence[int] = ()  # blocks that carry a cache marker, besides the last
    side_calls: Sequence[Usage] = ()  # made for summaries, with their prompts in our tokens


UsualPolicy = Callable[[RecordedRequest], Prompt]


def direct(request: RecordedRequest) -> Prompt:
    """Sends everything."""
    start = request.history.compaction_start
    return Prompt([request.preamble, *request.blocks[start:]])


class SlidingWindow:
    """Drops the oldest steps until the rest fit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def __call__(self, request: RecordedRequest) -> Prompt:
        opening = _opening(request)
        start = self._oldest_kept(request.history)
        return Prompt(opening + request.blocks[start:], marks=[len(opening) - 1])

    def _oldest_kept(self, history: History) -> int:
        room = self._limit - _opening_tokens(history)
        droppable = range(history.opening_end, history.newest_start)
        for step in history.steps:
            if step.start in droppable and history.tokens(step.start) <= room:
                return step.start
        return history.newest_start


class Masking:
    """Replaces all results but those of the last steps with a placeholder."""

    def __init__(self) -> None:
        self._masked: dict[bytes, Block] = {}  # by node

    def __call__(self, request: RecordedRequest) -> Prompt:
        history = request.history
        end = _end_of_masks(history)
        old = [self._masked_block(request, index) for index in range(history.compaction_start, end)]
        blocks = [request.preamble, *old, *request.blocks[end:]]
        # Without a marker where the masks end, it would never hit a cache of stored entries.
        return Prompt(blocks, marks=[len(old)])

    def _masked_block(self, request: RecordedRequest, index: int) -> Block:
        node = request.recorded.nodes[index]
        if node not in self._masked:
            self._masked[node] = _mask(request, index)
        return self._masked[node]


class Reset:
    """Over the limit, starts again from a summary, for which a model reads the whole prompt from the cache."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._summary_tokens = summary_tokens(limit)
        self._starts: dict[bytes, int] = {}  # where the messages after the summary start, or 0; by request

    def __call__(self, request: RecordedRequest) -> Prompt:
        history = request.history
        start = max(self._last_start(request), history.opening_end)
        size = _opening_tokens(history) + history.tokens(start)
        side_calls = []
        if size > self._limit and start < history.newest_start:
            start = history.newest_start
            read = history.preamble.tokens + size - history.tokens(start)
            side_calls.append(Usage(read, cached=read, output=self._summary_tokens))

        blocks = _opening(request)
        marks = [len(blocks) - 1]
        self._starts[request.node] = 0
        if start > history.opening_end:
            self._starts[request.node] = start
            blocks.append(self._summary(start))
        return Prompt(blocks + request.blocks[start:], marks, side_calls)

    def _last_start(self, request: RecordedRequest) -> int:
        """Returns the start that was used for the longest known prefix of a request."""
        nodes = request.recorded.nodes[: len(request.history)]
        for node in reversed(nodes):
            if node in self._starts:
                return self._starts[node]
        return 0

    def _summary(self, end: int) -> Block:
        tokens = self._summary_tokens + FRAMING_TOKENS
        return Block(("summary", end), tokens, parts=1, text=b"")


def _opening(request: RecordedRequest) -> list[Block]:
    history = request.history
    opening = request.recorded.blocks[history.compaction_start : history.opening_end]
    return [request.preamble, *opening]


def _opening_tokens(history: History) -> int:
    return history.tokens(history.compaction_start, history.opening_end)


def _end_of_masks(history: History) -> int:
    answers = [step for step in history.steps if step.role == "assistant"]
    if len(answers) < UNMASKED_STEPS:
        return history.compaction_start
    return answers[-UNMASKED_STEPS].start


def _mask(request: RecordedRequest, index: int) -> Block:
    original = request.recorded.blocks[index]
    parts = request.history.parts(index)
    masked = [_masked_part(part) for part in parts]
    if masked == parts:
        return original
    tokens = tokens_of(masked, request.history.count)
    return block_of((_MASK, original.key), tokens, masked)


def _masked_part(part: Part) -> Part:
    if isinstance(part, Result):
        return part._replace(text=_MASK)
    return part
