"""What the simulator remembers of a request."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from tierwise.simulator.prompt import Json, Usage


@dataclass
class Request:
    method: str
    path: str
    query: str
    """Like the path, still percent-encoded."""
    headers: Mapping[str, str]
    raw: bytes
    """The body, less any content encoding."""
    usage: Usage | None = None
    """Set when a model answered."""
    refusal: str | None = None
    """The complaint of the first rule that the request broke."""
    overflowed: bool = False
    abandoned: bool = False
    """The caller left before the response ended."""
    response: bytes = b""
    """The body sent back, so far."""
    expanded: Json | None = None
    """In Responses, the body with the stored items that it names or goes on from."""

    @property
    def body(self) -> Json:
        body: Json = json.loads(self.raw)
        return body
