"""OpenAI Chat Completions."""

import json
from collections.abc import Iterator

from tierwise.simulator.apis.base import Turn, openai_error, pieces
from tierwise.simulator.prompt import Json, Prompt, parts_of
from tierwise.simulator.signatures import thought_signature


class Chat:
    name = "chat"

    def read(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        prompt.add("tools", body.get("tools") or [])
        for message in body["messages"]:
            rest = {key: value for key, value in message.items() if key not in ("role", "content")}
            # The other fields come first, so that a marker on the last part covers the whole message.
            prompt.add(message["role"], ([rest] if rest else []) + parts_of(message.get("content")))
        return prompt

    def whole(self, turn: Turn) -> Json:
        message: Json = {"role": "assistant", "content": turn.answer.text or (None if turn.answer.calls else "")}
        if turn.answer.thinking:
            message["reasoning_content"] = turn.answer.thinking
        if turn.answer.calls:
            message["tool_calls"] = _calls(turn)
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(turn)}
        return _envelope(turn, "chat.completion") | {"choices": [choice], "usage": _usage(turn)}

    def stream(self, turn: Turn) -> Iterator[bytes]:
        envelope = _envelope(turn, "chat.completion.chunk")
        choices: list[Json] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in _deltas(turn)]
        choices.append({"index": 0, "delta": {}, "finish_reason": _finish_reason(turn)})
        chunks = [envelope | {"choices": [choice]} for choice in choices]
        if (turn.body.get("stream_options") or {}).get("include_usage"):
            chunks = [chunk | {"usage": None} for chunk in chunks]
            chunks.append(envelope | {"choices": [], "usage": _usage(turn)})
        for chunk in chunks:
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
    return {"id": f"chatcmpl-{turn.number}", "object": kind, "created": 0, "model": turn.body.get("model")}


def _finish_reason(turn: Turn) -> str:
    return "tool_calls" if turn.answer.calls else "stop"


def _calls(turn: Turn) -> list[Json]:
    calls: list[Json] = [
        {
            "id": f"call_{turn.number}_{index}",
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments_json},
        }
        for index, call in enumerate(turn.answer.calls)
    ]
    if calls and turn.signs_calls:
        calls[0]["extra_content"] = {"google": {"thought_signature": thought_signature(calls[0]["id"])}}
    return calls


def _deltas(turn: Turn) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in pieces(turn.answer.thinking):
        yield {"reasoning_content": piece}
    for piece in pieces(turn.answer.text):
        yield {"content": piece}
    for index, call in enumerate(_calls(turn)):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _usage(turn: Turn) -> Json:
    usage = turn.usage
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
    }
