"""Anthropic Messages."""

import json
from collections.abc import Iterator

from tierwise.simulator.apis.base import Turn, named_event, pieces
from tierwise.simulator.prompt import Json, Prompt, parts_of
from tierwise.simulator.signatures import Binding


class Anthropic:
    name = "anthropic"

    def read(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        prompt.add("tools", body.get("tools") or [])
        prompt.add("system", parts_of(body.get("system")))
        for message in body["messages"]:
            prompt.add(message["role"], parts_of(message["content"]))
        return prompt

    def whole(self, turn: Turn) -> Json:
        usage = turn.usage
        return {
            "id": f"msg_{turn.number}",
            "type": "message",
            "role": "assistant",
            "model": turn.body.get("model"),
            "content": list(_content(turn)),
            "stop_reason": "tool_use" if turn.answer.calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.prompt - usage.cached - usage.written,
                "cache_read_input_tokens": usage.cached,
                "cache_creation_input_tokens": usage.written,
                "output_tokens": usage.output,
            },
        }

    def stream(self, turn: Turn) -> Iterator[bytes]:
        return map(named_event, _events(self.whole(turn)))

    def error(self, message: str) -> Json:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def overflow(self, tokens: int, window: int) -> Json:
        return self.error(f"prompt is too long: {tokens} tokens > {window} maximum")


def _content(turn: Turn) -> Iterator[Json]:
    answer = turn.answer
    if answer.thinking:
        signature = Binding.at_end(turn.body).sign(answer.thinking)
        yield {"type": "thinking", "thinking": answer.thinking, "signature": signature}
    if answer.text:
        yield {"type": "text", "text": answer.text}
    for index, call in enumerate(answer.calls):
        yield {"type": "tool_use", "id": f"toolu_{turn.number}_{index}", "name": call.name, "input": {**call.arguments}}


def _events(message: Json) -> Iterator[Json]:
    opening: Json = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        emptied, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | emptied}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """The fields that start empty, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {"thinking": "", "signature": ""}, deltas
    arguments = json.dumps(block["input"])
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]
