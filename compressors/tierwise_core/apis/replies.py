"""What an API must tell us about its responses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tierwise_core.apis.requests import Items
from tierwise_core.common.exact_json import Json
from tierwise_core.common.sse import Event
from tierwise_core.common.usage import Usage


class Screen(Protocol):
    """Decides what of an answer the client must not see."""

    def hides(self, name: str, arguments: str) -> bool: ...

    def is_ours(self, tool_name: str) -> bool: ...


class StreamOptions(NamedTuple):
    screen: Screen | None = None
    hide_usage: bool = False  # we asked for the usage, and the client didn't


class Stream(ABC):
    """One stream to the client, made of one or more from the provider.

    Events pass as they came while there is no screen and only one round. The closing events wait for `close`.
    """

    def __init__(self, options: StreamOptions) -> None:
        self.screen, self.hide_usage = options
        self.round = 0
        self.has_output = False  # the client has seen part of an answer
        self.begin_round()

    def begin_round(self) -> None:
        self.round += 1
        self.reply: Json = {}  # this round so far, in the shape of a whole response
        self.ended = False
        self.error: bytes | None = None
        self.closing: list[Event] = []

    @property
    def verbatim(self) -> bool:
        return self.screen is None and self.round == 1

    @property
    def is_complete(self) -> bool:
        return self.ended

    @abstractmethod
    def feed(self, event: Event) -> bytes:
        """What to send to the client now."""

    @abstractmethod
    def ending(self, shown: Json) -> bytes:
        """The closing events of a stream that we have changed; `shown` is the whole response as the client sees it."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """An event that changes nothing, but that SDKs count as a sign of life."""

    @abstractmethod
    def failure(self, error: Json) -> bytes:
        """An error body as an event."""

    def close(self, shown: Json) -> bytes:
        return b"".join(event.raw for event in self.closing) if self.verbatim or self.error else self.ending(shown)

    def fail(self, event: Event, error: bytes | None = None) -> bytes:
        self.error, self.ended = error or event.data, True
        self.closing = [*self.closing, event] if self.verbatim else [event]
        return b""


class ReplyFormat(ABC):
    @abstractmethod
    def stream(self, options: StreamOptions) -> Stream: ...

    @abstractmethod
    def answers(self, reply: Json) -> list[Items]:
        """Each choice, as a client would send it back."""

    @abstractmethod
    def usage(self, reply: Json) -> Usage | None: ...

    @abstractmethod
    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        """Several rounds as one response, with the last one's input usage and all the output's."""

    @abstractmethod
    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        """A response of our own. `name` makes its ids unique."""

    @abstractmethod
    def events(self, own_reply: Json) -> list[bytes]:
        """Such a response as a stream."""

    @abstractmethod
    def is_cut_short(self, reply: Json) -> bool:
        """Whether the model refused, or ran into a limit."""

    def usage_option(self, current: Any) -> Json:
        """The fields that make a stream report its usage, given the request's `stream_options`."""
        return {}


def objects(value: Any) -> list[Json]:
    """The objects in what should be an array of them. Servers that imitate an API don't always keep to it."""
    return [inner for inner in value if isinstance(inner, dict)] if isinstance(value, list) else []


def object_at(value: Any, key: str) -> Json:
    inner = value.get(key) if isinstance(value, dict) else None
    return inner if isinstance(inner, dict) else {}


def number_at(value: Any, key: str) -> int:
    inner = value.get(key) if isinstance(value, dict) else None
    return inner if isinstance(inner, int) and 0 <= inner < 1 << 31 else 0


def summed_output(rounds: Sequence[Json], field: str) -> Json:
    """The last round's `usage` field, with the output of all; nothing if it has none."""
    if not (usage := object_at(rounds[-1], "usage")):
        return {}
    earlier = sum(number_at(reply.get("usage"), field) for reply in rounds[:-1])
    return {"usage": usage | {key: number_at(usage, key) + earlier for key in (field, "total_tokens") if key in usage}}
