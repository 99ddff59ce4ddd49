"""Anthropic Messages."""

import json
from collections.abc import Iterator

from tierwise.simulator.apis.base import Streamed, Turn, named_event, pieces
from tierwise.simulator.prompt import Json, Prompt, Usage, parts_of
from tierwise.simulator.signatures import Binding


class Anthropic:
    name = "anthropic"

    def read(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        tools = body.get("tools") or []
        deferred = {tool.get("name"): tool for tool in tools if tool.get("defer_loading")}
        prompt.add("tools", [tool for tool in tools if not tool.get("defer_loading")])
        prompt.add("system", parts_of(body.get("system")))
        for message in body["messages"]:
            blocks = parts_of(message["content"])
            prompt.add(message["role"], [_expanded(block, deferred) for block in blocks])
        return prompt

    def whole(self, turn: Turn) -> Json:
        return {
            "id": f"msg_{turn.number}",
            "type": "message",
            "role": "assistant",
            "model": turn.body.get("model"),
            "content": list(_content(turn)),
            "stop_reason": "tool_use" if turn.answer.calls else "end_turn",
            "stop_sequence": None,
            "usage": _usage(turn.usage),
        }

    def stream(self, turn: Turn) -> Iterator[bytes]:
        message = self.whole(turn)
        return map(named_event, _events(message))

    def error(self, message: str) -> Json:
        error = {"type": "invalid_request_error", "message": message}
        return {"type": "error", "error": error}

    def overflow(self, tokens: int, window: int) -> Json:
        return self.error(f"prompt is too long: {tokens} tokens > {window} maximum")


def _expanded(block: Json, deferred: dict[str, Json]) -> Json:
    """Returns a block as the model reads it. A deferred tool enters the prompt only where a result refers to it."""
    if block.get("type") == "tool_reference":
        return deferred.get(block["tool_name"], block)
    if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
        return block | {"content": _shortest([_expanded(part, deferred) for part in block["content"]])}
    return block


def _shortest(content: list[Json]) -> list[Json] | str:
    """A string is short for one block of text, so the cache can't tell the two apart."""
    match content:
        case [{"type": "text", "text": str(text), **rest}] if not rest:
            return text
    return content


def _content(turn: Turn) -> Iterator[Json]:
    answer = turn.answer
    if answer.thinking:
        signature = Binding.at_end(turn.body).sign(answer.thinking)
        yield {"type": "thinking", "thinking": answer.thinking, "signature": signature}
    if answer.text:
        yield {"type": "text", "text": answer.text}
    for index, call in enumerate(answer.calls):
        yield {
            "type": "tool_use",
            "id": f"toolu_{turn.number}_{index}",
            "name": call.name,
            "input": dict(call.arguments),
        }


def _usage(usage: Usage) -> Json:
    uncached = usage.prompt - usage.cached - usage.written
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.written,
        "output_tokens": usage.output,
    }


def _events(message: Json) -> Iterator[Json]:
    """Yields the events that stream a finished message."""
    usage = message["usage"]
    usage_so_far = usage | {"output_tokens": 1}
    opening: Json = message | {"content": [], "stop_reason": None, "usage": usage_so_far}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        yield from _block_events(index, block)
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _block_events(index: int, block: Json) -> Iterator[Json]:
    streamed = _STREAMED[block["type"]](block)
    opening = block | streamed.empty_fields
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    for delta in streamed.deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _streamed_text(block: Json) -> Streamed:
    deltas = _deltas("text_delta", "text", block["text"])
    return Streamed({"text": ""}, deltas)


def _streamed_thinking(block: Json) -> Streamed:
    deltas = _deltas("thinking_delta", "thinking", block["thinking"])
    deltas.append({"type": "signature_delta", "signature": block["signature"]})
    return Streamed({"thinking": "", "signature": ""}, deltas)


def _streamed_call(block: Json) -> Streamed:
    arguments = json.dumps(block["input"])
    deltas = _deltas("input_json_delta", "partial_json", arguments)
    return Streamed({"input": {}}, deltas)


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    return [{"type": kind, field: piece} for piece in pieces(text)]


_STREAMED = {
    "text": _streamed_text,
    "thinking": _streamed_thinking,
    "tool_use": _streamed_call,
}
