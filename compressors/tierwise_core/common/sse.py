"""Server-sent events. Reading is linear however the bytes are cut, since it remembers how far it has scanned."""

import re
from typing import Any, NamedTuple

from tierwise_core.common.exact_json import BadJson, Json, dumps, loads

DONE = b"data: [DONE]\n\n"  # ends a Chat Completions stream
WAITING = b": waiting\n\n"  # a comment, which keeps a connection alive and means nothing

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_PARTIAL_BLANK_LINE = 2  # the most bytes of one that can have come without the rest


class Event(NamedTuple):
    raw: bytes  # with its closing blank line

    @property
    def name(self) -> str:
        """The text of the event's `event` line, if it has one."""
        for line in self.raw.splitlines():
            if line.startswith(b"event:"):
                return line.removeprefix(b"event:").strip().decode(errors="replace")
        return ""

    @property
    def data(self) -> bytes:
        """The text of the event's `data` lines."""
        lines = []
        for line in self.raw.splitlines():
            if line.startswith(b"data:"):
                lines.append(line.removeprefix(b"data:").removeprefix(b" "))
        return b"\n".join(lines)

    def json(self) -> Json | None:
        """Returns the data, if it is a JSON object."""
        try:
            value = loads(self.data)
        except BadJson:
            return None
        return value if isinstance(value, dict) else None


class EventReader:
    """Cuts a stream of bytes into events."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = 0

    def feed(self, chunk: bytes) -> list[Event]:
        """Takes the next bytes, and returns the events that they complete."""
        self._buffer += chunk
        events = []
        start = 0
        for blank_line in _BLANK_LINE.finditer(self._buffer, self._scanned):
            end = blank_line.end()
            raw = bytes(self._buffer[start:end])
            events.append(Event(raw))
            start = end
        del self._buffer[:start]
        self._scanned = max(0, len(self._buffer) - _PARTIAL_BLANK_LINE)
        return events

    def rest(self) -> bytes:
        """Returns an event that was begun and never finished."""
        return bytes(self._buffer)


def event(data: Any, named: bool = True) -> bytes:
    """Writes an event. A named one takes its name from the `type` of its data."""
    if named:
        return named_event(str(data["type"]), data)
    return b"data: %b\n\n" % dumps(data)


def named_event(name: str, data: Any) -> bytes:
    quoted_name = dumps(name)  # escaped, so that it stays on one line
    return b"event: %b\ndata: %b\n\n" % (quoted_name[1:-1], dumps(data))
