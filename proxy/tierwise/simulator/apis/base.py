"""What the server needs from a wire format."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from tierwise.simulator.prompt import Json, Prompt, Usage
from tierwise.simulator.script import Answer


@dataclass(frozen=True)
class Turn:
    """Everything that a response is made from."""

    number: int
    """Unique to this answer; its ids are made from it."""
    body: Json
    answer: Answer
    usage: Usage
    signs_calls: bool


class Api(Protocol):
    name: str

    def read(self, body: Json) -> Prompt: ...
    def whole(self, turn: Turn) -> Json: ...
    def stream(self, turn: Turn) -> Iterator[bytes]: ...
    def error(self, message: str) -> Json: ...
    def overflow(self, tokens: int, window: int) -> Json: ...


def pieces(text: str) -> list[str]:
    """Cut text in three, so that a reader has deltas to join."""
    size = max(1, -(-len(text) // 3))
    return [text[start : start + size] for start in range(0, len(text), size)]


def named_event(data: Json) -> bytes:
    return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n".encode()


def openai_error(message: str, param: str | None = None, code: str | None = None) -> Json:
    return {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}
