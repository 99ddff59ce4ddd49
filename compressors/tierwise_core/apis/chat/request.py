"""Requests of Chat Completions."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, ClassVar

from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.canonical import same_arguments, same_content, same_unknown, without_nulls
from tierwise_core.apis.fields import embedded
from tierwise_core.apis.messages import BadRequest, Items
from tierwise_core.apis.parts import SEALED_CHARS_PER_TOKEN, opaque
from tierwise_core.apis.requests import NO_TEXT, Outcomes, RequestFormat
from tierwise_core.common.exact_json import Bytes, Json, dumps
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Call, Part, Path, Result, Role, Text, Thinking, value_at

NO_REASONING = " "  # DeepSeek and Kimi refuse a missing or empty field, and take this

_SIGNATURE = re.compile(rb'"google"\s*:\s*\{\s*"thought_signature"')
_NO_SIGNATURE = "skip_thought_signature_validator"  # Gemini takes this in place of one
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_REASONING_CONTENT = re.compile(rb'"reasoning_content"\s*:\s*"')
_GENERATED_FIELDS = ("images", "audio")
_PLAIN_FIELDS = ("role", "content", "tool_calls", "tool_call_id")
_SHORT_ID_CHARS = 9
_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "tool": "tool", "function": "tool"}
# For each kind of call, the object that has its name, and the field of that object that has its arguments.
_ARGUMENT_FIELDS = {"function": "arguments", "function_call": "arguments", "custom": "input"}


class ChatRequests(RequestFormat):
    prefix_fields = ("model", "tools", "functions", "response_format", "reasoning_effort", "prompt_cache_key")
    output_limit_fields = ("max_completion_tokens", "max_tokens")
    answer_format_fields = (("response_format", None),)
    media_types = frozenset({"image_url", "input_audio", "file", "video_url"})
    any_tool_choices = ("required", "any")  # the second is Mistral's word
    results_take_media = False
    # Some chat templates demand strict alternation, and a server's name doesn't tell which; so we always keep it.
    bridges: ClassVar = {
        ("user", "user"): ("assistant",),
        ("tool", "user"): ("assistant",),
        ("assistant", "assistant"): ("user",),
        ("system", "assistant"): ("user",),
    }

    def role(self, items: Items) -> Role:
        role = items[0].get("role")
        if not isinstance(role, str):
            raise BadRequest("each element of 'messages' needs a 'role'")
        return _ROLES.get(role, "system")

    def parts(self, items: Items) -> Iterator[Part]:
        message = items[0]
        yield from _reasoning_parts(message)
        call_id = str(message.get("tool_call_id", ""))
        for part in self.content_parts(message.get("content"), (0, "content")):
            if isinstance(part, Text) and self.role(items) == "tool":
                yield Result(part.at, part.text, call_id)
            else:
                yield part
        yield from _generated_parts(message)
        yield from _call_parts(message)

    def canonical_form(self, items: Items) -> Any:
        message = items[0]
        content = same_content(message.get("content"))
        if message["role"] != "assistant":
            return without_nulls(message | {"content": content})
        calls = [_canonical_call(part, message) for part in _call_parts(message)]
        return ["assistant", content, calls, message.get("refusal") or None]

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        message = items[0]
        had_reasoning = "reasoning_content" in message
        signatures = _gemini_signatures(message)
        for field in _REASONING_FIELDS:
            message.pop(field, None)
        if signatures:
            message["reasoning_details"] = signatures
        if had_reasoning and _may_need_reasoning(profile):
            message["reasoning_content"] = NO_REASONING

        content = message.get("content")
        if isinstance(content, list):
            kept = [block for block in content if "thinking" not in kind_of(block)]
            message["content"] = kept or None
        has_calls = message.get("tool_calls") or message.get("function_call")
        if not message.get("content") and not has_calls:
            message["content"] = NO_TEXT
        return items

    def needs_reasoning(self, profile: Profile, answers: Iterable[Bytes]) -> bool:
        """The rule goes with the host. Groq serves the same models and refuses the field, so its clients omit it."""
        return _may_need_reasoning(profile) and any(map(_REASONING_CONTENT.search, answers))

    def plainest(self, items: Items, our_calls: Set[str]) -> Items:
        """Groq refuses fields that it doesn't know, and Mistral's templates any call id but of nine characters."""
        message = {field: value for field, value in items[0].items() if field in _PLAIN_FIELDS}
        if message.get("tool_call_id") in our_calls:
            message["tool_call_id"] = _short_id(message["tool_call_id"])
        for call in message.get("tool_calls") or []:
            call.pop("index", None)
            if call.get("id") in our_calls:
                call["id"] = _short_id(call["id"])
        return [message]

    def has_signed_call(self, raw: Bytes) -> bool:
        return _SIGNATURE.search(raw) is not None

    def with_signed_call(self, items: Items) -> Items:
        calls = items[0].get("tool_calls")
        if calls and isinstance(calls, list) and isinstance(calls[0], dict):
            calls[0].setdefault("extra_content", {"google": {"thought_signature": _NO_SIGNATURE}})
        return items

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        message = {"role": role, "content": text}
        if role == "assistant" and profile.needs_reasoning:
            message["reasoning_content"] = NO_REASONING
        return [message]

    def scripted_call(self, call_id: str, name: str, arguments: Json, profile: Profile) -> Items:
        function = {"name": name, "arguments": json.dumps(arguments)}
        [message] = self.say("assistant", "", profile)
        message["content"] = None
        message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
        return [message]

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        messages = []
        for call_id, outcome in outcomes:
            messages.append({"role": "tool", "tool_call_id": call_id, "content": outcome.text})
        return messages

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        function = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        opening = {"role": "system", "content": system}
        return {"messages": [opening, *embedded(messages)], "max_tokens": max_output}

    def portable_request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        fields = self.request(system, messages, max_output)
        del fields["max_tokens"]  # optional, and servers differ on its name
        return fields


def _may_need_reasoning(profile: Profile) -> bool:
    """A deployment's name says nothing of its model."""
    return profile.needs_reasoning or profile.name == "other"


def _short_id(call_id: str) -> str:
    if len(call_id) == _SHORT_ID_CHARS and call_id.isalnum():
        return call_id
    return hashlib.sha256(dumps(call_id)).hexdigest()[:_SHORT_ID_CHARS]


def _reasoning_parts(message: Json) -> Iterator[Thinking]:
    for field in _REASONING_FIELDS:
        reasoning = message.get(field)
        if not reasoning:
            continue
        if isinstance(reasoning, str):
            yield Thinking((0, field), reasoning)
        else:
            sealed_tokens = len(dumps(reasoning)) // SEALED_CHARS_PER_TOKEN
            yield Thinking((0, field), "", sealed_tokens)


def _generated_parts(message: Json) -> Iterator[Part]:
    """Yields the pictures and the speech of an answer. They stand beside its content, so no text can replace them."""
    for field in _GENERATED_FIELDS:
        if message.get(field):
            yield opaque(message[field], (0, field), kind=field)


def _call_parts(message: Json) -> Iterator[Part]:
    calls = message.get("tool_calls")
    if isinstance(calls, list):
        for index, call in enumerate(calls):
            yield _call_part(call, (0, "tool_calls", index))
    legacy_call = message.get("function_call")
    if legacy_call:
        yield _call_part({"function_call": legacy_call}, (0,))


def _call_part(call: Any, at: Path) -> Part:
    """Reads a call of any kind. One of an unknown shape becomes an opaque part."""
    if not isinstance(call, dict):
        return opaque(call, at)
    for holder, field in _ARGUMENT_FIELDS.items():
        inner = call.get(holder)
        if isinstance(inner, dict) and isinstance(inner.get(field), str):
            return Call(
                at=(*at, holder, field),
                text=inner[field],
                id=str(call.get("id", "")),
                name=str(inner.get("name")),
                free_text=holder == "custom",
            )
    return opaque(call, at)


def _canonical_call(part: Part, message: Json) -> Any:
    if isinstance(part, Call):
        return [part.id, part.name, same_arguments(part.text)]
    if part.at == (0,):
        return same_unknown({"function_call": message["function_call"]})
    return same_unknown(value_at([message], part.at))


def _gemini_signatures(message: Json) -> list[Json]:
    """Returns the signatures that OpenRouter puts among the reasoning. Gemini refuses a call without its own."""
    details = message.get("reasoning_details")
    if not isinstance(details, list):
        return []
    encrypted = [detail for detail in details if kind_of(detail) == "reasoning.encrypted"]
    return [detail for detail in encrypted if "gemini" in str(detail.get("format"))]
