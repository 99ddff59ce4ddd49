"""Rules for `cache_control`, which are the same in Messages and in Chat through OpenRouter."""

from collections.abc import Iterator
from itertools import pairwise

from tierwise.simulator.cache import markers
from tierwise.simulator.prompt import Prompt
from tierwise.simulator.signatures import THINKING_TYPES


def at_most_four(prompt: Prompt) -> Iterator[str]:
    if (count := len(markers(prompt))) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {count}."


def long_lived_first(prompt: Prompt) -> Iterator[str]:
    lifetimes = [(index, marker.get("ttl", "5m")) for index, marker in markers(prompt)]
    for (index, earlier), (next_index, later) in pairwise(lifetimes):
        if (earlier, later) == ("5m", "1h"):
            yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
        elif index == next_index and earlier != later:
            yield "the top-level cache_control has a different ttl from the last block's"


def none_on_thinking(prompt: Prompt) -> Iterator[str]:
    for block in prompt.blocks:
        if block.cache_control and block.kind in THINKING_TYPES:
            yield f"{block.kind}.cache_control: Extra inputs are not permitted"


COMMON = (at_most_four, long_lived_first, none_on_thinking)
