"""Rules for `cache_control`, which are the same in Messages and in Chat through OpenRouter."""

from collections.abc import Iterator
from itertools import pairwise

from tierwise.simulator.prompt import Prompt
from tierwise.simulator.signatures import THINKING_TYPES


def at_most_four(prompt: Prompt) -> Iterator[str]:
    count = len(prompt.markers())
    if count > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {count}."


def long_lived_first(prompt: Prompt) -> Iterator[str]:
    markers = prompt.markers()
    lifetimes = [marker.ttl for marker in markers]
    if ("5m", "1h") in pairwise(lifetimes):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"


def one_lifetime_for_each_block(prompt: Prompt) -> Iterator[str]:
    for earlier, later in pairwise(prompt.markers()):
        if earlier.position == later.position and earlier.ttl != later.ttl:
            yield "the top-level cache_control has a different ttl from the last block's"


def none_on_thinking(prompt: Prompt) -> Iterator[str]:
    for block in prompt.blocks:
        if block.cache_control and block.kind in THINKING_TYPES:
            yield f"{block.kind}.cache_control: Extra inputs are not permitted"


def none_on_deferred_tools(prompt: Prompt) -> Iterator[str]:
    for tool in prompt.body.get("tools") or []:
        if tool.get("defer_loading") and tool.get("cache_control"):
            yield "A tool with defer_loading cannot have cache_control."


COMMON = (at_most_four, long_lived_first, one_lifetime_for_each_block, none_on_thinking, none_on_deferred_tools)
