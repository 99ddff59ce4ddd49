"""Prompt caches. Providers differ only in where they look for an entry and where they store one."""

from collections.abc import Callable
from dataclasses import dataclass

from tierwise.simulator.prompt import Block, Json, Prompt, Usage

LOOK_BACK = 20
MINUTE = 60.0


@dataclass(frozen=True)
class Access:
    looks_at: list[Block]
    stores: list[tuple[Block, float]]
    """Each with its lifetime in seconds."""
    bills_writes: bool = True


Policy = Callable[[Prompt], Access]


def any_prefix(prompt: Prompt) -> Access:
    """Earlier OpenAI models, Gemini and local servers: the longest prefix seen lately hits."""
    return Access(prompt.blocks, [(block, 10 * MINUTE) for block in prompt.blocks], bills_writes=False)


def at_markers(prompt: Prompt) -> Access:
    """Anthropic: entries only at `cache_control` markers, each of which looks back a short way."""
    looks_at, stores = [], []
    for index, marker in markers(prompt):
        looks_at += _look_back(prompt.blocks[: index + 1])
        stores.append((prompt.blocks[index], 60 * MINUTE if marker.get("ttl") == "1h" else 5 * MINUTE))
    return Access(looks_at, stores)


def at_breakpoints(prompt: Prompt) -> Access:
    """GPT-5.6 and later: one implicit entry at the newest input, and a few at explicit breakpoints."""
    options = prompt.body.get("prompt_cache_options") or {}
    explicit = [block for block in prompt.blocks if block.breakpoint and block.role != "assistant"]
    looks_at, stores = explicit[:2] + explicit[-50:], explicit[-4:]
    if options.get("mode") != "explicit":
        opening, ends = _input_ends(prompt.blocks)
        looks_at += opening + ends[-LOOK_BACK - 1 :]
        stores = explicit[-3:] + (opening + ends)[-1:]
    lifetime = 12 * 60 * MINUTE if options.get("ttl") == "12h" else 30 * MINUTE
    return Access(looks_at, [(block, lifetime) for block in stores])


def markers(prompt: Prompt) -> list[tuple[int, Json]]:
    """Each `cache_control` with the index of its block. The top-level one marks the last block."""
    found = [(index, block.cache_control) for index, block in enumerate(prompt.blocks) if block.cache_control]
    if prompt.body.get("cache_control") and prompt.blocks:
        found.append((len(prompt.blocks) - 1, prompt.body["cache_control"]))
    return found


def _look_back(blocks: list[Block]) -> list[Block]:
    seen: list[Block] = []
    positions = 0
    for block in reversed(blocks):
        in_run = bool(seen) and block.kind == seen[-1].kind and block.kind in ("tool_use", "tool_result")
        positions += not in_run
        if positions > LOOK_BACK:
            break
        seen.append(block)
    return seen


def _input_ends(blocks: list[Block]) -> tuple[list[Block], list[Block]]:
    """The end of the opening instructions, and the ends of user messages and of groups of tool results."""
    opening: list[Block] = []
    ends: list[Block] = []
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        if block.role in ("system", "developer") and not ends:
            opening = [block]
        ends_results = block.role == "tool" and (following is None or following.role != "tool")
        if ends_results or (block.role == "user" and block.closes_message):
            ends.append(block)
    return opening, ends


class PromptCache:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._entries: dict[str, tuple[float, float]] = {}  # prefix: (last used, lifetime)

    def use(self, prompt: Prompt, policy: Policy, minimum: int) -> Usage:
        now, access = self._clock(), policy(prompt)
        alive = [block for block in access.looks_at if self._is_alive(block, now)]
        cached = 0
        if alive:
            # Only the entry that hit is renewed: the pessimistic reading of the providers' documentation.
            hit = max(alive, key=lambda block: block.end)
            self._entries[hit.prefix] = (now, self._entries[hit.prefix][1])
            cached = hit.end
        stored = cached
        for block, lifetime in access.stores:
            if block.end >= minimum:
                self._entries[block.prefix] = (now, lifetime)
                stored = max(stored, block.end)
        return Usage(prompt.tokens, cached, stored - cached if access.bills_writes else 0)

    def clear(self) -> None:
        self._entries.clear()

    def _is_alive(self, block: Block, now: float) -> bool:
        used, lifetime = self._entries.get(block.prefix, (now, 0))
        return now < used + lifetime
