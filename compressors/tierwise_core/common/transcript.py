"""Messages, their parts and their steps, in a form that is the same for every API."""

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
_MOST_MESSAGES_IN_ANSWER = 128  # this bounds the look ahead, in a history of nothing but answers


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
    by_place: bool = False  # it has no id, so `id` only says where it stands in its answer


class Result(NamedTuple):
    at: Path
    text: str
    call_id: str
    failed: bool = False


class File(NamedTuple):
    """A picture, document or sound that a part holds in base64."""

    kind: str
    size: int  # in bytes, once decoded
    pdf: str = ""  # the base64, if it is a PDF; no other kind is opened, so no other is kept


SEARCH_RESULT = "search_result"  # a kind of media that is all text, and is fetched again as text


class Media(NamedTuple):
    at: Path
    kind: str
    text: str = ""  # of a document that is given as text
    files: tuple[File, ...] = ()


class Opaque(NamedTuple):
    """A part that we never edit. It leaves the view only with its whole step, or never if it is `never_dropped`."""

    at: Path
    text: str
    kind: str
    never_dropped: bool = False
    sealed_tokens: int = 0  # billed, but encrypted
    files: tuple[File, ...] = ()


class Outcome(NamedTuple):
    """Our answer to a call of one of our tools."""

    text: str
    failed: bool = False
    empty: bool = False
    media: tuple[Any, ...] = ()  # blocks, as they were on the wire
    media_tokens: int = 0


class Source(NamedTuple):
    """Something that an answer can cite by its number. Each kind is numbered by itself, through the whole request."""

    kind: str
    identity: bytes  # the same for every copy


Part = Text | Thinking | Call | Result | Media | Opaque


class MessageInfo(Struct, frozen=True, gc=False):
    """What planning needs to know of a message. It is worked out once, so that old messages are not parsed again."""

    identity: bytes  # a hash that ignores what clients vary between requests
    content: bytes  # a hash that ignores only cache markers and layout
    role: Role
    tokens: int
    blocks: int
    markers: tuple[str, ...]  # the lifetime of each cache marker
    thinks: bool
    never_dropped: bool
    acts_in_text: bool  # an answer that ends in a command for an agent without tool calls
    looks_like_output: bool  # a user message that starts as a tool's output would
    compaction: bool  # the provider reads nothing before this message, or binds it to what it replaced
    opens: tuple[str, ...]  # calls whose results may come later than the next messages
    closes: tuple[str, ...]  # calls whose results are in this message
    needs_reasoning_item: bool  # its ids may tie it to the reasoning of the answer before
    refers: bool  # it points to an item that only the provider has
    is_command: bool  # the user typed one of our commands
    is_reply: bool  # it is our reply to a command
    sources: tuple[Source, ...]  # that an answer can cite


class Command(Struct, frozen=True):
    name: Literal["summarize", "compact", "context"]
    instructions: str = ""


def command_in(parts: Sequence[Part]) -> Command | None:
    """Returns the command in a user's message, if the command is all that the user typed."""
    typed = [part for part in parts if not _is_client_note(part)]
    if len(typed) != 1 or not isinstance(typed[0], Text):
        return None
    text = typed[0].text
    found = _COMMAND.match(text)
    if not found:
        return None
    name: Any = found[1]  # the pattern allows only the three names
    instructions = text[found.end() :].strip()
    return Command(name, instructions)


def _is_client_note(part: Part) -> bool:
    return isinstance(part, Text) and CLIENT_NOTE.match(part.text) is not None


class Step(NamedTuple):
    """Messages that are never split: one user or system message, or one answer with its results."""

    start: int
    end: int
    role: Role


def steps(messages: Sequence[MessageInfo], start: int, end: int) -> Iterator[Step]:
    """Groups the messages from `start` to `end` into steps."""
    while start < end:
        role = messages[start].role
        stop = start + 1
        if role == "assistant":
            stop = _end_of_answer(messages, start, end)
        yield Step(start, stop, role)
        start = stop


def _end_of_answer(messages: Sequence[MessageInfo], start: int, end: int) -> int:
    """Finds where the step of the answer at `start` ends, which is after the results of its calls."""
    waiting = set(messages[start].opens)
    stop = start + 1
    while stop < end and _continues_step(messages, stop, waiting):
        message = messages[stop]
        waiting.difference_update(message.closes)
        waiting.update(message.opens)
        stop += 1
    return stop


def _continues_step(messages: Sequence[MessageInfo], index: int, waiting: set[str]) -> bool:
    """Says whether a message is part of the step before it, in which the `waiting` calls have no result yet."""
    role = messages[index].role
    if role == "tool" or is_observation(messages, index):
        return True
    if _goes_on_calling(messages, index):
        return True
    if not waiting:
        return False
    if role == "assistant":
        return True
    # Some clients speak between a call and its result.
    for position in range(index + 1, len(messages)):
        later = messages[position]
        if later.role in ("assistant", "tool"):
            return not waiting.isdisjoint(later.closes)
    return False


def _goes_on_calling(messages: Sequence[MessageInfo], index: int) -> bool:
    """Says whether a message continues an answer that gets results. Any of that answer's messages may hold a call."""
    if messages[index - 1].role != "assistant":
        return False
    for message in messages[index : index + _MOST_MESSAGES_IN_ANSWER]:
        if message.role != "assistant":
            return message.role == "tool"
    return False


def last_break(messages: Sequence[MessageInfo], start: int, end: int) -> int:
    """Finds a late place, at `end` or before it, where a step surely starts. That saves grouping every message."""
    has_late_results = any(map(attrgetter("opens"), messages))
    for index in range(end, start, -1):
        if messages[index].role != "assistant" or messages[index - 1].role == "assistant":
            continue
        if not has_late_results or messages[index - 1].role == "user":
            return index
    return start


def is_observation(messages: Sequence[MessageInfo], index: int) -> bool:
    """Says whether a user message is really a tool's output, sent by an agent that doesn't use tool calls."""
    if index <= 0 or not messages[index].looks_like_output:
        return False
    return messages[index - 1].acts_in_text


def message_id(index: int) -> str:
    """Names a message as the model sees it: the first is m1."""
    return f"m{index + 1}"


def span_id(start: int, end: int) -> str:
    """Names the messages from `start` up to `end`, as m12-m20, or as m12 if there is only one."""
    first = message_id(start)
    if end - start == 1:
        return first
    last = message_id(end - 1)
    return f"{first}-{last}"


def value_at(items: Any, at: Path) -> Any:
    for key in at:
        items = items[key]
    return items


def strings(value: Any) -> Iterator[str]:
    """Yields every string value inside parsed JSON."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for inner in value.values():
            yield from strings(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from strings(inner)
