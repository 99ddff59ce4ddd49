"""Requests of OpenAI's Chat Completions, and of the many servers that imitate it."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from msgspec import Raw

from tierwise_core.apis.requests import (
    SEALED_CHARS_PER_TOKEN,
    BadRequest,
    Items,
    Outcomes,
    RequestFormat,
    kind_of,
    opaque,
    openai_error,
    same_arguments,
    same_content,
    without_nulls,
)
from tierwise_core.common.exact_json import Bytes, Json, dumps
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Call, Part, Path, Result, Role, Text, Thinking

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "tool": "tool", "function": "tool"}
NO_REASONING = " "  # DeepSeek and Kimi refuse a missing or empty field, and take this


class ChatRequests(RequestFormat):
    name = "chat"
    path = "/chat/completions"
    prefix_fields = ("model", "tools", "functions", "response_format", "reasoning_effort", "prompt_cache_key")
    media_types = frozenset({"image_url", "input_audio", "file", "video_url"})
    results_take_media = False
    # Some chat templates demand strict alternation, and a server's name doesn't tell which; so we always keep it.
    bridges: ClassVar = {
        ("user", "user"): ("assistant",),
        ("tool", "user"): ("assistant",),
        ("assistant", "assistant"): ("user",),
        ("system", "assistant"): ("user",),
    }

    def role(self, items: Items) -> Role:
        if not isinstance(role := items[0].get("role"), str):
            raise BadRequest("each element of 'messages' needs a 'role'")
        return _ROLES.get(role, "system")

    def parts(self, items: Items) -> Iterator[Part]:
        message = items[0]
        for field in _REASONING_FIELDS:
            if reasoning := message.get(field):
                if isinstance(reasoning, str):
                    yield Thinking((0, field), reasoning)
                else:
                    yield Thinking((0, field), "", len(dumps(reasoning)) // SEALED_CHARS_PER_TOKEN)
        for part in self.content_parts(message.get("content"), (0, "content")):
            is_result = isinstance(part, Text) and self.role(items) == "tool"
            yield Result(part.at, part.text, str(message.get("tool_call_id", ""))) if is_result else part
        for at, call in _calls(message):
            yield _call_part(call, at)

    def canonical_form(self, items: Items) -> Any:
        message = items[0]
        calls = [
            [part.id, part.name, same_arguments(part.text)] if isinstance(part, Call) else part.text
            for part in (_call_part(call, at) for at, call in _calls(message))
        ]
        if message["role"] == "assistant":
            return ["assistant", same_content(message.get("content")), calls, message.get("refusal") or None]
        return without_nulls(message | {"content": same_content(message.get("content"))})

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        message = items[0]
        had_reasoning = "reasoning_content" in message
        # Gemini's signatures ride on the calls, or through OpenRouter in these details, and must stay.
        details = message.get("reasoning_details")
        signed = [detail for detail in details if _is_gemini(detail)] if isinstance(details, list) else []
        for field in _REASONING_FIELDS:
            message.pop(field, None)
        if signed:
            message["reasoning_details"] = signed
        if had_reasoning and (profile.needs_reasoning or profile.name == "other"):
            message["reasoning_content"] = NO_REASONING
        if isinstance(content := message.get("content"), list):
            message["content"] = [block for block in content if "thinking" not in kind_of(block)] or None
        if not message.get("content") and not message.get("tool_calls") and not message.get("function_call"):
            message["content"] = "…"
        return items

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        reasoning = {"reasoning_content": NO_REASONING} if role == "assistant" and profile.needs_reasoning else {}
        return [{"role": role, "content": text, **reasoning}]

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        return [{"role": "tool", "tool_call_id": call, "content": outcome.text} for call, outcome in outcomes]

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        return {"messages": [{"role": "system", "content": system}, *map(Raw, messages)], "max_tokens": max_output}

    def error(self, status: int, message: str) -> Json:
        return openai_error(status, message)


def _calls(message: Json) -> Iterator[tuple[Path, Any]]:
    if isinstance(calls := message.get("tool_calls"), list):
        yield from (((0, "tool_calls", index), call) for index, call in enumerate(calls))
    if legacy := message.get("function_call"):
        yield (0,), {"function_call": legacy}


def _call_part(call: Any, at: Path) -> Part:
    for holder, field in (("function", "arguments"), ("function_call", "arguments"), ("custom", "input")):
        inner = call.get(holder) if isinstance(call, dict) else None
        if isinstance(inner, dict) and isinstance(text := inner.get(field), str):
            return Call((*at, holder, field), text, str(call.get("id", "")), str(inner.get("name")), field == "input")
    return opaque(call, at)


def _is_gemini(detail: Any) -> bool:
    return kind_of(detail) == "reasoning.encrypted" and "gemini" in str(detail.get("format"))
