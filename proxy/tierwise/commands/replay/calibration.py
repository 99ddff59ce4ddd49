"""Learns from the prompt sizes that a log reports how the provider counts, and how much the log leaves out."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tierwise.commands.replay.requests import RecordedHistory
from tierwise.commands.replay.traces import Trace
from tierwise_core.apis.replies import objects
from tierwise_core.common.exact_json import Json
from tierwise_core.planner.accounting import MEASURABLE, plausible_ratio

_FILLER = " x"  # one token


class Calibration(NamedTuple):
    token_ratio: float = 1.0  # the provider's tokens for each of ours
    unlogged: int = 0  # system text and tools that the log leaves out, in our tokens


class _Size(NamedTuple):
    ours: int  # our count of a request's messages
    theirs: int  # the provider's count of its whole prompt


def calibrate(recorded: RecordedHistory, token_ratio: float | None = None) -> Calibration:
    """Fits a line to our counts and the provider's: its slope is the ratio, and its start is what was not logged."""
    sizes = _sizes(recorded)
    if not sizes:
        return Calibration(token_ratio or 1.0)
    token_ratio = token_ratio or _slope(sizes)
    logged = recorded.history.preamble.tokens + sizes[0].ours
    unlogged = round(sizes[0].theirs / token_ratio) - logged
    return Calibration(round(token_ratio, 3), max(0, unlogged))


def _slope(sizes: Sequence[_Size]) -> float:
    first, *later = sizes
    slopes = []
    for size in later:
        growth = size.ours - first.ours
        if growth >= MEASURABLE:
            slopes.append((size.theirs - first.theirs) / growth)
    return plausible_ratio(statistics.median(slopes or [1.0]))


class Unlogged:
    """Follows what a log leaves out from one trace to the next.

    A log that begins in mid-conversation also lacks the messages before, until a compaction ends them.
    """

    def __init__(self, token_ratio: float) -> None:
        self._token_ratio = token_ratio
        self._known: list[tuple[list[Json], int]] = []  # how a trace opened, and what it lacked

    def of(self, trace: Trace, read: Callable[[Trace], RecordedHistory]) -> int:
        for opening, tokens in self._known:
            if trace.entries[: len(opening)] == opening:  # a branch of it
                return tokens
        last = self._known[-1][1] if self._known else None
        if not trace.sizes:
            return last or 0
        tokens = calibrate(read(trace), self._token_ratio).unlogged
        if last is not None and abs(tokens - last) < MEASURABLE:  # the same system text, which stays cached
            tokens = last
        self._known.append((trace.entries[: min(trace.sizes) + 1], tokens))
        return tokens


def with_unlogged(trace: Trace, tokens: int) -> Trace:
    """Returns a trace with filler for the system text and tools that its log leaves out, so that they are counted."""
    if not tokens:
        return trace
    filler = _FILLER * tokens
    if trace.api.name == "anthropic":
        system = [{"type": "text", "text": filler}, *_as_blocks(trace.body.get("system"))]
        return replace(trace, body=trace.body | {"system": system})

    # The other APIs take it as a first entry, which moves every other entry along by one.
    entries = [{"role": "system", "content": filler}, *trace.entries]
    return replace(
        trace,
        body=trace.body | {trace.api.history_field: entries},
        times=trace.times and [0.0, *trace.times],
        inherited=trace.inherited + 1,
        reported={end + 1: each for end, each in trace.reported.items()},
    )


def _as_blocks(system: object) -> list[Json]:
    if isinstance(system, str):
        return [{"type": "text", "text": system}]
    return objects(system)


def _sizes(recorded: RecordedHistory) -> list[_Size]:
    sizes = []
    for end, theirs in sorted(recorded.trace.sizes.items()):
        length = recorded.lengths.get(end)
        if length is not None:
            ours = recorded.tokens_read(length)
            sizes.append(_Size(ours, theirs))
    return sizes
