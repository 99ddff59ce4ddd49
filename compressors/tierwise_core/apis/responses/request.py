"""Requests of the Responses API.

The items of one answer (reasoning, messages, calls) are one message to us. So reasoning never parts from its
siblings, and a client that leaves it out of its echo still sends the same message at the same position.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar

from msgspec import Raw

from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.caching import CACHE_CONTROL
from tierwise_core.apis.canonical import same_arguments, same_content, without_nulls
from tierwise_core.apis.fields import embedded
from tierwise_core.apis.messages import Items, Ties
from tierwise_core.apis.parts import SEALED_CHARS_PER_TOKEN, opaque
from tierwise_core.apis.requests import NO_TEXT, Outcomes, RequestFormat
from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.profiles import MarkerField, Profile
from tierwise_core.common.transcript import Call, Outcome, Part, Result, Role, Text, Thinking, strings
from tierwise_core.common.unsaved import Unsaved

# For each type of call, the field that has its arguments: first for the app's own tools, then for built-in ones.
CALL_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
BUILT_IN_CALLS = {"apply_patch_call": "operation", "shell_call": "action", "local_shell_call": "action"}

_OTHER_CLIENT_CALLS = (*BUILT_IN_CALLS, "computer_call", "tool_search_call", "mcp_approval_request")
_MESSAGES = ("message", "")  # a message needn't have a type
_RESULTS = ("function_call_output", "custom_tool_call_output")
_VALID_WITHOUT_ID = (*_MESSAGES, *CALL_FIELDS)
# These load tools or grant their use, so the conversation changes meaning without them.
_NEVER_DROPPED = (
    "tool_search_call",
    "tool_search_output",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)
_ANSWER_START = re.compile(rb'\{"type": ?"(?:reasoning|function_call|custom_tool_call|message", ?"role": ?"assistant)"')
_RESULT_START = re.compile(rb'\{"type": ?"(?:function|custom_tool)_call_output"')


class ResponsesRequests(RequestFormat):
    history_field = "input"
    prefix_fields = ("model", "tools", "instructions", "text", "reasoning", "parallel_tool_calls", "prompt_cache_key")
    system_fields = ("instructions",)
    stored_system_fields = ("prompt",)
    output_limit_fields = ("max_output_tokens",)
    answer_format_fields = (("text", "format"),)
    text_type = "input_text"
    media_types = frozenset({"input_image", "input_file", "input_audio"})
    any_tool_choices = ("required",)
    bridges: ClassVar = {("assistant", "assistant"): ("user",)}

    def entries(self, history: Any) -> list[Bytes]:
        """The input may also be missing, or plain text, which stands for one message of the user."""
        if history is None:
            return []
        text = loads(history) if isinstance(history, Raw) else history
        if isinstance(text, str):
            return [dumps({"role": "user", "content": text})]
        return super().entries(history)

    def split(self, entries: list[Bytes]) -> tuple[list[Bytes], list[Bytes]]:
        head, rest = super().split(entries)
        messages: list[Bytes] = []
        for is_answer, run in groupby(rest, self._is_of_an_answer):
            neighbours = list(run)
            messages += [_joined(neighbours)] if is_answer else neighbours
        return head, messages

    def _is_of_an_answer(self, entry: Bytes) -> bool:
        """Every request asks this of its whole history, so the usual entries are known by their first bytes."""
        if _ANSWER_START.match(entry):
            return True
        return not _RESULT_START.match(entry) and _role(*self.heading(entry)) == "assistant"

    def leads(self, kind: Any, role: Any) -> bool:
        return super().leads(kind, role) or kind == "additional_tools"

    def declares_tools(self, entry: Json) -> bool:
        return kind_of(entry) == "additional_tools"

    def why_unsaved(self, fields: Json) -> Unsaved | None:
        if dumps(fields.get("conversation")) != b"null":
            return "conversation"
        if dumps(fields.get("previous_response_id")) != b"null":
            return "unknown_chain"
        return None

    def role(self, items: Items) -> Role:
        first = items[0]
        return _role(first.get("type"), first.get("role"))

    def parts(self, items: Items) -> Iterator[Part]:
        for index, item in enumerate(items):
            kind = kind_of(item)
            if kind == "reasoning":
                yield _thinking_part(item, index)
            elif _is_editable_call(item):
                yield _call_part(item, index)
            elif _is_editable_result(item):
                yield from self._result_parts(item, index)
            elif kind in _MESSAGES:
                yield from self.content_parts(item.get("content"), (index, "content"))
            else:
                yield opaque(item, (index,), never_dropped=kind in _NEVER_DROPPED)

    def _result_parts(self, item: Json, index: int) -> Iterator[Part]:
        call_id = str(item.get("call_id"))
        for part in self.content_parts(item.get("output"), (index, "output")):
            if isinstance(part, Text):
                yield Result(part.at, part.text, call_id)
            else:
                yield part

    def media_within(self, value: Any) -> Iterator[Json]:
        kind = kind_of(value)
        if kind == "computer_screenshot" and value.get("image_url"):
            yield {"type": "input_image", "image_url": value["image_url"]}
        elif kind == "image_generation_call" and value.get("result"):
            media_type = f"image/{value.get('output_format') or 'png'}"
            yield {"type": "input_image", "image_url": f"data:{media_type};base64,{value['result']}"}
        else:
            yield from super().media_within(value)

    def canonical_form(self, items: Items) -> Any:
        return [_canonical_item(item) for item in _without_reasoning(items)]

    def ties(self, items: Items) -> Ties:
        first = items[0]
        call_ids = [item.get("call_id") for item in items]
        calls = tuple(str(call_id) for call_id in call_ids if call_id)
        if self.role(items) != "assistant":
            return Ties(closes=calls, refers=_is_reference(first))
        has_ids = any(item.get("id") for item in items)
        return Ties(opens=calls, needs_reasoning_item=has_ids and kind_of(first) != "reasoning")

    def calls(self, items: Items) -> list[Call]:
        """Calls to built-in tools count too, unless the provider has run them and the answer holds their output."""
        calls = super().calls(items)
        outputs = [item for item in items if kind_of(item).endswith("_output")]
        answered = {item.get("call_id") for item in outputs}
        for index, item in enumerate(items):
            if kind_of(item) in _OTHER_CLIENT_CALLS and item.get("call_id") not in answered:
                calls.append(_built_in_call(item, index))
        return calls

    def content_field(self, item: Json) -> str:
        return "output" if kind_of(item) in _RESULTS else "content"

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        """An id needs its reasoning, so the ids go too. An answer with an item that needs its id stays as it is."""
        if self.must_keep_thinking(items, profile):
            return items
        kept = _without_reasoning(items)
        if any(kind_of(item) not in _VALID_WITHOUT_ID for item in kept):
            return items
        for item in kept:
            item.pop("id", None)
        return kept or self.say("assistant", NO_TEXT, profile)

    def marker_field(self, of_model: MarkerField | None, client_marks: bool) -> MarkerField | None:
        """This API has no place for Anthropic's markers, even where a gateway serves Claude through it."""
        return None if of_model == CACHE_CONTROL else of_model

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        kind = "output_text" if role == "assistant" else "input_text"
        block = {"type": kind, "text": text}
        return [{"type": "message", "role": role, "content": [block]}]

    def scripted_call(self, call_id: str, name: str, arguments: Json, profile: Profile) -> Items:
        text = json.dumps(arguments)
        return [{"type": "function_call", "call_id": call_id, "name": name, "arguments": text}]

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        kinds = {item.get("call_id"): kind_of(item) for item in answer}
        return [self._result(kinds[call_id], call_id, outcome) for call_id, outcome in outcomes]

    def _result(self, call_kind: str, call_id: str, outcome: Outcome) -> Json:
        """Returns the output item for a call. We answer a built-in tool only to refuse it, so those are failures."""
        item: Json = {"type": f"{call_kind}_output", "call_id": call_id}
        if call_kind == "shell_call":
            failure = {"type": "exit", "exit_code": 1}
            item["output"] = [{"stdout": "", "stderr": outcome.text, "outcome": failure}]
        elif outcome.media:
            item["output"] = [self.text_block(outcome.text), *outcome.media]
        else:
            item["output"] = outcome.text
        if call_kind == "apply_patch_call":
            item["status"] = "failed"
        return item

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}

    def add_tools(self, fields: Json, head: list[Bytes], tools: Sequence[bytes]) -> None:
        """An app with no `tools` field declares its own inside the input, so ours go there too."""
        own = fields.get("tools")
        if own and isinstance(own, list):
            super().add_tools(fields, head, tools)
        else:
            entry = {"type": "additional_tools", "role": "developer", "tools": embedded(tools)}
            head.append(dumps(entry))

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        return {"instructions": system, "input": embedded(messages), "max_output_tokens": max_output, "store": False}


def _role(kind: Any, role: Any) -> Role:
    if not isinstance(kind, str):
        kind = ""
    if role == "assistant" or kind in ("reasoning", "program", "mcp_approval_request") or kind.endswith("_call"):
        return "assistant"
    if kind.endswith("_output") or kind == "mcp_approval_response":
        return "tool"
    return "user" if role == "user" else "system"


def _joined(entries: list[Bytes]) -> Bytes:
    """Makes one message of an answer's entries. A single entry is not copied."""
    if len(entries) == 1:
        return entries[0]
    return b",".join(entries)


def _without_reasoning(items: Items) -> Items:
    return [item for item in items if kind_of(item) != "reasoning"]


def _is_editable_call(item: Json) -> bool:
    field = CALL_FIELDS.get(kind_of(item))
    return field is not None and isinstance(item.get(field), str)


def _is_editable_result(item: Json) -> bool:
    kind = kind_of(item)
    if kind in _RESULTS:
        return True
    return kind.endswith("_call_output") and isinstance(item.get("output"), str)


def _is_reference(item: Json) -> bool:
    """Tells whether an item only names one that the provider has stored."""
    return kind_of(item) == "item_reference" or without_nulls(item).keys() == {"id"}


def _thinking_part(item: Json, index: int) -> Thinking:
    found = strings([item.get("summary"), item.get("content")])
    texts = [text for text in found if not text.endswith("_text")]  # the others are the types of blocks
    seal = str(item.get("encrypted_content") or "")
    return Thinking((index,), "\n".join(texts), len(seal) // SEALED_CHARS_PER_TOKEN)


def _call_part(item: Json, index: int) -> Call:
    field = CALL_FIELDS[item["type"]]
    return Call(
        at=(index, field),
        text=item[field],
        id=str(item.get("call_id")),
        name=str(item.get("name")),
        free_text=field == "input",
    )


def _built_in_call(item: Json, index: int) -> Call:
    kind = item["type"]
    arguments = item.get(BUILT_IN_CALLS.get(kind, ""))
    return Call(
        at=(index,),
        text=dumps(arguments).decode(),
        id=str(item.get("call_id")),
        name=kind,
        free_text=True,
    )


def _canonical_item(item: Json) -> Any:
    kind = kind_of(item)
    if kind in CALL_FIELDS:
        arguments = same_arguments(item.get(CALL_FIELDS[kind]))
        return [item.get("call_id"), item.get("name"), arguments]
    if kind in _RESULTS:
        return [item.get("call_id"), same_content(item.get("output"))]
    if kind in _MESSAGES:
        return [item.get("role"), same_content(item.get("content"))]
    return without_nulls(item | {"id": None, "status": None})
