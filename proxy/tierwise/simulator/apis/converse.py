"""Bedrock's Converse. Like Bedrock, it turns a request into the model's own format, which here is always Messages."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tierwise.simulator.apis.anthropic import Anthropic
from tierwise.simulator.apis.base import Turn, pieces
from tierwise.simulator.converse_blocks import as_messages, from_messages
from tierwise.simulator.prompt import Json, Prompt, Usage, without

_MESSAGES = Anthropic()


class Converse:
    name = "converse"

    def read(self, body: Json) -> Prompt:
        return Prompt(body, _MESSAGES.read(as_messages(body)).blocks)

    def whole(self, turn: Turn) -> Json:
        message = _MESSAGES.whole(replace(turn, body=as_messages(turn.body)))
        content = [from_messages(block) for block in message["content"]]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": message["stop_reason"],
            "usage": _usage(turn.usage),
            "metrics": {"latencyMs": 1},
        }

    def stream(self, turn: Turn) -> Iterator[bytes]:
        for name, data in _events(self.whole(turn)):
            yield f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()

    def error(self, message: str) -> Json:
        return {"message": message}

    def overflow(self, tokens: int, window: int) -> Json:
        return self.error("Input is too long for requested model.")


def _usage(usage: Usage) -> Json:
    return {
        "inputTokens": usage.prompt - usage.cached - usage.written,
        "outputTokens": usage.output,
        "totalTokens": usage.prompt + usage.output,
        "cacheReadInputTokens": usage.cached,
        "cacheWriteInputTokens": usage.written,
    }


def _events(reply: Json) -> Iterator[tuple[str, Json]]:
    """Yields the events that stream a finished reply. Only a call has a start, and the usage comes after the stop."""
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(reply["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        if "toolUse" in block:
            yield "contentBlockStart", place | {"start": {"toolUse": without(block["toolUse"], "input")}}
        for delta in _deltas(block):
            yield "contentBlockDelta", place | {"delta": delta}
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": reply["stopReason"]}
    yield "metadata", {"usage": reply["usage"], "metrics": reply["metrics"]}


def _deltas(block: Json) -> list[Any]:
    if "toolUse" in block:
        arguments = block["toolUse"]["input"]
        fragments = pieces(json.dumps(arguments)) if arguments else [""]
        return [{"toolUse": {"input": piece}} for piece in fragments]
    if "reasoningContent" in block:
        thought = block["reasoningContent"]["reasoningText"]
        texts = [{"reasoningContent": {"text": piece}} for piece in pieces(thought["text"])]
        return [*texts, {"reasoningContent": {"signature": thought["signature"]}}]
    return [{"text": piece} for piece in pieces(block["text"])]
