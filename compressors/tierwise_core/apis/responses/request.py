"""Requests of OpenAI's Responses API.

The items of one answer (reasoning, messages, calls) are one message to us. So reasoning never parts from its
siblings, and a client that leaves it out of its echo still sends the same message at the same position.
"""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import msgspec

from tierwise_core.apis.requests import (
    SEALED_CHARS_PER_TOKEN,
    Items,
    Outcomes,
    RequestFormat,
    Ties,
    kind_of,
    opaque,
    openai_error,
    same_arguments,
    same_content,
    without_nulls,
)
from tierwise_core.common.exact_json import Bytes, Json, dumps, loads
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Call, Outcome, Part, Result, Role, Text, Thinking, strings

CALL_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
_RESULTS = ("function_call_output", "custom_tool_call_output")
# Calls that have an item type of their own: where each has its arguments.
BUILT_IN_CALLS = {"apply_patch_call": "operation", "shell_call": "action", "local_shell_call": "action"}
_OTHER_CALLS = ("computer_call", "tool_search_call", "mcp_approval_request")
_NEVER_DROPPED = (
    "tool_search_call",
    "tool_search_output",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)


class ResponsesRequests(RequestFormat):
    name = "responses"
    path = "/responses"
    history_field = "input"
    prefix_fields = ("model", "tools", "instructions", "text", "reasoning", "parallel_tool_calls", "prompt_cache_key")
    text_type = "input_text"
    media_types = frozenset({"input_image", "input_file", "input_audio"})
    bridges: ClassVar = {("assistant", "assistant"): ("user",)}

    def entries(self, history: Any) -> list[Bytes]:
        text = loads(history) if isinstance(history, msgspec.Raw) else history
        if isinstance(text, str):
            return [dumps({"role": "user", "content": text})]
        return [] if history is None else super().entries(history)

    def split(self, entries: list[Bytes]) -> tuple[list[Bytes], list[Bytes]]:
        head, rest = super().split(entries)
        runs: list[list[Bytes]] = []
        answering = False
        for raw in rest:
            continues, answering = answering, _role(*self.heading(raw)) == "assistant"
            if continues and answering:
                runs[-1].append(raw)
            else:
                runs.append([raw])
        return head, [run[0] if len(run) == 1 else b",".join(run) for run in runs]

    def leads(self, kind: Any, role: Any) -> bool:
        return super().leads(kind, role) or kind == "additional_tools"

    def role(self, items: Items) -> Role:
        return _role(items[0].get("type"), items[0].get("role"))

    def parts(self, items: Items) -> Iterator[Part]:
        for index, item in enumerate(items):
            kind, call_id = kind_of(item), str(item.get("call_id"))
            if kind == "reasoning":
                sealed = len(str(item.get("encrypted_content") or "")) // SEALED_CHARS_PER_TOKEN
                texts = strings([item.get("summary"), item.get("content")])
                yield Thinking((index,), "\n".join(text for text in texts if not text.endswith("_text")), sealed)
            elif (field := CALL_FIELDS.get(kind)) and isinstance(item.get(field), str):
                yield Call((index, field), item[field], call_id, str(item.get("name")), field == "input")
            elif kind in _RESULTS or (kind.endswith("_call_output") and isinstance(item.get("output"), str)):
                for part in self.content_parts(item.get("output"), (index, "output")):
                    yield Result(part.at, part.text, call_id) if isinstance(part, Text) else part
            elif kind in ("", "message"):
                yield from self.content_parts(item.get("content"), (index, "content"))
            else:
                yield opaque(item, (index,), never_dropped=kind in _NEVER_DROPPED)

    def canonical_form(self, items: Items) -> Any:
        def same(item: Json) -> Any:
            kind = kind_of(item)
            if kind in CALL_FIELDS:
                return [item.get("call_id"), item.get("name"), same_arguments(item.get(CALL_FIELDS[kind]))]
            if kind in _RESULTS:
                return [item.get("call_id"), same_content(item.get("output"))]
            if kind in ("", "message"):
                return [item.get("role"), same_content(item.get("content"))]
            return without_nulls(item | {"id": None, "status": None})

        return [same(item) for item in items if kind_of(item) != "reasoning"]

    def ties(self, items: Items) -> Ties:
        calls = tuple(str(item["call_id"]) for item in items if item.get("call_id"))
        if self.role(items) != "assistant":
            refers = kind_of(items[0]) == "item_reference" or without_nulls(items[0]).keys() == {"id"}
            return Ties(closes=calls, refers=refers)
        return Ties(
            calls, needs_reasoning_item=kind_of(items[0]) != "reasoning" and any(item.get("id") for item in items)
        )

    def server_history(self, fields: Json) -> str | None:
        for field in ("previous_response_id", "conversation"):
            if fields.get(field) is not None and dumps(fields[field]) != b"null":
                return field
        return None

    def drop_thinking(self, items: Items, profile: Profile) -> Items:
        # Items that the server ran need their id, and an id needs its reasoning.
        if any(kind_of(item) not in ("", "message", "reasoning", *CALL_FIELDS) for item in items):
            return items
        kept = [item for item in items if kind_of(item) != "reasoning"]
        for item in kept:
            item.pop("id", None)
        return kept or self.say("assistant", "…", profile)

    def say(self, role: Role, text: str, profile: Profile) -> Items:
        block = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return [{"type": "message", "role": role, "content": [block]}]

    def content_field(self, item: Json) -> str:
        return "output" if kind_of(item) in _RESULTS else "content"

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}

    def calls(self, items: Items) -> list[Call]:
        answered = {item.get("call_id") for item in items if kind_of(item).endswith("_output")}
        return super().calls(items) + [
            Call((index,), dumps(item.get(BUILT_IN_CALLS.get(kind, ""))).decode(), str(item.get("call_id")), kind, True)
            for index, item in enumerate(items)
            if (kind := kind_of(item)) in (*BUILT_IN_CALLS, *_OTHER_CALLS) and item.get("call_id") not in answered
        ]

    def results(self, answer: Items, outcomes: Outcomes) -> Items:
        kinds = {item.get("call_id"): kind_of(item) for item in answer}
        return [
            {"type": f"{kinds[call]}_output", "call_id": call} | self._output(kinds[call], outcome)
            for call, outcome in outcomes
        ]

    def _output(self, kind: str, outcome: Outcome) -> Json:
        if kind == "shell_call":
            return {"output": [{"stdout": "", "stderr": outcome.text, "outcome": {"type": "exit", "exit_code": 1}}]}
        output = [self.text_block(outcome.text), *outcome.media] if outcome.media else outcome.text
        return {"output": output} | ({"status": "failed"} if kind == "apply_patch_call" else {})

    def request(self, system: str, messages: Sequence[Bytes], max_output: int) -> Json:
        history = [*map(msgspec.Raw, messages)]
        return {"instructions": system, "input": history, "max_output_tokens": max_output, "store": False}

    def error(self, status: int, message: str) -> Json:
        return openai_error(status, message)


def _role(kind: Any, role: Any) -> Role:
    kind = kind if isinstance(kind, str) else ""
    if role == "assistant" or kind in ("reasoning", "program", "mcp_approval_request") or kind.endswith("_call"):
        return "assistant"
    if kind.endswith("_output") or kind == "mcp_approval_response":
        return "tool"
    return "user" if role == "user" else "system"
