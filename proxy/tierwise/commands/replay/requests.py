"""A trace as the requests that its client made. The history is read once, and each request is a slice of it."""

import copy
import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from msgspec import structs

from tierwise.commands.replay.traces import Trace
from tierwise_core.apis.requests import kind_of
from tierwise_core.common.exact_json import Json
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Part
from tierwise_core.conversation.history import History, Preamble, digest, system_text
from tierwise_core.conversation.reader import Reader
from tierwise_core.planner.accounting import MEASURABLE, plausible_scale
from tierwise_core.tiers.glossary import readable_text


class Block(NamedTuple):
    """One message of a prompt, or all that stands before the first."""

    key: object  # equal where the provider would see the same
    tokens: int
    parts: int
    text: bytes  # what the model can read


class Calibration(NamedTuple):
    """What a log's reported sizes tell of its requests."""

    scale: float = 1.0  # the provider's tokens for each of ours
    unlogged: int = 0  # system text and tools that the log leaves out, in our tokens


class Request(NamedTuple):
    history: History
    whole: "Whole"
    now: float

    @property
    def node(self) -> bytes:
        return self.whole.nodes[len(self.history) - 1]

    @property
    def blocks(self) -> list[Block]:
        return self.whole.blocks[: len(self.history)]

    @property
    def output(self) -> int:
        return sum(info.tokens for info in self.whole.history.info[len(self.history) :][:1])


class Whole:
    def __init__(self, trace: Trace, reader: Reader, model: str, profile: Profile, scope: str) -> None:
        self.trace = trace = replace(trace, body=trace.body | {"model": model})
        read = reader.read(trace.request(trace.entries if trace.sizes else list(map(_unsigned, trace.entries))))
        own = [life for info in read.info for life in info.markers]
        # These providers cache nothing unasked, so their clients mark the last message.
        is_marked = own or trace.api.name == "anthropic" or profile.markers == "cache_control"
        lives = (*own[-1:], *read.preamble.markers[-1:], "")
        self.markers = lives[:1] if is_marked and read.body.value("cache_control") is None else ()
        unmarked = [structs.replace(info, markers=()) if info.markers else info for info in read.info]
        self.history = History(read.body, read.preamble, unmarked, read.count)
        self.nodes = self.history.chain(digest(scope.encode(errors="replace"), trace.api.name.encode()))

    @cached_property
    def blocks(self) -> list[Block]:
        history = self.history
        return [block_of(info.content, info.tokens, history.parts(at)) for at, info in enumerate(history.info)]

    @cached_property
    def system(self) -> bytes:
        return system_text(_Slice(self, self.history.preamble, 0)).encode(errors="replace")

    @cached_property
    def lengths(self) -> dict[int, int]:
        """A number of entries as a number of messages, which may hold several."""
        history = self.history
        sizes = (len(history.api.items(raw)) for raw in history.messages)
        return {entries: length for length, entries in enumerate(accumulate(sizes, initial=len(history.body.head)))}

    def calibration(self) -> Calibration:
        """Fits a line to our counts and the provider's."""
        history, sizes = self.history, sorted(self.trace.sizes.items())
        points = [(history.tokens(0, self.lengths[end]), theirs) for end, theirs in sizes if end in self.lengths]
        if not points:
            return Calibration()
        (ours, theirs), *later = points
        slopes = [(y - theirs) / (x - ours) for x, y in later if x - ours >= MEASURABLE]
        scale = plausible_scale(statistics.median(slopes or [1.0]))
        return Calibration(round(scale, 3), max(0, round(theirs / scale) - ours - history.preamble.tokens))

    def requests(self, unlogged: int, uses_times: bool) -> Iterator[Request]:
        preamble = self.history.preamble._replace(tokens=self.history.preamble.tokens + unlogged)
        times = list(accumulate(self.trace.times, max)) if self.trace.times and uses_times else None
        for end in self.trace.ends():
            # A command to the proxy never reached a model.
            if (length := self.lengths.get(end)) and length not in self.history.hidden:
                yield Request(_Slice(self, preamble, length), self, times[end - 1] if times else 0.0)


class _Slice(History):
    """The start of a whole history, which has parsed its messages already."""

    def __init__(self, whole: Whole, preamble: Preamble, length: int) -> None:
        self._whole = whole.history
        body, info = copy.copy(self._whole.body), self._whole.info[:length]
        body.messages = body.messages[:length]
        if whole.markers and info:
            info[-1] = structs.replace(info[-1], markers=whole.markers)
        super().__init__(body, preamble, info, self._whole.count)

    def parts(self, index: int) -> list[Part]:
        return self._whole.parts(index)


def _unsigned(entry: Json) -> Json:
    """Withheld thinking is sized by its signature, a guess that we claim no savings on unless sizes bear it out."""
    if not isinstance(content := entry.get("content"), list):
        return entry
    return entry | {
        "content": [block | {"signature": ""} if kind_of(block) == "thinking" else block for block in content]
    }


def block_of(key: object, tokens: int, parts: list[Part]) -> Block:
    return Block(key, tokens, max(1, len(parts)), readable_text(parts).encode(errors="replace"))
