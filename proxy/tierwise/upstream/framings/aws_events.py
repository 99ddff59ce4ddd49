"""Bedrock's streams, in which each frame is an event or an exception.

A frame becomes an event of the same name, with its payload as the data. The frame itself rides along in a comment, so
that an event which nothing has changed goes to the client exactly as it came.
"""

import base64
from typing import ClassVar

from tierwise.upstream.framings.aws_frames import BadFrame, Frame, FrameReader, frame
from tierwise.upstream.framings.framing import Framing, Reader
from tierwise_core.apis.replies import Stream, object_at
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.sse import Event, EventReader

_ORIGINAL = b": frame "
_EXCEPTION = "Exception"  # ends the name of every kind of error
_BROKEN = "The connection to the upstream broke off, or gave a damaged frame."
_KEEP_ALIVE = "keepAlive"  # SDKs skip an event whose name they don't know
_STREAM_EXCEPTIONS = {400: "validationException", 429: "throttlingException", 503: "serviceUnavailableException"}
_OTHER_EXCEPTION = "internalServerException"


class AwsEvents(Framing):
    """An exception is an event whose name ends in `Exception`, and whose data has a `message`."""

    content_type: ClassVar[str] = "application/vnd.amazon.eventstream"

    def reader(self) -> Reader:
        return _EventsOfFrames(self)

    def framed(self, events: bytes, last: bool) -> bytes:
        return b"".join(map(self._frame_of, EventReader().feed(events)))

    def failure(self, stream: Stream, status: int, error: Json) -> bytes:
        message = error.get("message") or error.get("Message") or object_at(error, "error").get("message")
        name = _STREAM_EXCEPTIONS.get(status, _OTHER_EXCEPTION)
        return self.exception(name, {"message": message or f"The upstream answered with status {status}."})

    def event(self, name: str, payload: Json) -> bytes:
        """Writes the event that the API is to read for a frame."""
        return sse.named_event(name, payload)

    def exception(self, name: str, payload: Json) -> bytes:
        """Does the same for an exception. Its name is in the data too, since that may be all that shows its cause."""
        return sse.named_event(name, payload | {"__type": name})

    def content(self, event: Event) -> tuple[str, bytes]:
        """Returns the name and the payload of the frame for an event that the API wrote."""
        return event.name or _KEEP_ALIVE, event.data or b"{}"

    def _frame_of(self, event: Event) -> bytes:
        if event.raw.startswith(_ORIGINAL):
            return base64.b64decode(event.raw[len(_ORIGINAL) : event.raw.index(b"\n")])
        if event.name.endswith(_EXCEPTION):
            message = object_in(event.data).get("message")
            return _frame("exception", event.name, dumps({"message": message}))
        return _frame("event", *self.content(event))


class _EventsOfFrames(Reader):
    def __init__(self, framing: AwsEvents) -> None:
        self._framing = framing
        self._frames = FrameReader()
        self._is_damaged = False

    def feed(self, chunk: bytes) -> list[Event]:
        if self._is_damaged:
            return []
        events = []
        try:
            for each in self._frames.feed(chunk):
                events.append(Event(b"%b%b\n%b" % (_ORIGINAL, base64.b64encode(each.raw), self._event(each))))
        except BadFrame:
            self._is_damaged = True
            events.append(Event(self._broken()))
        return events

    def rest(self) -> bytes:
        is_cut_off = self._frames.is_within_frame and not self._is_damaged
        return self._broken() if is_cut_off else b""

    def _event(self, given: Frame) -> bytes:
        headers = given.headers
        payload = object_in(given.payload)
        match headers.get(":message-type"):
            case "exception":
                name = headers.get(":exception-type", "")
                return self._framing.exception(name.removesuffix(_EXCEPTION) + _EXCEPTION, payload)
            case "error":  # one that the service's model doesn't list
                message = f"{headers.get(':error-code')}: {headers.get(':error-message')}"
                return self._framing.exception(_OTHER_EXCEPTION, {"message": message})
            case _:
                return self._framing.event(headers.get(":event-type", ""), payload)

    def _broken(self) -> bytes:
        return self._framing.exception(_OTHER_EXCEPTION, {"message": _BROKEN})


def _frame(kind: str, name: str, payload: bytes) -> bytes:
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return frame(headers, payload)
