"""What the simulator can be told to reply, in terms that fit every API."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def arguments_json(self) -> str:
        return json.dumps(dict(self.arguments))


@dataclass(frozen=True)
class Answer:
    """A model's answer, and any trouble in delivering it."""

    text: str = ""
    thinking: str = ""
    calls: Sequence[Call] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0
    """Seconds before the first byte. `Simulator.resume` ends the wait early, so `math.inf` is allowed."""
    stall_after: int | None = None
    """A stream pauses after this many events, until `Simulator.resume`."""
    cut_after: int | None = None
    """A stream's connection breaks after this many events."""
    withholds_thinking: bool = False
    """In Responses, the reasoning item is only an id, as older servers send it."""


@dataclass(frozen=True)
class Raw:
    """An exact HTTP response: an error, or bytes that no well-behaved provider would send."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HangUp:
    """The connection closes with no response."""


Reply = Answer | Raw | HangUp
