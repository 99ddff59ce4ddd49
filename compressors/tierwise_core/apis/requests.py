"""What an API must tell us to edit and write its requests, with defaults for what most APIs do alike."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence, Set
from typing import Any, ClassVar

from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.caching import MARKER_FIELDS, lifetime_of
from tierwise_core.apis.messages import Items, MessageFormat
from tierwise_core.common.exact_json import Bytes, Json
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.common.transcript import Call, Media, Outcome, Part, Role, Thinking, value_at

Outcomes = Sequence[tuple[str, Outcome]]  # each with its call's id
Edits = Sequence[tuple[Part, str]]  # new text for some parts; media becomes that text

NO_TEXT = "…"  # stands in an answer that held only thinking, since providers refuse an empty one


class RequestFormat(MessageFormat):
    """Edits the messages of one API, and writes requests in it. `MessageFormat` explains the terms."""

    text_type: ClassVar[str] = "text"
    bridges: ClassVar[dict[tuple[Role, Role], tuple[Role, ...]]]  # roles that must stand between two others
    results_take_media: ClassVar[bool] = True
    results_share_a_message: ClassVar[bool] = False
    keeps_signatures: ClassVar[bool] = False  # even an answer without its thinking holds some of it, sealed
    caches_unasked: ClassVar[bool] = True  # if not, this API's clients mark their last message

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
