"""The messages of one request, and what planning asks about them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tierwise_core.apis.body import Body
from tierwise_core.apis.requests import Items
from tierwise_core.common import format1, transcript
from tierwise_core.common.exact_json import dumps, loads
from tierwise_core.common.format1 import digest as digest
from tierwise_core.common.transcript import (
    Command,
    Count,
    MessageInfo,
    Part,
    Result,
    Step,
    Text,
)

_LOOK_BACK = 8  # messages, among which the newest answer nearly always is
_MOST_TOOLS = 120  # OpenAI takes 128


class Preamble(NamedTuple):
    """All that stands before the history: system text, tools, and the settings that the cache depends on."""

    identity: bytes
    tokens: int
    markers: tuple[str, ...]
    tool_names: frozenset[str]


class History:
    def __init__(self, body: Body, preamble: Preamble, info: list[MessageInfo], count: Count) -> None:
        self.body, self.preamble, self.info, self.count = body, preamble, info, count
        self.api, self.messages = body.api, body.messages
        self._parts: dict[int, list[Part]] = {}
        self._totals = [0, *accumulate([message.tokens for message in info])]

    def __len__(self) -> int:
        return len(self.info)

    def tokens(self, start: int = 0, end: int | None = None) -> int:
        return self._totals[len(self) if end is None else end] - self._totals[start]

    def items(self, index: int) -> Items:
        """A copy of a message that may be edited, without its cache markers."""
        items = self.api.items(self.messages[index])
        self.api.unmark(items)
        return items

    def parts(self, index: int) -> list[Part]:
        if (parts := self._parts.get(index)) is None:
            parts = [] if index in self.hidden else list(self.api.parts(self.items(index)))
            if transcript.is_observation(self.info, index):
                parts = [Result(part.at, part.text, "") if isinstance(part, Text) else part for part in parts]
            self._parts[index] = parts
        return parts

    def chain(self, root: bytes) -> list[bytes]:
        """For each message, a hash of it and all before it."""
        return format1.chain(root, [message.identity for message in self.info])

    @cached_property
    def command(self) -> Command | None:
        """What the newest message asks of us."""
        last = len(self) - 1
        return transcript.command_in(list(self.api.parts(self.items(last)))) if last in self.hidden else None

    @cached_property
    def hidden(self) -> set[int]:
        """Commands and our replies. One that a model has answered was never ours."""
        hidden: set[int] = set()
        for index in [index for index, info in enumerate(self.info) if info.is_command]:
            following = self.info[index + 1] if index + 1 < len(self) else None
            if following and following.is_reply:
                hidden |= {index, index + 1}
            elif following is None or following.role == "user":
                hidden.add(index)
        return hidden

    def lasts(self, step: Step) -> bool:
        """Whether a step must keep its shape at every tier."""
        return any(info.never_dropped or info.role == "system" for info in self.info[step.start : step.end])

    @cached_property
    def takes_tools(self) -> bool:
        """Whether we may add tools: the app has some, and there will be one answer, which passes through us."""
        value = self.body.value
        return 0 < len(self.preamble.tool_names) <= _MOST_TOOLS and value("n") in (None, 1) and not value("background")

    @cached_property
    def compaction_start(self) -> int:
        """Where the provider's last compaction stands. What is before it is neither counted nor touched."""
        return max([index for index, message in enumerate(self.info) if message.compaction], default=0)

    @cached_property
    def steps(self) -> list[Step]:
        return list(self._steps(self.compaction_start))

    def _steps(self, start: int) -> Iterator[Step]:
        return (step for step in transcript.steps(self.info, start, len(self)) if step.start not in self.hidden)

    @cached_property
    def opening_end(self) -> int:
        """The end of the user's opening request, which some clients send as several messages."""
        steps = self._steps(self.compaction_start)
        if self.compaction_start or (self.info and self.info[0].compaction):
            return next(steps).end
        asked = False
        for step in steps:
            if asked and step.role == "assistant":
                return step.start
            asked |= step.role == "user"
        return len(self) if asked else 0

    @cached_property
    def newest_start(self) -> int:
        """The start of what the model has yet to read, with the calls that it answers."""
        recent = transcript.last_break(self.info, self.compaction_start, len(self) - _LOOK_BACK)
        last = _last_answer(self._steps(recent)) or _last_answer(self.steps)
        if last is None:
            return self.opening_end
        is_over = last.end - last.start == 1 and last.end < len(self) and not self.info[last.start].opens
        return max(self.opening_end, last.end if is_over else last.start)


def _last_answer(steps: Iterable[Step]) -> Step | None:
    return next((step for step in reversed(list(steps)) if step.role == "assistant"), None)


def preamble_json(body: Body) -> bytes:
    fields = {name: body.fields[name] for name in body.api.prefix_fields if name in body.fields}
    return dumps({**fields, "head": body.head})


def system_text(history: History) -> str:
    """All that the app, and not the user, has told the model."""
    later = (
        part.text for index, info in enumerate(history.info) if info.role == "system" for part in history.parts(index)
    )
    return "\n".join([*transcript.strings(loads(preamble_json(history.body))), *later])
