"""Prompt caches. Providers differ only in where they look for an entry and where they store one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest

from tierwise.simulator.prompt import Block, Prompt, Usage

MINUTE = 60.0
HOUR = 60 * MINUTE

LOOK_BACK = 20  # earlier positions that are searched for an entry
_FIRST_BREAKPOINTS_READ = 2
_LAST_BREAKPOINTS_READ = 50
_BREAKPOINTS_STORED = 4
_TOOL_BLOCKS = ("tool_use", "tool_result")


@dataclass(frozen=True)
class Store:
    """An order to cache the prefix that ends with a block."""

    block: Block
    seconds: float


@dataclass(frozen=True)
class Access:
    """What one request does with the cache."""

    looks_at: list[Block]
    stores: list[Store]
    bills_writes: bool = True


Policy = Callable[[Prompt], Access]


def any_prefix(prompt: Prompt) -> Access:
    """Caches as earlier OpenAI models, Gemini and local servers do: the longest prefix seen lately hits."""
    stores = [Store(block, 10 * MINUTE) for block in prompt.blocks]
    return Access(prompt.blocks, stores, bills_writes=False)


def at_markers(prompt: Prompt) -> Access:
    """Caches as Anthropic does: only at `cache_control` markers, each of which looks back a short way."""
    looks_at = []
    stores = []
    for marker in prompt.markers():
        prefix = prompt.blocks[: marker.position + 1]
        looks_at += _look_back(prefix)
        seconds = HOUR if marker.ttl == "1h" else 5 * MINUTE
        stores.append(Store(prefix[-1], seconds))
    return Access(looks_at, stores)


def at_breakpoints(prompt: Prompt) -> Access:
    """Caches as GPT-5.6 and later do: at the newest input, and at a few explicit breakpoints."""
    options = prompt.body.get("prompt_cache_options") or {}
    explicit = [block for block in prompt.blocks if _is_breakpoint(block)]
    looks_at = explicit[:_FIRST_BREAKPOINTS_READ] + explicit[-_LAST_BREAKPOINTS_READ:]
    if options.get("mode") == "explicit":
        stored = explicit[-_BREAKPOINTS_STORED:]
    else:
        instructions, inputs = _input_ends(prompt.blocks)
        looks_at += instructions
        looks_at += inputs[-(LOOK_BACK + 1) :]
        newest = inputs[-1:] or instructions
        stored = explicit[-(_BREAKPOINTS_STORED - 1) :] + newest

    seconds = 30 * MINUTE
    if options.get("ttl") == "12h":
        seconds = 12 * HOUR
    stores = [Store(block, seconds) for block in stored]
    return Access(looks_at, stores)


def _is_breakpoint(block: Block) -> bool:
    return block.breakpoint and block.role != "assistant"


def _look_back(blocks: list[Block]) -> list[Block]:
    """Returns the blocks within reach of a marker on the last one. A run of calls or results is one position."""
    reached = []
    positions = 0
    later_kind = None
    for block in reversed(blocks):
        continues_run = block.kind == later_kind and later_kind in _TOOL_BLOCKS
        if not continues_run:
            positions += 1
        if positions > LOOK_BACK:
            break
        reached.append(block)
        later_kind = block.kind
    return reached


def _input_ends(blocks: list[Block]) -> tuple[list[Block], list[Block]]:
    """Returns the last block of the opening instructions, if any, and the last block of each input."""
    instructions: list[Block] = []
    inputs: list[Block] = []
    for block, following in zip_longest(blocks, blocks[1:]):
        if block.role in ("system", "developer") and not inputs:
            instructions = [block]
        if _ends_input(block, following):
            inputs.append(block)
    return instructions, inputs


def _ends_input(block: Block, following: Block | None) -> bool:
    """Tells whether a block ends a user's message or a group of tool results."""
    if block.role == "tool":
        return following is None or following.role != "tool"
    return block.role == "user" and block.closes_message


@dataclass(frozen=True)
class _Entry:
    last_used: float
    seconds: float


class PromptCache:
    """The prefixes that a provider holds, each until it has gone unused for its lifetime."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._entries: dict[str, _Entry] = {}  # by the prefix's hash

    def use(self, prompt: Prompt, policy: Policy, minimum: int) -> Usage:
        """Reads and writes the cache for one request. A prefix of under `minimum` tokens is not stored."""
        now = self._clock()
        access = policy(prompt)
        cached = self._read(access.looks_at, now)
        stored = self._write(access.stores, minimum, now)
        written = 0
        if access.bills_writes and stored > cached:
            written = stored - cached
        return Usage(prompt.tokens, cached, written)

    def clear(self) -> None:
        self._entries.clear()

    def _read(self, blocks: list[Block], now: float) -> int:
        """Returns the tokens in the longest of these prefixes that is cached."""
        alive = [block for block in blocks if self._is_alive(block, now)]
        if not alive:
            return 0
        hit = max(alive, key=lambda block: block.end)
        # Only the entry that hit is renewed: the pessimistic reading of the providers' documentation.
        entry = self._entries[hit.prefix]
        self._entries[hit.prefix] = replace(entry, last_used=now)
        return hit.end

    def _write(self, stores: list[Store], minimum: int, now: float) -> int:
        """Stores the prefixes that are long enough, and returns the tokens in the longest."""
        longest = 0
        for store in stores:
            block = store.block
            if block.end >= minimum:
                self._entries[block.prefix] = _Entry(now, store.seconds)
                longest = max(longest, block.end)
        return longest

    def _is_alive(self, block: Block, now: float) -> bool:
        entry = self._entries.get(block.prefix)
        if entry is None:
            return False
        return now < entry.last_used + entry.seconds
