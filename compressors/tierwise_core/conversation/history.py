"""The messages of one request, and what planning asks about them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple

from msgspec import structs

from tierwise_core.apis.body import Body
from tierwise_core.apis.messages import Items
from tierwise_core.common import format1, transcript
from tierwise_core.common.exact_json import dumps, loads
from tierwise_core.common.transcript import (
    Command,
    Count,
    MessageInfo,
    Part,
    Result,
    Step,
    Text,
)
from tierwise_core.common.working_set import WorkingSet
from tierwise_core.conversation import typed_commands

_LOOK_BACK = 8  # messages, among which the newest answer nearly always is
_FEWEST_TOOLS = 2  # of ours that are of use: one searches and one reads
_RUN = 32  # messages, whose hashes are remembered together

_chains: WorkingSet[tuple[bytes, tuple[bytes, ...]], list[bytes]] = WorkingSet(1024, 4096)  # runs, of 4 KB each


class Preamble(NamedTuple):
    """All that stands before the history: system text, tools, and the settings that the cache depends on."""

    identity: bytes
    tokens: int
    markers: tuple[str, ...]
    tool_names: frozenset[str]
    prefix: bytes  # the identity of the part that the provider caches, which a state records
    text_key: bytes  # a hash of the system text alone, without its clock

    def continues(self, recorded: bytes) -> bool:
        """Says whether the cache of an earlier request still serves. Older releases recorded the whole identity."""
        return recorded in (self.prefix, self.identity)


class History:
    """A request's messages, with what is known about each. Only those that are asked for are parsed."""

    def __init__(
        self,
        body: Body,
        preamble: Preamble,
        info: list[MessageInfo],
        count: Count,
        takes_commands: bool = True,
    ) -> None:
        self.body = body
        self.api = body.api
        self.messages = body.messages
        self.preamble = preamble
        self.info = info
        self.count = count
        self._takes_commands = takes_commands
        self._parts: dict[int, list[Part]] = {}
        sizes = [message.tokens for message in info]
        self._tokens_before = list(accumulate(sizes, initial=0))

    def __len__(self) -> int:
        return len(self.info)

    def tokens(self, start: int = 0, end: int | None = None) -> int:
        """Returns the tokens of the messages from `start` up to `end`, as the client sent them."""
        if end is None:
            end = len(self.info)
        return self._tokens_before[end] - self._tokens_before[start]

    def heavier_by(self, tokens: Mapping[int, int]) -> "History":
        """Returns the history with more tokens for the messages at some indexes, beyond what their bytes show."""
        if not tokens:
            return self
        info = list(self.info)
        for index, more in tokens.items():
            info[index] = structs.replace(info[index], tokens=info[index].tokens + more)
        return History(self.body, self.preamble, info, self.count, self._takes_commands)

    def items(self, index: int) -> Items:
        """Returns a copy of a message that may be edited, without its cache markers."""
        items = self.api.items(self.messages[index])
        self.api.unmark(items)
        return items

    def parts(self, index: int) -> list[Part]:
        """Returns the parts of a message as the model should take them. A hidden message has none."""
        if index not in self._parts:
            self._parts[index] = self._read_parts(index)
        return self._parts[index]

    def _read_parts(self, index: int) -> list[Part]:
        if index in self.hidden:
            return []
        if self.api.pairs_by_name and index > 0 and self.info[index].role == "tool":
            return list(self.api.parts_after(self.items(index - 1), self.items(index)))
        parts = self.api.parts(self.items(index))
        if transcript.is_observation(self.info, index):
            return [_as_result(part) for part in parts]
        return list(parts)

    def chain(self, root: bytes, first: int = 0, end: int | None = None) -> list[bytes]:
        """Returns, for each message from `first` up to `end`, a hash of it and of those before it."""
        identities = [message.identity for message in self.info[first:end]]
        nodes = [root]
        for start in range(0, len(identities), _RUN):
            run = tuple(identities[start : start + _RUN])
            nodes += _chain_of_run(nodes[-1], run)
        return nodes[1:]

    @cached_property
    def marked(self) -> dict[int, tuple[str, ...]]:
        """The lifetimes of the client's cache markers, by the index of each message that has any."""
        return {index: message.markers for index, message in enumerate(self.info) if message.markers}

    @cached_property
    def has_sources(self) -> bool:
        """Whether any message holds something that an answer can cite by its number."""
        return self.api.citations is not None and any(message.sources for message in self.info)

    @cached_property
    def command(self) -> Command | None:
        """The command that the newest message gives us, if it is one."""
        last = len(self) - 1
        return self._command_at(last) if last in self.hidden else None

    @cached_property
    def hidden(self) -> set[int]:
        """The indexes of commands and of our replies to them. A command that a model has answered was never ours."""
        commands = [index for index, message in enumerate(self.info) if message.is_command]
        hidden: set[int] = set()
        for index in commands:
            following = index + 1
            if following == len(self) or self.info[following].role == "user":
                if self._is_for_us(index):
                    hidden.add(index)
            elif self.info[following].is_reply:
                hidden.update((index, following))
        return hidden

    def _command_at(self, index: int) -> Command | None:
        parts = self.api.parts(self.items(index))
        return transcript.command_in(list(parts))

    def _is_for_us(self, index: int) -> bool:
        command = self._command_at(index) if self._takes_commands else None
        if command is None or not typed_commands.makes_sense(command, islice(self.info, index)):
            return False
        return command.name not in self._apps_commands

    @cached_property
    def _apps_commands(self) -> set[str]:
        return typed_commands.named_in(system_text(self))

    def lasts(self, step: Step) -> bool:
        """Says whether a step must keep its shape at every tier."""
        messages = self.info[step.start : step.end]
        is_fixed = any(message.never_dropped or message.role == "system" for message in messages)
        return is_fixed or self.follows_reference(step)

    def follows_reference(self, step: Step) -> bool:
        """Says whether a step may answer or complete an item that only the provider has, and so must stay as it is."""
        if step.role not in ("assistant", "tool"):
            return False
        before = step.start - 1
        while step.role == "tool" and before >= 0 and self.info[before].role == "tool":
            before -= 1
        return before >= 0 and self.info[before].refers

    @cached_property
    def takes_tools(self) -> bool:
        """Whether we may add tools: the app has some, and there will be one answer, which passes through us."""
        has_room = self.tool_room is None or self.tool_room >= _FEWEST_TOOLS
        return bool(self.preamble.tool_names) and has_room and self.body.gets_one_answer

    @cached_property
    def tool_room(self) -> int | None:
        """How many more tools the vendor takes. An app that is past its limit already has a server without it."""
        tool_count = len(self.preamble.tool_names)
        limit = self.api.most_tools
        return None if limit is None or tool_count > limit else limit - tool_count

    @cached_property
    def compaction_start(self) -> int:
        """The index of the provider's last compaction, or 0. What is before it is neither counted nor touched."""
        compactions = [index for index, message in enumerate(self.info) if message.compaction]
        return max(compactions, default=0)

    @cached_property
    def steps(self) -> list[Step]:
        """The steps that the model reads, which leaves out those that are compacted or hidden."""
        return list(self._steps_from(self.compaction_start))

    def has_answers(self, count: int, start: int = 0) -> bool:
        """Says whether `count` answers or more begin from `start` on, without grouping every message into steps."""
        earlier = transcript.last_break(self.info, self.compaction_start, min(start, len(self) - 1))
        answers = (step for step in self._steps_from(earlier) if step.role == "assistant" and step.start >= start)
        return len(list(islice(answers, count))) == count

    def _steps_from(self, start: int) -> Iterator[Step]:
        for step in transcript.steps(self.info, start, len(self)):
            if step.start not in self.hidden:
                yield step

    @cached_property
    def opening_end(self) -> int:
        """The end of the user's opening request, which some clients send as several messages."""
        if not self.info:
            return 0
        steps = self._steps_from(self.compaction_start)
        if self.info[self.compaction_start].compaction:
            return next(steps).end
        has_asked = False
        for step in steps:
            if step.role == "user":
                has_asked = True
            elif step.role == "assistant" and has_asked:
                return step.start
        return len(self) if has_asked else 0

    @cached_property
    def newest_start(self) -> int:
        """The start of what the model has yet to read. If that is results, it includes the calls that they answer."""
        recent = transcript.last_break(self.info, self.compaction_start, len(self) - _LOOK_BACK)
        answer = _last_answer(self._steps_from(recent))
        if answer is None:
            answer = _last_answer(self.steps)
        if answer is None:
            return self.opening_end
        if self._is_finished(answer):
            return max(self.opening_end, answer.end)
        return max(self.opening_end, answer.start)

    def _is_finished(self, answer: Step) -> bool:
        """Says whether an answer has no results, awaits none, and is followed by another message."""
        has_results = answer.end - answer.start > 1
        if has_results or self.info[answer.start].opens:
            return False
        return answer.end < len(self)


def _chain_of_run(parent: bytes, identities: tuple[bytes, ...]) -> list[bytes]:
    """Hashes a run of messages once, since each request of a conversation repeats all but the last run."""
    key = parent, identities
    return _chains.get(key) or _chains.put(key, format1.chain(parent, identities))


def _as_result(part: Part) -> Part:
    if isinstance(part, Text):
        return Result(part.at, part.text, call_id="")
    return part


def _last_answer(steps: Iterable[Step]) -> Step | None:
    for step in reversed(list(steps)):
        if step.role == "assistant":
            return step
    return None


def preamble_json(body: Body) -> bytes:
    """Packs all that stands before the history into one JSON object, as it is hashed and archived."""
    fields: dict[str, object] = {}
    if body.model and "model" not in body.fields:  # the path names it
        fields["model"] = body.model
    for name in body.api.prefix_fields:
        if name in body.fields:
            fields[name] = body.fields[name]
    fields["head"] = body.head
    return dumps(fields)


def system_text(history: History) -> str:
    """Returns all that the app, and not the user, has told the model."""
    preamble = loads(preamble_json(history.body))
    texts = list(transcript.strings(preamble))
    for index, message in enumerate(history.info):
        if message.role == "system":
            texts += [part.text for part in history.api.parts(history.items(index))]
    return "\n".join(texts)
