"""Requests of the Converse API."""

import hashlib
from collections.abc import Iterator, Sequence, Set
from typing import Any, ClassVar

from msgspec import Raw

from tierwise_core.apis.caching import CACHE_CONTROL, lifetime_of
from tierwise_core.apis.converse import parts
from tierwise_core.apis.converse.blocks import apps_call, blocks_of, member
from tierwise_core.apis.converse.fields import ConverseFields
from tierwise_core.apis.fields import embedded
from tierwise_core.apis.messages import BadRequest, Items, Ties
from tierwise_core.apis.replies import object_at
from tierwise_core.apis.requests import NO_TEXT, Edits, Outcomes, RequestFormat
from tierwise_core.common.exact_json import Bytes, Json, dumps
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.common.transcript import Part, Path, Role, value_at
from tierwise_core.common.unsaved import Unsaved

_NAME_CHARS = 180  # of a document's own name, in a copy's; Bedrock allows 200


class ConverseRequests(ConverseFields, RequestFormat):
    media_types = parts.MEDIA_KINDS
    results_share_a_message = True
    caches_unasked = False
    # Most of its models want the user and the assistant to take turns.
    bridges: ClassVar = {
        ("user", "user"): ("assistant",),
        ("tool", "user"): ("assistant",),
        ("assistant", "assistant"): ("user",),
        ("system", "user"): ("assistant",),
        ("system", "system"): ("assistant", "user"),
        ("assistant", "system"): ("user",),
    }

    def entries(self, history: Any) -> list[Bytes]:
        """A request for a managed prompt needs no messages."""
        return [] if history is None else super().entries(history)

    def leads(self, kind: Any, role: Any) -> bool:
        """No entry is part of the system prompt, which has a field of its own."""
        return False

    def why_unsaved(self, fields: Json) -> Unsaved | None:
        """A managed prompt holds the opening and the tools, and Bedrock takes no more tools beside it."""
        return "managed_prompt" if fields.get("promptVariables") else None

    # Reading a message

    def role(self, items: Items) -> Role:
        role = items[0].get("role")
        if not isinstance(role, str):
            raise BadRequest("each element of 'messages' needs a 'role'")
        if role == "assistant":
            return "assistant"
        if role != "user":
            return "system"
        return "tool" if _results_in(items[0]) else "user"

    def parts(self, items: Items) -> Iterator[Part]:
        content = items[0].get("content")
        if items[0].get("role") != "assistant" or not isinstance(content, list):
            yield from self.content_parts(content, (0, "content"))
            return
        for index, block in enumerate(content):
            at = (0, "content", index)
            if object_at(block, "toolResult"):  # of a tool that Bedrock has run itself
                yield parts.whole_part(block, at)
            else:
                yield from self.block_parts(block, at)

    def block_parts(self, block: Any, at: Path) -> Iterator[Part]:
        return parts.block_parts(block, at)

    def canonical_form(self, items: Items) -> Any:
        message = items[0]
        content = message.get("content")
        return [message["role"], parts.canonical_blocks(message) if isinstance(content, list) else content]

    def ties(self, items: Items) -> Ties:
        """A tool that Bedrock runs itself may have its result in a later message."""
        message = items[0]
        calls = [object_at(block, "toolUse") for block in blocks_of(message) if apps_call(block) is None]
        opens = [str(call.get("toolUseId")) for call in calls if call]
        closes = [str(result.get("toolUseId")) for result in _results_in(message)]
        return Ties(tuple(opens), tuple(closes))

    def is_media_block(self, value: Any) -> bool:
        kind, medium = member(value)
        return kind in ("image", "document", "video") and bool(object_at(medium, "source"))

    # Editing a message

    def edit(self, items: Items, edits: Edits) -> None:
        """A result in JSON becomes one in text, since what is left of it is seldom JSON."""
        for part, text in edits:
            if not text.strip():
                text = NO_TEXT
            if part.at[-1] == "json":
                *place, index, _ = part.at
                value_at(items, tuple(place))[index] = self.text_block(text)
            else:
                super().edit(items, [(part, text)])

    def append(self, items: Items, text: str) -> bool:
        """Llama and Mistral take no text beside results, so it goes into the last of them."""
        blocks = blocks_of(items[-1])
        result = object_at(blocks[-1], "toolResult") if blocks else {}
        if not result:
            return super().append(items, text)
        if any("searchResult" in block for block in blocks_of(result)):
            return super().append(items, text)
        return super().append([result], text)

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        if self.must_keep_thinking(items, profile):
            return items
        return self._keeping(items, [block for block in self.blocks(items[0]) if not _is_reasoning(block)])

    def plainest(self, items: Items, our_calls: Set[str]) -> Items:
        """Some models refuse the unsigned reasoning that they wrote, and most take no media in a result."""
        for result in _results_in(items[0]):
            if str(result.get("toolUseId")) in our_calls:
                result["content"] = [self._as_text(block) for block in blocks_of(result)]
        return self._keeping(items, [block for block in self.blocks(items[0]) if not _is_unsigned(block)])

    def _keeping(self, items: Items, blocks: list[Any]) -> Items:
        items[0]["content"] = blocks or [self.text_block(NO_TEXT)]
        return items

    def _as_text(self, block: Json) -> Json:
        kind, _ = member(block)
        if kind not in self.media_types:
            return block
        return self.text_block(f"[tierwise: {kind} left out, since this model takes none here]")

    # Cache markers. A cache point is a block of its own, which we take for a marker on the block before it.

    def marker_field(self, of_model: MarkerField | None, client_marks: bool) -> MarkerField | None:
        """Most models refuse a cache point. Those that take one cache as Claude does."""
        return CACHE_CONTROL if of_model == CACHE_CONTROL or client_marks else None

    def mark(self, items: Items, field: MarkerField, marker: Json) -> bool:
        blocks = self.blocks(items[-1])
        if self.role(items) == "assistant" or not blocks or not self.takes_marker(blocks[-1]):
            return False
        blocks.append({"cachePoint": marker | {"type": "default"}})
        return True

    def takes_marker(self, block: Json) -> bool:
        kind, value = member(block)
        if kind == "document":  # Bedrock turns the others into something that can't be marked
            return isinstance(value, dict) and value.get("format") == "pdf"
        return kind in ("text", "guardContent", "image", "toolResult") and bool(value)

    def unmark(self, value: Any) -> list[str]:
        if not isinstance(value, list):
            return []
        lifetimes = []
        kept = []
        for holder in value:
            kind, point = member(holder)
            if kind == "cachePoint":
                lifetimes.append(lifetime_of(point) or "")
                continue
            kept.append(holder)
            if isinstance(holder, dict):
                lifetimes += self.unmark(holder.get("content"))
        value[:] = kept
        return lifetimes

    # Writing messages and requests of our own

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        return [{"role": role, "content": [self.text_block(text)]}]

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def arguments(self, text: str) -> Any:
        return Raw(text)

    def scripted_call(self, call_id: str, name: str, arguments: Json, profile: Profile) -> Items:
        call = {"toolUseId": call_id, "name": name, "input": arguments}
        return [{"role": "assistant", "content": [{"toolUse": call}]}]

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        """They have no `status`, which only Claude and Nova take. A failure says so in its text."""
        blocks = []
        for call_id, outcome in outcomes:
            media = self.media_within(list(outcome.media))
            copies = [_as_copy(block, call_id, number) for number, block in enumerate(media)]
            content = [self.text_block(outcome.text or NO_TEXT), *copies]
            blocks.append({"toolResult": {"toolUseId": call_id, "content": content}})
        return [{"role": "user", "content": blocks}]

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        instructions = {"system": [self.text_block(system)]} if system else {}
        return instructions | {"messages": embedded(messages), "inferenceConfig": {"maxTokens": max_output}}


def _results_in(message: Json) -> list[Json]:
    results = (object_at(block, "toolResult") for block in blocks_of(message))
    return [result for result in results if result]


def _is_reasoning(block: Any) -> bool:
    kind, _ = member(block)
    return kind == "reasoningContent"


def _is_unsigned(block: Any) -> bool:
    readable = object_at(object_at(block, "reasoningContent"), "reasoningText")
    return bool(readable) and not readable.get("signature")


def _as_copy(block: Json, call_id: str, number: int) -> Json:
    """Gives a document that is fetched again a name of its own, since no two in a request may share one."""
    document = object_at(block, "document")
    if not document:
        return block
    name = str(document.get("name"))[:_NAME_CHARS].rstrip()
    tag = hashlib.sha256(dumps([call_id, number])).hexdigest()[:6]
    return {"document": document | {"name": f"{name} (copy {tag})"}}
