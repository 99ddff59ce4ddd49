"""Requests of Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from msgspec import Raw

from tierwise_core.apis.requests import (
    BadRequest,
    Items,
    Outcomes,
    RequestFormat,
    Ties,
    kind_of,
    opaque,
    same_arguments,
    same_content,
)
from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Call, Part, Path, Result, Role, Text

_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
# These load tools or stand for earlier history, so the conversation changes meaning without them.
_NEVER_DROPPED = ("tool_reference", "tool_search_tool_result", "compaction", "fallback", "container_upload")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 504: "timeout_error"}


class AnthropicRequests(RequestFormat):
    name = "anthropic"
    path = "/messages"
    prefix_fields = ("model", "tools", "system", "thinking", "output_config")
    media_types = frozenset({"image", "document"})
    no_tools: ClassVar = {"type": "none"}
    results_share_a_message = True
    # A system message must follow a user message, and be followed by an answer.
    bridges: ClassVar = {
        ("system", "user"): ("assistant",),
        ("system", "system"): ("assistant", "user"),
        ("assistant", "system"): ("user",),
        ("assistant", "assistant"): ("user",),
    }

    def leads(self, kind: Any, role: Any) -> bool:
        return False

    def role(self, items: Items) -> Role:
        role, content = items[0].get("role"), items[0].get("content")
        if not isinstance(role, str):
            raise BadRequest("each element of 'messages' needs a 'role'")
        if role == "user":
            return "tool" if isinstance(content, list) and "tool_result" in map(kind_of, content) else "user"
        return "assistant" if role == "assistant" else "system"

    def parts(self, items: Items) -> Iterator[Part]:
        return self.content_parts(items[0].get("content"), (0, "content"))

    def block_parts(self, block: Any, at: Path) -> Iterator[Part]:
        kind = kind_of(block)
        if kind == "tool_use" and isinstance(block.get("input"), dict):
            yield Call((*at, "input"), dumps(block["input"]).decode(), str(block.get("id")), str(block.get("name")))
        elif kind == "tool_result":
            call_id, failed = str(block.get("tool_use_id")), bool(block.get("is_error"))
            for part in self.content_parts(block.get("content"), (*at, "content")):
                yield Result(part.at, part.text, call_id, failed) if isinstance(part, Text) else part
        elif kind in _NEVER_DROPPED:
            yield opaque(block, at, never_dropped=True)
        else:
            yield from super().block_parts(block, at)

    def canonical_form(self, items: Items) -> Any:
        def same(block: Any) -> Any:
            if kind_of(block) == "tool_use":
                return [block.get("id"), block.get("name"), same_arguments(block.get("input"))]
            if kind_of(block) == "tool_result":
                return [block.get("tool_use_id"), same_content(block.get("content")), bool(block.get("is_error"))]
            return block

        return [items[0]["role"], [same(block) for block in same_content(items[0].get("content"))]]

    def ties(self, items: Items) -> Ties:
        content = items[0].get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        opens = (str(block.get("id")) for block in blocks if kind_of(block) in _SERVER_CALLS)
        closes = (str(block.get("tool_use_id")) for block in blocks if kind_of(block).endswith("_tool_result"))
        return Ties(tuple(opens), tuple(closes))

    def server_history(self, fields: Json) -> str | None:
        return "thread" if kind_of(loads(dumps(fields.get("thread")))) == "continue" else None

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        kept = [block for block in self.blocks(items[0]) if kind_of(block) not in _THINKING]
        items[0]["content"] = kept or [self.text_block("…")]
        return items

    def arguments(self, text: str) -> Any:
        return Raw(text)

    def takes_marker(self, block: Json) -> bool:
        return kind_of(block) in ("tool_result", "image", "document") or super().takes_marker(block)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        blocks = [
            {"type": "tool_result", "tool_use_id": call, "content": [self.text_block(outcome.text), *outcome.media]}
            | ({"is_error": True} if outcome.failed else {})
            for call, outcome in outcomes
        ]
        return [{"role": "user", "content": blocks}]

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        return {"system": system, "messages": [*map(Raw, messages)], "max_tokens": max_output}

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
