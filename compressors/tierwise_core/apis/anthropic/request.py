"""Requests of the Messages API."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from msgspec import Raw

from tierwise_core.apis.blocks import THINKING_TYPES, kind_of
from tierwise_core.apis.caching import CACHE_CONTROL
from tierwise_core.apis.canonical import same_arguments, same_content
from tierwise_core.apis.fields import Field, embedded
from tierwise_core.apis.messages import BadRequest, Items, Ties
from tierwise_core.apis.parts import opaque
from tierwise_core.apis.requests import NO_TEXT, Outcomes, RequestFormat
from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.common.transcript import SEARCH_RESULT, Call, Media, Part, Path, Result, Role, Text
from tierwise_core.common.unsaved import Unsaved

_CONTENT = (0, "content")  # where the blocks of a message stand
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
# These load tools or stand for earlier history, so the conversation changes meaning without them.
_NEVER_DROPPED = ("tool_reference", "tool_search_tool_result", "compaction", "fallback", "container_upload")


class AnthropicRequests(RequestFormat):
    prefix_fields = ("model", "tools", "system", "thinking", "output_config")
    output_limit_fields = ("max_tokens",)
    answer_format_fields = (("output_config", "format"), ("output_format", None))
    media_types = frozenset({"image", "document"})
    any_tool_choices = ("any",)
    results_share_a_message = True
    caches_unasked = False
    hides_deferred_tools = True
    # A system message must follow a user message, and be followed by an answer.
    bridges: ClassVar = {
        ("system", "user"): ("assistant",),
        ("system", "system"): ("assistant", "user"),
        ("assistant", "system"): ("user",),
        ("assistant", "assistant"): ("user",),
    }

    def no_calls(self, field: Field) -> Json:
        return {"tool_choice": {"type": "none"}}

    def leads(self, kind: Any, role: Any) -> bool:
        """No entry is part of the system prompt, which has a field of its own."""
        return False

    def why_unsaved(self, fields: Json) -> Unsaved | None:
        thread = loads(dumps(fields.get("thread")))
        return "thread" if kind_of(thread) == "continue" else None

    def role(self, items: Items) -> Role:
        message = items[0]
        role = message.get("role")
        if not isinstance(role, str):
            raise BadRequest("each element of 'messages' needs a 'role'")
        if role == "assistant":
            return "assistant"
        if role != "user":
            return "system"
        if "tool_result" in map(kind_of, _listed_blocks(message)):
            return "tool"
        return "user"

    def parts(self, items: Items) -> Iterator[Part]:
        return self.content_parts(items[0].get("content"), _CONTENT)

    def block_parts(self, block: Any, at: Path) -> Iterator[Part]:
        kind = kind_of(block)
        if kind == "tool_use" and isinstance(block.get("input"), dict):
            yield _call_part(block, at)
        elif kind == "tool_result":
            yield from self._result_parts(block, at)
        elif kind == SEARCH_RESULT and at[:-1] == _CONTENT:  # in a tool's result, no text may stand beside one
            yield Media(at, kind, dumps(block).decode())
        elif kind in _NEVER_DROPPED:
            yield opaque(block, at, never_dropped=True)
        else:
            yield from super().block_parts(block, at)

    def _result_parts(self, block: Json, at: Path) -> Iterator[Part]:
        call_id = str(block.get("tool_use_id"))
        failed = bool(block.get("is_error"))
        for part in self.content_parts(block.get("content"), (*at, "content")):
            if isinstance(part, Text):
                yield Result(part.at, part.text, call_id, failed)
            else:
                yield part

    def canonical_form(self, items: Items) -> Any:
        message = items[0]
        blocks = same_content(message.get("content"))
        return [message["role"], [_canonical_block(block) for block in blocks]]

    def ties(self, items: Items) -> Ties:
        """A tool that the provider runs itself may have its result in a later answer."""
        opens = []
        closes = []
        for block in _listed_blocks(items[0]):
            kind = kind_of(block)
            if kind in _SERVER_CALLS:
                opens.append(str(block.get("id")))
            elif kind.endswith("_tool_result"):
                closes.append(str(block.get("tool_use_id")))
        return Ties(tuple(opens), tuple(closes))

    def is_turn_scoped(self, items: Items) -> bool:
        return items[0].get("clear_at") == "next_user_message"

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        if self.must_keep_thinking(items, profile):
            return items
        message = items[0]
        kept = [block for block in self.blocks(message) if kind_of(block) not in THINKING_TYPES]
        message["content"] = kept or [self.text_block(NO_TEXT)]
        return items

    def marker_field(self, of_model: MarkerField | None, client_marks: bool) -> MarkerField | None:
        """Other servers speak this API too. There, only a client's own markers show that they are understood."""
        if of_model == CACHE_CONTROL or client_marks:
            return CACHE_CONTROL
        return None

    def takes_marker(self, block: Json) -> bool:
        return kind_of(block) in ("tool_result", "image", "document") or super().takes_marker(block)

    def arguments(self, text: str) -> Any:
        return Raw(text)

    def scripted_call(self, call_id: str, name: str, arguments: Json, profile: Profile) -> Items:
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return [{"role": "assistant", "content": [block]}]

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        blocks = []
        for call_id, outcome in outcomes:
            content = [self.text_block(outcome.text), *outcome.media]
            block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": content}
            if outcome.failed:
                block["is_error"] = True
            blocks.append(block)
        return [{"role": "user", "content": blocks}]

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        return {"system": system, "messages": embedded(messages), "max_tokens": max_output}


def _listed_blocks(message: Json) -> list[Any]:
    """Returns the blocks of a message, which has none if its content is plain text."""
    content = message.get("content")
    return content if isinstance(content, list) else []


def _call_part(block: Json, at: Path) -> Call:
    return Call(
        at=(*at, "input"),
        text=dumps(block["input"]).decode(),
        id=str(block.get("id")),
        name=str(block.get("name")),
    )


def _canonical_block(block: Any) -> Any:
    kind = kind_of(block)
    if kind == "tool_use":
        arguments = same_arguments(block.get("input"))
        return [block.get("id"), block.get("name"), arguments]
    if kind == "tool_result":
        content = same_content(block.get("content"))
        return [block.get("tool_use_id"), content, bool(block.get("is_error"))]
    return block
