"""What an API must tell us about its requests. Each is edited in its own format, never translated."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec

from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.common.transcript import Call, Media, Opaque, Outcome, Part, Path, Role, Text, Thinking, value_at

MARKER_FIELDS: tuple[MarkerField, ...] = ("cache_control", "prompt_cache_breakpoint")
SEALED_CHARS_PER_TOKEN = 8

Items = list[Json]  # one message on the wire: a single object, or in Responses all the items of one answer
Outcomes = Sequence[tuple[str, Outcome]]  # each with its call's id
Edits = Sequence[tuple[Part, str]]  # new text for some parts; media becomes that text

_LONG_BLOB = re.compile(r"[A-Za-z0-9+/=_-]{256,}")


class BadRequest(ValueError):
    """A request of the wrong shape; the message names the cause."""


class _Heading(msgspec.Struct):
    type: Any = None
    role: Any = None


_heading = msgspec.json.Decoder(_Heading)


class Ties(NamedTuple):
    """How a message depends on others; see `Facts`."""

    opens: tuple[str, ...] = ()
    closes: tuple[str, ...] = ()
    needs_reasoning_item: bool = False
    refers: bool = False


class RequestFormat(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    history_field: ClassVar[str] = "messages"
    prefix_fields: ClassVar[tuple[str, ...]]  # a change in any of these voids the provider's cache
    text_type: ClassVar[str] = "text"
    media_types: ClassVar[frozenset[str]]
    bridges: ClassVar[dict[tuple[Role, Role], tuple[Role, ...]]]  # roles that must stand between two others
    no_tools: ClassVar[Any] = "none"  # the `tool_choice` that forbids calls
    results_take_media: ClassVar[bool] = True
    results_share_a_message: ClassVar[bool] = False

    def split(self, entries: list[Bytes]) -> tuple[list[Bytes], list[Bytes]]:
        """The leading system messages, and the history."""
        count = 0
        while count < len(entries) and self.leads(*self.heading(entries[count])):
            count += 1
        return entries[:count], entries[count:]

    def heading(self, raw: Bytes) -> tuple[Any, Any]:
        """An entry's type and role, without building the rest."""
        try:
            heading = _heading.decode(raw)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            item = self.items(raw)[0]
            return item.get("type"), item.get("role")
        return heading.type, heading.role

    def leads(self, kind: Any, role: Any) -> bool:
        return role in ("system", "developer")

    def entries(self, history: Any) -> list[Bytes]:
        """The elements of a body's history field."""
        if not isinstance(history, list):
            raise BadRequest(f"'{self.history_field}' must be an array")
        return history

    def items(self, raw: Bytes) -> Items:
        items: Items = loads(b"[%b]" % raw)
        if not all(isinstance(item, dict) for item in items):
            raise BadRequest(f"each element of '{self.history_field}' must be an object")
        return items

    def pack(self, items: Items) -> bytes:
        return dumps(items)[1:-1]

    @abstractmethod
    def role(self, items: Items) -> Role: ...

    @abstractmethod
    def parts(self, items: Items) -> Iterator[Part]: ...

    @abstractmethod
    def canonical_form(self, items: Items) -> Any:
        """What stays the same however a client echoes a message. May change `items`."""

    @abstractmethod
    def drop_thinking(self, items: Items, profile: Profile) -> Items: ...

    @abstractmethod
    def error(self, status: int, message: str) -> Json: ...

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json: ...

    @abstractmethod
    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        """The messages that answer some of an answer's calls."""

    @abstractmethod
    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        """The fields of a request of our own."""

    def calls(self, items: Items) -> list[Call]:
        """All that an answer asks its client to do."""
        return [part for part in self.parts(items) if isinstance(part, Call)]

    def append(self, items: Items, text: str) -> bool:
        """Adds text at the end of a user's or a tool's message, if it can take any."""
        item, field = items[-1], self.content_field(items[-1])
        if isinstance(item.get(field), str):
            item[field] += f"\n\n{text}"
        elif isinstance(item.get(field), list):
            item[field].append(self.text_block(text))
        return isinstance(item.get(field), str | list)

    def without_thinking(self, raw: Bytes, profile: Profile) -> bytes:
        items = self.items(raw)
        if self.role(items) == "assistant" and (
            self.ties(items).needs_reasoning_item or any(isinstance(part, Thinking) for part in self.parts(items))
        ):
            return self.pack(self.drop_thinking(items, profile))
        return bytes(raw)

    def ties(self, items: Items) -> Ties:
        return Ties()

    def server_history(self, fields: Json) -> str | None:
        """The field, if any, by which this request leaves its history on the provider's side."""
        return None

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        return [{"role": role, "content": text}]

    def text_block(self, text: str) -> Json:
        return {"type": self.text_type, "text": text}

    def arguments(self, text: str) -> Any:
        """A call's arguments as they go on the wire."""
        return text

    def edit(self, items: Items, edits: Edits) -> None:
        for part, text in edits:
            holder = value_at(items, part.at[:-1])
            if isinstance(part, Media):
                holder[part.at[-1]] = self.text_block(text)
            else:
                holder[part.at[-1]] = self.arguments(text) if isinstance(part, Call) else text

    def content_field(self, item: Json) -> str:
        return "content"

    def blocks(self, item: Json) -> list[Any]:
        """An item's content as a list that can be changed in place."""
        field = self.content_field(item)
        content = item.get(field)
        if isinstance(content, str) and content:
            content = item[field] = [self.text_block(content)]
        return content if isinstance(content, list) else []

    def mark(self, items: Items, field: MarkerField, marker: Json) -> bool:
        """Puts a cache marker at the end of a message, if it can take one."""
        blocks = [] if self.role(items) == "assistant" else self.blocks(items[-1])
        if not blocks or not isinstance(blocks[-1], dict) or not self.takes_marker(blocks[-1]):
            return False
        blocks[-1][field] = marker
        return True

    def takes_marker(self, block: Json) -> bool:
        return block.get("type") == self.text_type and bool(block.get("text"))

    def unmark(self, value: Any) -> list[str]:
        """Removes the cache markers from items or blocks, and returns their lifetimes."""
        lifetimes: list[str] = []
        for holder in value if isinstance(value, list) else ():
            if isinstance(holder, dict):
                lifetimes += self.unmark(holder.get(self.content_field(holder))) + self.unmark(holder.get("tool_calls"))
                for field in MARKER_FIELDS:
                    if isinstance(marker := holder.pop(field, None), dict):
                        lifetimes.append(str(marker.get("ttl") or ""))
        return lifetimes

    def content_parts(self, content: Any, at: Path) -> Iterator[Part]:
        if isinstance(content, str):
            yield Text(at, content)
        elif isinstance(content, list):
            for index, block in enumerate(content):
                yield from self.block_parts(block, (*at, index))
        elif content is not None:
            yield opaque(content, at)

    def block_parts(self, block: Any, at: Path) -> Iterator[Part]:
        kind = kind_of(block)
        if kind in ("text", "input_text", "output_text") and isinstance(block.get("text"), str):
            yield Text((*at, "text"), block["text"])
        elif kind in ("thinking", "redacted_thinking"):
            text, seal = str(block.get("thinking") or ""), str(block.get("signature") or block.get("data") or "")
            yield Thinking(at, text, 0 if text else len(seal) // SEALED_CHARS_PER_TOKEN)
        elif kind in self.media_types:
            yield Media(at, kind.removeprefix("input_").removesuffix("_url"))
        else:
            yield opaque(block, at)


def kind_of(value: Any) -> str:
    kind = value.get("type") if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""


def opaque(value: Any, at: Path, never_dropped: bool = False) -> Opaque:
    """Encoded data would count as far more tokens than it is billed for, so its text is cut in proportion."""
    text = _LONG_BLOB.sub(lambda blob: blob[0][: len(blob[0]) // 6], dumps(value).decode())
    return Opaque(at, text, kind_of(value) or "unknown", never_dropped)


def same_arguments(arguments: Any) -> Any:
    """Arguments as a value, since clients parse them and write them again in a layout of their own."""
    try:
        return _whole_floats(loads(arguments if isinstance(arguments, str) else dumps(arguments), exact=False))
    except ValueError:
        return arguments


def _whole_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _whole_floats(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_whole_floats(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def same_content(content: Any) -> list[Any]:
    """Content as a list of blocks, without thinking, empty text or the fields that SDKs add to text."""
    found = []
    for block in content if isinstance(content, list) else [] if content is None else [content]:
        kind = kind_of(block)
        if isinstance(block, str) or kind in ("text", "input_text", "output_text"):
            if text := block if isinstance(block, str) else block.get("text"):
                found.append(text)
        elif kind not in ("thinking", "redacted_thinking"):
            found.append(without_nulls(block))
    return found


def without_nulls(value: Any) -> Any:
    return {name: inner for name, inner in value.items() if inner is not None} if isinstance(value, dict) else value


def openai_error(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
