"""What an API must tell us to cut a request into messages and read them, with defaults for what most APIs do alike."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import msgspec

from tierwise_core.apis.blocks import TEXT_TYPES, THINKING_TYPES, kind_of
from tierwise_core.apis.fields import FieldFormat
from tierwise_core.apis.parts import media_part, opaque, thinking_part
from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.transcript import Call, Part, Path, Role, Text
from tierwise_core.common.unsaved import Unsaved

Items = list[Json]  # one message on the wire: a single object, or in Responses all the items of one answer


class BadRequest(ValueError):
    """A request of the wrong shape; the message names the cause."""


class Ties(NamedTuple):
    """How a message depends on others. `MessageInfo` explains each field."""

    opens: tuple[str, ...] = ()
    closes: tuple[str, ...] = ()
    needs_reasoning_item: bool = False
    refers: bool = False


class _Heading(msgspec.Struct):
    type: Any = None
    role: Any = None


_heading_decoder = msgspec.json.Decoder(_Heading)


class MessageFormat(FieldFormat):
    """Reads the messages of one API.

    An entry is an element of the request's history field. A message is one entry, or several that belong together;
    parsed, they are its items. An item's content is text or a list of blocks, and parts are what we read in them.
    """

    history_field: ClassVar[str] = "messages"
    media_types: ClassVar[frozenset[str]]
    pairs_by_name: ClassVar[bool] = False  # a call or its result may lack an id, so only `parts_after` pairs them

    # Cutting a body into messages

    def entries(self, history: Any) -> list[Bytes]:
        """Returns the elements of a body's history field."""
        if not isinstance(history, list):
            raise BadRequest(f"'{self.history_field}' must be an array")
        return history

    def split(self, entries: list[Bytes]) -> tuple[list[Bytes], list[Bytes]]:
        """Returns the leading system entries, and the messages of the history."""
        count = 0
        for entry in entries:
            kind, role = self.heading(entry)
            if not self.leads(kind, role):
                break
            count += 1
        return entries[:count], entries[count:]

    def heading(self, raw: Bytes) -> tuple[Any, Any]:
        """Returns an entry's type and role, without the cost of building the rest."""
        try:
            heading = _heading_decoder.decode(raw)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            item = self.items(raw)[0]
            return item.get("type"), item.get("role")
        return heading.type, heading.role

    def leads(self, kind: Any, role: Any) -> bool:
        """Tells whether such an entry, at the start of the list, belongs to the system prompt."""
        return role in ("system", "developer")

    def declares_tools(self, entry: Json) -> bool:
        """Tells whether an entry of the system prompt holds tools, beside those in the request's own field."""
        return False

    def why_unsaved(self, fields: Json) -> Unsaved | None:
        """Returns the reason, if any, why a request must pass untouched, such as a history at the provider."""
        return None

    def items(self, raw: Bytes) -> Items:
        """Parses a message."""
        items: Items = loads(b"[%b]" % raw)
        for item in items:
            if not isinstance(item, dict):
                raise BadRequest(f"each element of '{self.history_field}' must be an object")
        return items

    def pack(self, items: Items) -> bytes:
        """Writes a message as it stands in the history, which is the reverse of `items`."""
        return dumps(items)[1:-1]

    def messages_of(self, answer: Items) -> list[Bytes]:
        """Returns an answer as the messages that it becomes in a history."""
        _, messages = self.split([self.pack([item]) for item in answer])
        return messages

    # Reading a message

    @abstractmethod
    def role(self, items: Items) -> Role:
        """Returns who speaks in a message. Raises BadRequest if the message should say so and doesn't."""

    @abstractmethod
    def parts(self, items: Items) -> Iterator[Part]:
        """Yields all that a message holds, each part with the place at which `edit` can change it."""

    def parts_after(self, answer: Items, items: Items) -> Iterator[Part]:
        """Does the same for the message that follows an answer, so that each result has the id of its call there."""
        return self.parts(items)

    @abstractmethod
    def canonical_form(self, items: Items) -> Any:
        """Returns what stays the same however a client echoes a message. Stored hashes are made of it."""

    def ties(self, items: Items) -> Ties:
        """Returns how a message depends on others, beyond the usual call and result."""
        return Ties()

    def is_turn_scoped(self, items: Items) -> bool:
        """Tells whether a system message holds only until the next message of the user's or a tool's."""
        return False

    def calls(self, items: Items) -> list[Call]:
        """Returns all that an answer asks its client to do."""
        return [part for part in self.parts(items) if isinstance(part, Call)]

    def content_field(self, item: Json) -> str:
        """Returns the field in which an item has its text or blocks."""
        return "content"

    def content_parts(self, content: Any, at: Path) -> Iterator[Part]:
        """Yields the parts of an item's content, which stands at the given place."""
        if isinstance(content, str):
            yield Text(at, content)
        elif isinstance(content, list):
            for index, block in enumerate(content):
                yield from self.block_parts(block, (*at, index))
        elif content is not None:
            yield opaque(content, at)

    def block_parts(self, block: Any, at: Path) -> Iterator[Part]:
        """Yields the parts of one block of content."""
        kind = kind_of(block)
        if kind in TEXT_TYPES and isinstance(block.get("text"), str):
            yield Text((*at, "text"), block["text"])
        elif kind in THINKING_TYPES:
            yield thinking_part(block, at)
        elif kind in self.media_types:
            yield media_part(block, at)
        else:
            yield opaque(block, at)

    def media_within(self, value: Any) -> Iterator[Json]:
        """Yields the pictures and documents inside an opaque part, as blocks that a tool's result can hold."""
        if self.is_media_block(value):
            yield value
        elif isinstance(value, dict):
            yield from self.media_within(list(value.values()))
        elif isinstance(value, list):
            for inner in value:
                yield from self.media_within(inner)

    def is_media_block(self, value: Any) -> bool:
        """Tells whether a value is one such block."""
        return kind_of(value) in self.media_types
