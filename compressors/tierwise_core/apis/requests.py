"""What an API must tell us about its requests, with defaults for what most APIs do alike."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, ClassVar, NamedTuple

import msgspec

from tierwise_core.apis.blocks import LONG_BLOB, TEXT_TYPES, THINKING_TYPES, kind_of
from tierwise_core.apis.caching import MARKER_FIELDS, lifetime_of
from tierwise_core.apis.canonical import same_content
from tierwise_core.apis.fields import FieldFormat
from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.media import split_files
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.common.transcript import Call, Media, Opaque, Outcome, Part, Path, Role, Text, Thinking, value_at
from tierwise_core.common.unsaved import Unsaved

Items = list[Json]  # one message on the wire: a single object, or in Responses all the items of one answer
Outcomes = Sequence[tuple[str, Outcome]]  # each with its call's id
Edits = Sequence[tuple[Part, str]]  # new text for some parts; media becomes that text

SEALED_CHARS_PER_TOKEN = 8  # of encrypted thinking
NO_TEXT = "…"  # stands in an answer that held only thinking, since providers refuse an empty one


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


class RequestFormat(FieldFormat):
    """Reads, edits and writes the requests of one API.

    An entry is an element of the request's history field. A message is one entry, or several that belong together;
    parsed, they are its items. An item's content is text or a list of blocks, and parts are what we read in them.
    """

    history_field: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"
    media_types: ClassVar[frozenset[str]]
    bridges: ClassVar[dict[tuple[Role, Role], tuple[Role, ...]]]  # roles that must stand between two others
    results_take_media: ClassVar[bool] = True
    results_share_a_message: ClassVar[bool] = False
    pairs_by_name: ClassVar[bool] = False  # a call or its result may lack an id, so only `parts_after` pairs them
    keeps_signatures: ClassVar[bool] = False  # even an answer without its thinking holds some of it, sealed
    caches_unasked: ClassVar[bool] = True  # if not, this API's clients mark their last message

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
            yield _thinking_part(block, at)
        elif kind in self.media_types:
            yield _media_part(block, at)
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

    # Editing a message

    def edit(self, items: Items, edits: Edits) -> None:
        """Gives some of a message's parts new text, in place."""
        for part, text in edits:
            holder = value_at(items, part.at[:-1])
            key = part.at[-1]
            if isinstance(part, Media):
                holder[key] = self.text_block(text)
            elif isinstance(part, Call):
                holder[key] = self.arguments(text)
            else:
                holder[key] = text

    def append(self, items: Items, text: str) -> bool:
        """Adds text at the end of a user's or a tool's message, and tells whether the message could take it."""
        item = items[-1]
        field = self.content_field(item)
        content = item.get(field)
        if isinstance(content, str):
            item[field] = f"{content}\n\n{text}"
            return True
        if isinstance(content, list):
            content.append(self.text_block(text))
            return True
        return False

    def blocks(self, item: Json) -> list[Any]:
        """Returns an item's content as a list that can be changed in place. Plain text is first made a block."""
        field = self.content_field(item)
        content = item.get(field)
        if isinstance(content, str) and content:
            content = [self.text_block(content)]
            item[field] = content
        return content if isinstance(content, list) else []

    @abstractmethod
    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        """Returns an answer without its thinking, in a shape that the provider still takes. May change `items`."""

    def without_thinking(self, raw: Bytes, profile: Profile) -> bytes:
        """Returns any message without its thinking. One that has nothing to drop keeps its bytes."""
        items = self.items(raw)
        if self.role(items) != "assistant":
            return bytes(raw)
        thinks = any(isinstance(part, Thinking) for part in self.parts(items))
        if thinks or self.ties(items).needs_reasoning_item:
            return self.pack(self.drop_thinking(items, profile))
        return bytes(raw)

    def needs_reasoning(self, profile: Profile, answers: Iterable[Bytes]) -> bool:
        """Tells whether the server wants thinking back, by its model and by the answers that the client sends it."""
        return profile.needs_reasoning

    def must_keep_thinking(self, items: Items, profile: Profile) -> bool:
        """Tells whether an answer's calls need their thinking, in an API where no stand-in for it is known to pass."""
        return profile.needs_reasoning and bool(self.calls(items))

    def plainest(self, items: Items, our_calls: Set[str]) -> Items:
        """Returns a message of a hidden round with nothing that any server of this API refuses. May change `items`."""
        return items

    def take_ids(self, answer: Items, echo: Items) -> bool:
        """Gives an answer's calls the ids that a client has made up in its echo, and tells whether there were any."""
        return False

    def has_signed_call(self, raw: Bytes) -> bool:
        """Says whether an answer comes from a provider that wants a signature on the first call of each answer."""
        return False

    def with_signed_call(self, items: Items) -> Items:
        """Returns an answer as such a provider takes it, even if its signature was on a hidden call of ours."""
        return items

    # Cache markers

    def marker_field(self, of_model: MarkerField | None, client_marks: bool) -> MarkerField | None:
        """Returns the spelling of the markers that we may add to a request, given the one that its model takes."""
        return of_model

    def mark(self, items: Items, field: MarkerField, marker: Json) -> bool:
        """Puts a cache marker at the end of a message, and tells whether the message could take it."""
        if self.role(items) == "assistant" or self.is_turn_scoped(items):
            return False
        blocks = self.blocks(items[-1])
        if not blocks:
            return False
        last = blocks[-1]
        if not isinstance(last, dict) or not self.takes_marker(last):
            return False
        last[field] = marker
        return True

    def takes_marker(self, block: Json) -> bool:
        """Tells whether the provider allows a cache marker on a block."""
        return kind_of(block) == self.text_type and bool(block.get("text"))

    def unmark(self, value: Any) -> list[str]:
        """Removes the cache markers from a list of items or blocks, and returns their lifetimes."""
        lifetimes: list[str] = []
        if not isinstance(value, list):
            return lifetimes
        for holder in value:
            if not isinstance(holder, dict):
                continue
            for inner in (self.content_field(holder), "tool_calls"):
                lifetimes += self.unmark(holder.get(inner))
            for field in MARKER_FIELDS:
                lifetime = lifetime_of(holder.pop(field, None))
                if lifetime is not None:
                    lifetimes.append(lifetime)
        return lifetimes

    # Writing messages and requests of our own

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        """Returns a message that holds only text."""
        return [{"role": role, "content": text}]

    def text_block(self, text: str) -> Json:
        """Returns a block of text, as a user's or a tool's message holds it."""
        return {"type": self.text_type, "text": text}

    def arguments(self, text: str) -> Any:
        """Returns a call's arguments as they go on the wire."""
        return text

    @abstractmethod
    def scripted_call(self, call_id: str, name: str, arguments: Json, profile: Profile) -> Items:
        """Returns an answer that calls one tool, as if a model had written it."""

    @abstractmethod
    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        """Returns the messages that answer some of an answer's calls."""

    def join_results(self, answer: Items, ours: Items, apps: Items) -> None:
        """Adds our results to the app's, in place, where all of an answer's results share a message."""
        self.blocks(apps[0])[:0] = self.blocks(ours[0])

    @abstractmethod
    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        """Returns the fields of a request of our own, but for its model."""

    def portable_request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        """Returns such a request without the fields that some servers refuse, for a caller that won't try again."""
        return self.request(system, messages, max_output)


def opaque(value: Any, at: Path, never_dropped: bool = False, kind: str = "") -> Opaque:
    """Makes a part of something that we don't edit. Its text is its JSON, without files or encrypted data."""
    rest, files = split_files(value)
    whole = dumps(rest).decode()
    text = LONG_BLOB.sub("", whole)
    sealed_tokens = (len(whole) - len(text)) // SEALED_CHARS_PER_TOKEN
    return Opaque(at, text, kind or kind_of(value) or "unknown", never_dropped, sealed_tokens, files)


def _media_part(block: Json, at: Path) -> Media:
    medium = kind_of(block).removeprefix("input_").removesuffix("_url")
    rest, files = split_files(block)
    return Media(at, medium, _document_text(rest.get("source")), files)


def _document_text(source: Any) -> str:
    """Returns the words of a document that is given as plain text, or as blocks."""
    if kind_of(source) not in ("text", "content"):
        return ""
    content = source.get("data") or source.get("content")
    return "\n".join(block for block in same_content(content) if isinstance(block, str))


def _thinking_part(block: Json, at: Path) -> Thinking:
    text = str(block.get("thinking") or "")
    if text:
        return Thinking(at, text)
    seal = block.get("signature") or block.get("data") or ""
    return Thinking(at, "", len(str(seal)) // SEALED_CHARS_PER_TOKEN)
