"""Turns a trace into the requests that its client made. The history is read once, and each request is a slice of it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from msgspec import structs

from tierwise.commands.replay.reported_cache import CacheLuck, luck_of
from tierwise.commands.replay.traces import UNREPORTED, Reported, Trace
from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.body import Body
from tierwise_core.apis.messages import Items
from tierwise_core.common.counting import FRAMING_TOKENS, tokens_of
from tierwise_core.common.exact_json import Bytes, Json
from tierwise_core.common.format1 import digest
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import MessageInfo, Part, Thinking
from tierwise_core.conversation.history import History, system_text
from tierwise_core.conversation.markers import CacheMarkers, marking, with_marker
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import View
from tierwise_core.recall.passages import readable_text


class Block(NamedTuple):
    """One message of a prompt, or all that stands before the first."""

    key: object  # equal where the provider would see the same
    tokens: int
    parts: int
    text: bytes  # what the model can read
    thinking: int = 0  # of its tokens
    is_users: bool = False


def block_of(key: object, tokens: int, parts: list[Part]) -> Block:
    text = readable_text(parts).encode(errors="replace")
    return Block(key, tokens, max(1, len(parts)), text)


def block_at(history: History, index: int) -> Block:
    info = history.info[index]
    parts = history.parts(index)
    thoughts = [part for part in parts if isinstance(part, Thinking)]
    thinking = tokens_of(thoughts, history.count) if thoughts else 0
    return block_of(info.content, info.tokens, parts)._replace(thinking=thinking, is_users=info.role == "user")


def without_old_reasoning(blocks: Sequence[Block]) -> list[Block]:
    """Returns a prompt as a provider reads it that leaves out the reasoning of all turns before the user's last."""
    turn_start = max((index for index, block in enumerate(blocks) if block.is_users), default=0)
    read = list(blocks)
    for index, block in enumerate(blocks[:turn_start]):
        if block.thinking:
            read[index] = block._replace(key=(block.key, "bare"), tokens=block.tokens - block.thinking, thinking=0)
    return read


@dataclass
class RecordedRequest:
    """One request that a client made: the start of a recorded history, and when it was sent."""

    history: History
    recorded: "RecordedHistory"
    now: float
    caching: CacheMarkers  # what the client does about the cache
    profile: Profile  # whose prices it pays
    reported: Reported
    luck: CacheLuck | None  # if the log shows how the cache fared, and that is to be followed

    @property
    def node(self) -> bytes:
        """A hash of the history, which is the same in every log that holds this request."""
        return self.recorded.nodes[len(self.history) - 1]

    @property
    def preamble(self) -> Block:
        preamble = self.history.preamble
        return Block(preamble.prefix, preamble.tokens, 1, self.recorded.system)

    @property
    def blocks(self) -> list[Block]:
        return self.recorded.blocks[: len(self.history)]

    @property
    def is_answered(self) -> bool:
        return len(self.history) < len(self.recorded.history)

    @property
    def answer(self) -> Items:
        if not self.is_answered:
            return []
        return self.recorded.history.items(len(self.history))

    @property
    def answer_parts(self) -> list[Part]:
        if not self.is_answered:
            return []
        return self.recorded.history.parts(len(self.history))

    @property
    def answer_tokens(self) -> int:
        """Our count of what the model wrote. The framing that an answer gets in later prompts is no output."""
        if not self.is_answered:
            return 0
        block = self.recorded.blocks[len(self.history)]
        return block.tokens - FRAMING_TOKENS * block.parts

    @cached_property
    def body(self) -> Body:
        """The request as its client would send it, with any cache marker on its last message."""
        history = self.history
        messages = self.recorded.unmarked_messages[: len(history)]
        field = self.caching.field
        if field and self.recorded.end_markers:
            [lifetime] = self.recorded.end_markers
            last = bytes(messages[-1])
            messages[-1] = with_marker(history.api, last, field, lifetime) or last
        return history.body.with_messages(messages)


class RecordedHistory:
    """The whole history of a trace, parsed once for all its requests."""

    def __init__(self, trace: Trace, reader: Reader, profile: Profile, scope: str) -> None:
        self.trace = trace
        self._profile = profile
        entries = trace.entries
        if not trace.sizes:
            entries = [_without_signatures(entry) for entry in entries]
        self._marked = marked = reader.read(trace.request(entries))
        self.end_markers = _end_markers(marked, profile)
        unmarked = [_with_markers(info, ()) for info in marked.info]
        self.history = History(marked.body, marked.preamble, unmarked, marked.count)
        root = digest(scope.encode(errors="replace"), trace.api.name.encode())
        self.nodes = self.history.chain(root)

    @cached_property
    def unmarked_messages(self) -> list[Bytes]:
        history = self._marked
        messages = list(history.messages)
        for index, info in enumerate(history.info):
            if info.markers:
                messages[index] = history.api.pack(history.items(index))
        return messages

    @cached_property
    def blocks(self) -> list[Block]:
        return [block_at(self.history, index) for index in range(len(self.history))]

    @property
    def drops_old_reasoning(self) -> bool:
        """OpenAI's models did so until those that also take cache markers."""
        profile = self._profile
        return self.trace.api.name == "responses" and not profile.markers and not profile.needs_reasoning

    def tokens_read(self, length: int) -> int:
        """Returns our count of what the provider reads of the first `length` messages."""
        if self.drops_old_reasoning:
            return sum(block.tokens for block in without_old_reasoning(self.blocks[:length]))
        return self.history.tokens(0, length)

    @cached_property
    def system(self) -> bytes:
        """The text that stands before the first message."""
        no_messages = _Slice(self, 0)
        return system_text(no_messages).encode(errors="replace")

    @cached_property
    def lengths(self) -> dict[int, int]:
        """Maps a number of the trace's entries to a number of messages, since a message may hold several."""
        history = self.history
        entries = len(history.body.head)
        lengths = {entries: 0}
        for length, message in enumerate(history.messages, 1):
            entries += len(history.api.items(message))
            lengths[entries] = length
        return lengths

    def requests(
        self, uses_times: bool, follows_cache: bool, profile_of: Callable[[str], Profile]
    ) -> Iterator[RecordedRequest]:
        """Yields each request in order, but for commands, which the proxy answers. Without times, all are at 0."""
        times = [0.0] * len(self.trace.entries)
        if uses_times and self.trace.times:
            times = list(accumulate(self.trace.times, max))  # a clock never runs backwards
        stored = 0  # the size of the last prompt that the log reports
        for end in self.trace.ends():
            length = self.lengths.get(end)
            if not length:
                continue
            history = _Slice(self, length)
            is_command = length in self.history.hidden or history.command
            if not is_command:
                caching = marking(history, View(), self._profile)
                reported = self.trace.reported.get(end, UNREPORTED)
                luck = luck_of(reported.usage, stored) if follows_cache else None
                stored = reported.usage.prompt or stored
                profile = profile_of(reported.model)
                yield RecordedRequest(history, self, times[end - 1], caching, profile, reported, luck)


class _Slice(History):
    """The start of a recorded history, which has parsed its messages already."""

    def __init__(self, recorded: RecordedHistory, length: int) -> None:
        self._whole = recorded.history
        body = copy.copy(self._whole.body)
        body.messages = body.messages[:length]
        info = self._whole.info[:length]
        if info:
            info[-1] = _with_markers(info[-1], recorded.end_markers)
        super().__init__(body, self._whole.preamble, info, self._whole.count)

    def parts(self, index: int) -> list[Part]:
        return self._whole.parts(index)


def _end_markers(history: History, profile: Profile) -> tuple[str, ...]:
    """Returns the lifetime of the cache marker that the client put on each request's last message, if it put one."""
    if history.body.value("cache_control") is not None:
        return ()  # the provider places it
    for info in reversed(history.info):
        if info.markers:
            return info.markers[-1:]
    # These providers cache nothing unasked, so their clients set a marker even if the log doesn't show it.
    if not history.api.caches_unasked or profile.markers == "cache_control":
        return history.preamble.markers[-1:] or ("",)
    return ()


def _with_markers(info: MessageInfo, markers: tuple[str, ...]) -> MessageInfo:
    if info.markers == markers:
        return info
    return structs.replace(info, markers=markers)


def _without_signatures(entry: Json) -> Json:
    """Blanks the signatures of an entry's thinking.

    Withheld thinking is sized by its signature, a guess that we claim no savings on unless reported sizes bear it out.
    """
    content = entry.get("content")
    if not isinstance(content, list):
        return entry
    blocks = []
    for block in content:
        if kind_of(block) == "thinking":
            block = block | {"signature": ""}
        blocks.append(block)
    return entry | {"content": blocks}
