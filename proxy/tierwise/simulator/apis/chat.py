"""OpenAI Chat Completions."""

import json
from collections.abc import Iterator

from tierwise.simulator.apis.base import Turn, openai_error, pieces
from tierwise.simulator.prompt import Json, Prompt, Usage, parts_of, without
from tierwise.simulator.signatures import thought_signature


class Chat:
    name = "chat"

    def read(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        prompt.add("tools", body.get("tools") or [])
        for message in body["messages"]:
            other_fields = without(message, "role", "content")
            role = message["role"]
            parts = parts_of(message.get("content"))
            if other_fields:
                # They come first, so that a marker on the last part covers the whole message.
                parts.insert(0, other_fields)
            prompt.add(role, parts)
        return prompt

    def whole(self, turn: Turn) -> Json:
        choice = {
            "index": 0,
            "message": _message(turn),
            "finish_reason": _finish_reason(turn),
        }
        completion = _envelope(turn, "chat.completion")
        completion["choices"] = [choice]
        completion["usage"] = _usage(turn.usage)
        return completion

    def stream(self, turn: Turn) -> Iterator[bytes]:
        for chunk in _chunks(turn):
            yield f"data: {json.dumps(chunk)}\n\n".encode()
        yield b"data: [DONE]\n\n"

    def error(self, message: str) -> Json:
        return openai_error(message, "messages")

    def overflow(self, tokens: int, window: int) -> Json:
        message = (
            f"Input tokens exceed the configured limit of {window} tokens. Your messages resulted in {tokens} tokens."
        )
        return openai_error(message, "messages", "context_length_exceeded")


def _envelope(turn: Turn, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{turn.number}",
        "object": kind,
        "created": 0,
        "model": turn.body.get("model"),
    }


def _message(turn: Turn) -> Json:
    answer = turn.answer
    message: Json = {"role": "assistant", "content": answer.text or ""}
    if answer.thinking:
        message["reasoning_content"] = answer.thinking
    if answer.calls:
        message["content"] = answer.text or None
        message["tool_calls"] = _calls(turn)
    return message


def _finish_reason(turn: Turn) -> str:
    return "tool_calls" if turn.answer.calls else "stop"


def _calls(turn: Turn) -> list[Json]:
    calls = []
    for index, call in enumerate(turn.answer.calls):
        call_id = f"call_{turn.number}_{index}"
        function = {"name": call.name, "arguments": call.arguments_json}
        entry: Json = {"id": call_id, "type": "function", "function": function}
        if turn.signs_calls and index == 0:
            signed = {"thought_signature": thought_signature(call_id)}
            entry["extra_content"] = {"google": signed}
        calls.append(entry)
    return calls


def _chunks(turn: Turn) -> Iterator[Json]:
    """Yields a chunk for each delta, and then one with the usage if the client asked for it."""
    options = turn.body.get("stream_options") or {}
    wants_usage = options.get("include_usage")
    envelope = _envelope(turn, "chat.completion.chunk")
    for choice in _choices(turn):
        chunk = envelope | {"choices": [choice]}
        if wants_usage:
            chunk["usage"] = None
        yield chunk
    if wants_usage:
        yield envelope | {"choices": [], "usage": _usage(turn.usage)}


def _choices(turn: Turn) -> Iterator[Json]:
    for delta in _deltas(turn):
        yield {"index": 0, "delta": delta, "finish_reason": None}
    yield {"index": 0, "delta": {}, "finish_reason": _finish_reason(turn)}


def _deltas(turn: Turn) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in pieces(turn.answer.thinking):
        yield {"reasoning_content": piece}
    for piece in pieces(turn.answer.text):
        yield {"content": piece}
    for index, call in enumerate(_calls(turn)):
        for call_delta in _call_deltas(index, call):
            yield {"tool_calls": [call_delta]}


def _call_deltas(index: int, call: Json) -> Iterator[Json]:
    """Yields the call without its arguments, and then the arguments in pieces."""
    function = call["function"]
    opening = function | {"arguments": ""}
    yield call | {"index": index, "function": opening}
    for piece in pieces(function["arguments"]):
        yield {"index": index, "function": {"arguments": piece}}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
    }
