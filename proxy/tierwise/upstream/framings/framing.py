"""The interface of a framing, which is also the usual one: server-sent events.

An API's `Stream` reads and writes server-sent events, whatever its host sends. A framing turns the host's bytes into
such events, and those that the client is to see back into the host's bytes.
"""

from typing import ClassVar, Protocol

from tierwise_core.apis.replies import Stream
from tierwise_core.common.exact_json import Json
from tierwise_core.common.sse import Event, EventReader


class Reader(Protocol):
    """Cuts one stream of the provider into events."""

    def feed(self, chunk: bytes) -> list[Event]:
        """Takes the next bytes, and returns the events that they complete."""

    def rest(self) -> bytes:
        """Returns what is left at the stream's end, as the text of an event, which may be unfinished."""


class Framing:
    """Frames one stream to a client, however many rounds it is made of."""

    content_type: ClassVar[str] = "text/event-stream"

    def reader(self) -> Reader:
        return EventReader()

    def framed(self, events: bytes, last: bool) -> bytes:
        """Returns the bytes for the client. The events are whole, except perhaps at the end of the last."""
        return events

    def failure(self, stream: Stream, status: int, error: Json) -> bytes:
        """Returns the event that ends a stream with an error, which is ours or a later round's whole response."""
        return stream.failure(error)
