"""Messages, their parts and steps: the same for every API."""

import re
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from msgspec import Struct

Role = Literal["user", "assistant", "tool", "system"]
Path = tuple[str | int, ...]  # where a part sits in its message's list of wire items
Count = Callable[[str], int]  # the tokens in a text

REPLY_PREFIX = "[Tierwise]"
CLIENT_NOTE = re.compile(r"\s*<[\w-]+>")  # reminders and the like, which a client adds in the user's name
_COMMAND = re.compile(r"\s*/(summarize|compact|context)(?!\S)")


class Text(NamedTuple):
    at: Path
    text: str


class Thinking(NamedTuple):
    at: Path
    text: str
    sealed_tokens: int = 0  # billed, but encrypted


class Call(NamedTuple):
    at: Path
    text: str  # the arguments: JSON, or free text for a custom tool
    id: str
    name: str
    free_text: bool = False


class Result(NamedTuple):
    at: Path
    text: str
    call_id: str
    failed: bool = False


class Media(NamedTuple):
    at: Path
    kind: str
    text: str = ""


class Opaque(NamedTuple):
    """Something that we never edit. It leaves only with its whole step, and a lasting one never does."""

    at: Path
    text: str
    kind: str
    never_dropped: bool = False


class Outcome(NamedTuple):
    """Our answer to a call."""

    text: str
    failed: bool = False
    empty: bool = False
    media: tuple[Any, ...] = ()  # blocks, as they were on the wire


Part = Text | Thinking | Call | Result | Media | Opaque


class MessageInfo(Struct, frozen=True, gc=False):
    """What planning needs to know of a message. Worked out once, so that old messages are not parsed again."""

    identity: bytes  # ignores what clients vary between requests
    content: bytes  # ignores only cache markers and layout
    role: Role
    tokens: int
    blocks: int
    markers: tuple[str, ...]  # the lifetime of each cache marker
    thinks: bool
    never_dropped: bool
    acts_in_text: bool  # an answer that ends in a command for an agent without tool calls
    looks_like_output: bool
    compaction: bool  # the provider reads nothing before this message, or binds it to what it replaced
    opens: tuple[str, ...]  # calls whose results may come later than the next messages
    closes: tuple[str, ...]
    needs_reasoning_item: bool  # its ids may tie it to the reasoning of the answer before
    refers: bool  # to an item that only the provider has
    result: bytes  # a hash of its longest result, if that is long, by which a re-read is known
    is_command: bool
    is_reply: bool  # of ours


class Command(Struct, frozen=True):
    name: Literal["summarize", "compact", "context"]
    instructions: str = ""


def command_in(parts: Sequence[Part]) -> Command | None:
    """What a user's message asks of us, if that is all that the user typed."""
    typed = [part for part in parts if not (isinstance(part, Text) and CLIENT_NOTE.match(part.text))]
    found: Any = len(typed) == 1 and isinstance(typed[0], Text) and _COMMAND.match(typed[0].text)
    return Command(found[1], typed[0].text[found.end() :].strip()) if found else None


class Step(NamedTuple):
    """What is never split: one user or system message, or one answer with its results."""

    start: int
    end: int
    role: Role


def steps(info: Sequence[MessageInfo], start: int, end: int) -> Iterator[Step]:
    while start < end:
        first, stop = info[start], start + 1
        waiting = set(first.opens)
        while stop < end and first.role == "assistant" and _belongs(info, stop, waiting):
            waiting.difference_update(info[stop].closes)
            waiting.update(info[stop].opens)
            stop += 1
        yield Step(start, stop, first.role)
        start = stop


def last_break(info: Sequence[MessageInfo], start: int, end: int) -> int:
    """A late place before `end` where a step surely starts, found without going through them all."""
    if not any(map(attrgetter("opens"), info)):
        return next((index for index in range(end, start, -1) if info[index].role == "assistant"), start)
    is_break = (
        index for index in range(end, start, -1) if info[index].role == "assistant" and info[index - 1].role == "user"
    )
    return next(is_break, start)


def _belongs(info: Sequence[MessageInfo], index: int, waiting: set[str]) -> bool:
    """Whether a message is part of the step before it, which still waits for the results of some calls."""
    role = info[index].role
    if role == "tool" or is_observation(info, index):
        return True
    if role == "assistant" or not waiting:
        return bool(waiting)
    for later in range(index + 1, len(info)):  # some clients speak between a call and its result
        if info[later].role in ("assistant", "tool"):
            return not waiting.isdisjoint(info[later].closes)
    return False


def is_observation(info: Sequence[MessageInfo], index: int) -> bool:
    """Whether a user message is really a tool's output, sent by an agent that doesn't use tool calls."""
    return index > 0 and info[index].looks_like_output and info[index - 1].acts_in_text


def message_id(index: int) -> str:
    return f"m{index + 1}"


def span_id(start: int, end: int) -> str:
    return message_id(start) if end - start == 1 else f"{message_id(start)}-{message_id(end - 1)}"


def value_at(items: Any, at: Path) -> Any:
    for key in at:
        items = items[key]
    return items


def strings(value: Any) -> Iterator[str]:
    """Every string value inside parsed JSON."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)
