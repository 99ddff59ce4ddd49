"""The token counts in a Codex rollout, and which request each belongs to."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from tierwise.commands.replay.traces import Reported, Tokens, Trace
from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.parts import SEALED_CHARS_PER_TOKEN
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage


class CodexUsage(Struct):
    input_tokens: Tokens = 0  # cached and written ones included
    cached_input_tokens: Tokens | None = None
    cache_write_input_tokens: Tokens = 0
    output_tokens: Tokens = 0  # reasoning included
    reasoning_output_tokens: Tokens | None = None


class Count(NamedTuple):
    usage: CodexUsage
    model: str
    position: int  # how many items had been logged before it
    follows_answer: bool

    def reported(self) -> Reported:
        own = self.usage
        cached = own.cached_input_tokens
        usage = Usage(own.input_tokens, cached or 0, own.cache_write_input_tokens, own.output_tokens)
        return Reported(usage._replace(reports_cache=cached is not None), self.model)


def with_counts(trace: Trace, counts: Sequence[Count]) -> Trace:
    """Returns a trace with what was reported of each request, and with its reasoning at the size reported."""
    by_end = _paired(list(trace.ends()), counts)
    items = list(trace.entries)
    for end, count in by_end.items():
        if count.usage.reasoning_output_tokens is not None:
            _size_reasoning(trace, items, end, count.usage.reasoning_output_tokens)
    reported = {end: count.reported() for end, count in by_end.items()}
    return replace(trace, body={"input": items}, reported=reported)


def _paired(ends: Sequence[int], counts: Sequence[Count]) -> dict[int, Count]:
    """Early versions log a count just before its answer, and later ones after it, or after its results."""
    if not counts or not ends:
        return {}
    come_before = counts[0].position <= ends[0] and not any(count.follows_answer for count in counts)
    by_end: dict[int, Count] = {}
    for count in counts:
        answers_so_far = bisect_left(ends, count.position)
        index = answers_so_far if come_before else answers_so_far - 1
        if 0 <= index < len(ends):
            by_end.setdefault(ends[index], count)
    return by_end


def _size_reasoning(trace: Trace, items: list[Json], start: int, tokens: int) -> None:
    """Neither the length of sealed reasoning nor its summary tells what it adds to later prompts."""
    for index in range(start, len(items)):
        item = items[index]
        if trace.api.role([item]) != "assistant":
            return
        if kind_of(item) == "reasoning":
            seal = "x" * (tokens * SEALED_CHARS_PER_TOKEN)
            items[index] = item | {"summary": [], "content": None, "encrypted_content": seal}
            tokens = 0
