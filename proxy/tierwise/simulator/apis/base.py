"""What the server needs from a wire format."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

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

    def read(self, body: Json) -> Prompt:
        """Returns a request as the cache sees it."""

    def whole(self, turn: Turn) -> Json:
        """Returns the body of a response that is not streamed."""

    def stream(self, turn: Turn) -> Iterator[bytes]:
        """Yields the events of a streamed response."""

    def error(self, message: str) -> Json:
        """Returns the body that refuses an invalid request."""

    def overflow(self, tokens: int, window: int) -> Json:
        """Returns the body that refuses a prompt for its length."""


class Streamed(NamedTuple):
    """How one part of an answer is streamed: it opens with some fields empty, and deltas then fill them."""

    empty_fields: Json
    deltas: list[Json]


def pieces(text: str) -> Iterator[str]:
    """Cuts text in three, so that a reader has deltas to join."""
    size = math.ceil(len(text) / 3)
    while text:
        yield text[:size]
        text = text[size:]


def named_event(data: Json) -> bytes:
    kind = data["type"]
    return f"event: {kind}\ndata: {json.dumps(data)}\n\n".encode()


def openai_error(message: str, param: str | None = None, code: str | None = None) -> Json:
    error = {
        "message": message,
        "type": "invalid_request_error",
        "param": param,
        "code": code,
    }
    return {"error": error}
