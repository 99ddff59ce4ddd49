"""What the server needs from a host, which by default is the API's own vendor."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from tierwise.simulator.apis import Api
from tierwise.simulator.prompt import Json
from tierwise.simulator.script import Raw


@dataclass(frozen=True)
class Envelope:
    """What a host puts around one request of an API."""

    api: Api
    counts: bool = False
    """The caller asks only for the number of tokens."""
    model: str = ""
    streams: bool = False
    """These two are set by hosts that take them in the path."""

    stream_type: ClassVar[str] = "text/event-stream"

    def opened(self, body: Json) -> Json:
        """Returns a body with the `model` and `stream` that the path implies. A ValueError refuses it."""
        return body

    def count(self, tokens: int) -> Json:
        return {"input_tokens": tokens}

    def refusal(self, status: int, error: Json) -> Raw:
        """Returns the response that carries one of the API's errors."""
        return as_json(status, error)

    def framed(self, events: Iterator[bytes]) -> Iterator[bytes]:
        """Turns the API's server-sent events into the host's stream."""
        return events


def as_json(status: int, body: Json) -> Raw:
    return Raw(status, json.dumps(body).encode())
