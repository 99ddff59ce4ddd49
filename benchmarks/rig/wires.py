"""One conversation as the client of each API sends it, and as the provider answers."""

import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import json

from benchmarks.rig.talks import MODEL, Turn

# The provider puts numbers in their place.
PROMPT, CACHED, FRESH = "<<prompt>>", "<<cached>>", "<<fresh>>"
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
_CLAUDE = "claude-sonnet-4-6"


class Exchange(NamedTuple):
    body: bytes
    reply: dict


class Wire:
    """A client that sends its whole history. Subclasses spell it in their API, from Chat's messages."""

    name = "Chat"
    path = "/v1/chat/completions"

    def __init__(self, turns: list[Turn]) -> None:
        self.turns = turns
        self.names = {call["id"]: name for turn in turns for call, name, _ in _calls(turn.answer)}  # by call id
        self.tools = sorted(set(self.names.values()))

    def exchanges(self) -> Iterator[Exchange]:
        history: list[dict] = []
        for added, answer in self.turns:
            history += self.asking(added)
            reply, echoed = self.answering(answer)
            yield Exchange(json.encode(self.body(history)), reply)
            self.keep(history, reply, echoed)

    def keep(self, history: list[dict], reply: dict, echoed: list[dict]) -> None:
        history += echoed

    def body(self, history: list[dict]) -> dict:
        tools = [{"type": "function", "function": {"name": name, "parameters": _SCHEMA}} for name in self.tools]
        return {"model": MODEL, "tools": tools, "messages": history}

    def asking(self, added: list[dict]) -> list[dict]:
        return added

    def answering(self, answer: dict) -> tuple[dict, list[dict]]:
        """Returns the provider's reply, and what the client sends back of it."""
        usage = {"prompt_tokens": PROMPT, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": CACHED}}
        choice = {"index": 0, "message": answer, "finish_reason": "tool_calls" if "tool_calls" in answer else "stop"}
        return {"id": _new_id("chatcmpl"), "model": MODEL, "choices": [choice], "usage": usage}, [answer]


class References(Wire):
    name = "Responses, references"
    path = "/v1/responses"

    def keep(self, history, reply, echoed):
        history += ({"type": "item_reference", "id": item["id"]} for item in echoed)

    def body(self, history):
        tools = [{"type": "function", "name": name, "parameters": _SCHEMA} for name in self.tools]
        return {"model": MODEL, "tools": tools, "input": history}

    def asking(self, added):
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
            if message["role"] == "tool"
            else message
            for message in added
        ]

    def answering(self, answer):
        text = {"type": "output_text", "text": answer["content"], "annotations": []}
        output = [{"type": "message", "id": _new_id("msg"), "role": "assistant", "content": [text]}]
        for call, _, _ in _calls(answer):
            output.append({"type": "function_call", "id": _new_id("fc"), "call_id": call["id"], **call["function"]})
        usage = {"input_tokens": PROMPT, "output_tokens": 20, "input_tokens_details": {"cached_tokens": CACHED}}
        fields = {"id": _new_id("resp"), "object": "response", "status": "completed", "model": MODEL}
        return fields | {"output": output, "usage": usage}, output


class Chain(References):
    name = "Responses, chain"
    previous: str | None = None

    def keep(self, history, reply, echoed):
        history.clear()
        self.previous = reply["id"]

    def body(self, history):
        return ({"previous_response_id": self.previous} if self.previous else {}) | super().body(history)


class Gemini(Wire):
    name = "Gemini"
    path = "/v1beta/models/gemini-3.1-pro-preview:generateContent"

    def body(self, history):
        declarations = [{"name": name, "parametersJsonSchema": _SCHEMA} for name in self.tools]
        return {"contents": history, "tools": [{"functionDeclarations": declarations}]}

    def asking(self, added):
        return [{"role": "user", "parts": list(map(self._part, added))}]

    def _part(self, message: dict) -> dict:
        if message["role"] != "tool":
            return {"text": message["content"]}
        call_id = message["tool_call_id"]
        response = {"output": message["content"]}
        return {"functionResponse": {"id": call_id, "name": self.names[call_id], "response": response}}

    def answering(self, answer):
        parts = [{"text": answer["content"]}]
        for call, name, arguments in _calls(answer):
            function_call = {"id": call["id"], "name": name, "args": arguments}
            parts.append({"functionCall": function_call, "thoughtSignature": secrets.token_hex(64)})
        content = {"role": "model", "parts": parts}
        usage = {"promptTokenCount": PROMPT, "cachedContentTokenCount": CACHED, "candidatesTokenCount": 20}
        return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}, [content]


class ClaudeOnVertex(Wire):
    name = "Claude on Vertex"
    path = f"/v1/projects/p/locations/global/publishers/anthropic/models/{_CLAUDE}:rawPredict"

    def body(self, history):
        tools = [{"name": name, "input_schema": _SCHEMA} for name in self.tools]
        return {"anthropic_version": "2026-10-21", "max_tokens": 4096, "tools": tools, "messages": history}

    def asking(self, added):
        content = [
            {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
            if message["role"] == "tool"
            else {"type": "text", "text": message["content"]}
            for message in added
        ]
        return [{"role": "user", "content": content}]

    def answering(self, answer):
        content = [{"type": "text", "text": answer["content"]}]
        for call, name, arguments in _calls(answer):
            content.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        message = {"role": "assistant", "content": content}
        usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": 20}
        fields = {"id": _new_id("msg"), "type": "message", "model": _CLAUDE, "stop_reason": _stop_reason(answer)}
        return fields | message | {"usage": usage}, [message]


class InvokeModel(ClaudeOnVertex):
    name = "InvokeModel"
    path = f"/model/us.anthropic.{_CLAUDE}/invoke"


class Converse(Wire):
    name = "Converse"
    path = f"/model/us.anthropic.{_CLAUDE}/converse"

    def body(self, history):
        tools = [{"toolSpec": {"name": name, "inputSchema": {"json": _SCHEMA}}} for name in self.tools]
        return {"messages": history, "toolConfig": {"tools": tools}}

    def asking(self, added):
        content = [
            {"toolResult": {"toolUseId": message["tool_call_id"], "content": [{"text": message["content"]}]}}
            if message["role"] == "tool"
            else {"text": message["content"]}
            for message in added
        ]
        return [{"role": "user", "content": content}]

    def answering(self, answer):
        content = [{"text": answer["content"]}]
        for call, name, arguments in _calls(answer):
            content.append({"toolUse": {"toolUseId": call["id"], "name": name, "input": arguments}})
        message = {"role": "assistant", "content": content}
        usage = {"inputTokens": FRESH, "cacheReadInputTokens": CACHED, "outputTokens": 20}
        return {"output": {"message": message}, "stopReason": _stop_reason(answer), "usage": usage}, [message]


WIRES = (Wire, Chain, References, Gemini, ClaudeOnVertex, InvokeModel, Converse)


def _calls(answer: dict) -> Iterable[tuple[dict, str, dict]]:
    for call in answer.get("tool_calls", ()):
        yield call, call["function"]["name"], json.decode(call["function"]["arguments"])


def _stop_reason(answer: dict) -> str:
    return "tool_use" if "tool_calls" in answer else "end_turn"


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(24)}"
