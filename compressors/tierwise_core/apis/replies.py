"""What an API must tell us about its responses, whole and streamed.

A round is one response of the provider. When the model calls a tool of ours, the client's request takes several
rounds, and the client is shown them as one.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from tierwise_core.apis.messages import Items
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json
from tierwise_core.common.sse import Event
from tierwise_core.common.usage import Usage

_TOO_LARGE = 1 << 31  # for a count or an index


class Screen(Protocol):
    """Decides what of an answer the client must not see, or must see otherwise."""

    def hides(self, name: str, arguments: str) -> bool:
        """Tells whether a call is kept from the client."""

    def is_ours(self, tool_name: str) -> bool:
        """Tells whether we added a tool to the request."""

    def cited(self, kind: str, number: int) -> int:
        """Returns the client's number for a source that the provider cites by its place among those it was sent."""


class StreamOptions(NamedTuple):
    screen: Screen | None = None
    hide_usage: bool = False  # we asked for the usage, and the client didn't
    restored: Json | None = None  # fields that a response repeats, as the client gave them


class Stream(ABC):
    """One stream to the client, made of one or more from the provider.

    An event passes as it came, and in its place, unless something in it must change. Under a screen a call waits until
    it is whole, since only then do we know whether to hide it, and all that follows waits behind it. The closing
    events wait for `close`.
    """

    def __init__(self, options: StreamOptions) -> None:
        self.screen = options.screen
        self.hide_usage = options.hide_usage
        self.restored = options.restored or {}
        self.round = 0
        self.earlier: list[Json] = []  # the rounds that we have answered
        self.begin_round()

    def begin_round(self) -> None:
        """Gets ready for the provider's next stream."""
        self.round += 1
        self.reply: Json = {}  # this round so far, in the shape of a whole response
        self.has_output = False  # part of this round's answer has come
        self.ended = False
        self.error: bytes | None = None
        self.closing: list[Event] = []

    @property
    def verbatim(self) -> bool:
        """Whether none of the provider's events can need a change."""
        return self.screen is None and self.round == 1

    @property
    def is_complete(self) -> bool:
        """Whether the provider has sent all of this round's answer."""
        return self.ended

    @abstractmethod
    def feed(self, event: Event) -> bytes:
        """Takes the provider's next event, and returns what to send to the client now."""

    def end_round(self) -> bytes:
        """Returns what the client has yet to see of a round that another will follow."""
        waiting = self.rest_of_round()
        self.earlier.append(self.reply)
        return waiting

    @abstractmethod
    def rest_of_round(self) -> bytes:
        """Returns the events that still wait, without anything that would end the client's answer."""

    @abstractmethod
    def close(self, shown: Json) -> bytes:
        """Returns the last bytes for the client, given the whole response as it sees it, or anything after an error."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """Returns an event that changes nothing, but that SDKs count as a sign of life."""

    @abstractmethod
    def failure(self, error: Json) -> bytes:
        """Returns an error body as an event."""

    def end_with(self, event: Event) -> bytes:
        """Ends the round, and holds its last event back, since another round may follow."""
        self.ended = True
        self.closing.append(event)
        return b""

    def fail(self, event: Event, error: bytes | None = None) -> bytes:
        """Ends the round on an error, and holds the event back, since the request may be mended and sent again."""
        self.error = error or event.data
        return self.end_with(event)


class ReplyFormat(ABC):
    """Reads, joins and writes the responses of one API."""

    usage_field: ClassVar[str] = "usage"  # of a response
    keeps_answers: ClassVar[bool] = False  # so that a later request may name them by their ids

    @abstractmethod
    def stream(self, options: StreamOptions) -> Stream:
        """Starts a stream to a client."""

    @abstractmethod
    def answers(self, reply: Json) -> list[Items]:
        """Returns each choice of a response, as a client would send it back."""

    @abstractmethod
    def usage(self, reply: Json) -> Usage | None:
        """Returns the tokens that a response reports, if it reports any."""

    @abstractmethod
    def is_cut_short(self, reply: Json) -> bool:
        """Tells whether the model refused, or ran into a limit."""

    @abstractmethod
    def is_refused(self, reply: Json) -> bool:
        """Tells whether the model or the provider stopped an answer for good, so that no round may follow it."""

    @abstractmethod
    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        """Joins several rounds into one response, with the id and input usage of the last and the output of all."""

    @abstractmethod
    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        """Returns a response of our own. `name` makes its ids unique."""

    @abstractmethod
    def with_answer(self, own_reply: Json, answer: Items) -> Json:
        """Returns a response of our own with a recorded or scripted answer in place of its text."""

    @abstractmethod
    def spelled(self, usage: Usage) -> Json:
        """Returns counts of tokens as a provider would report them."""

    @abstractmethod
    def events(self, own_reply: Json) -> list[bytes]:
        """Returns a response of our own as a stream."""

    @abstractmethod
    def error(self, status: int, message: str) -> Json:
        """Returns the body of an error of our own."""

    def usage_option(self, current: Any) -> Json:
        """Returns the fields that make a stream report its usage, given the request's `stream_options`."""
        return {}


def as_changed(event: Event, data: Json, changed: Json, named: bool = True) -> bytes:
    """Writes an event with other data. If that equals its own `data`, the provider's bytes are kept."""
    if changed is data or changed == data:
        return event.raw
    return sse.event(changed, named)


def with_restored(response: Json, restored: Json) -> Json:
    """Gives the fields that a response repeats from its request the values that the client had for them."""
    repeated = {name: value for name, value in restored.items() if name in response}
    return response | repeated if repeated else response


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


# Servers that imitate an API don't always keep to it, so these take any value.


def objects(value: Any) -> list[Json]:
    """Returns the objects in what should be an array of them."""
    if not isinstance(value, list):
        return []
    return [inner for inner in value if isinstance(inner, dict)]


def object_at(value: Any, key: str) -> Json:
    """Returns the object under a key, or an empty one."""
    if not isinstance(value, dict):
        return {}
    inner = value.get(key)
    return inner if isinstance(inner, dict) else {}


def number_at(value: Any, key: str) -> int:
    """Returns the count or index under a key, or 0."""
    if not isinstance(value, dict):
        return 0
    inner = value.get(key)
    if isinstance(inner, int) and 0 <= inner < _TOO_LARGE:
        return inner
    return 0


def summed_output(rounds: Sequence[Json], field: str) -> Json:
    """Returns the last round's `usage` field, if it has one, with the output of the earlier rounds added."""
    usage = dict(object_at(rounds[-1], "usage"))
    if not usage:
        return {}
    earlier = 0
    for reply in rounds[:-1]:
        earlier += number_at(reply.get("usage"), field)
    for key in (field, "total_tokens"):
        if key in usage:
            usage[key] = number_at(usage, key) + earlier
    return {"usage": usage}
