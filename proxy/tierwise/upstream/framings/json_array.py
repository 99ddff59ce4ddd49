"""Google's streams without `alt=sse`: one JSON array, whose elements come one by one."""

import base64
import re
from typing import ClassVar

from tierwise.upstream.framings.framing import Framing, Reader
from tierwise_core.common.sse import Event, EventReader

_UNFINISHED = b": unfinished "  # then the bytes at which an array broke off, in base64
_IN_STRING = re.compile(rb'["\\]')
_OUTSIDE_STRING = re.compile(rb'["{}\[\]]')


class JsonArray(Framing):
    """An array that the provider has not closed stays open, so that no client takes it for a whole one."""

    content_type: ClassVar[str] = "application/json"

    def __init__(self) -> None:
        self._has_begun = False

    def reader(self) -> Reader:
        return _Elements()

    def framed(self, events: bytes, last: bool) -> bytes:
        reader = EventReader()
        written = [self._element(event.data) for event in reader.feed(events) if event.data]
        rest = reader.rest()
        if rest.startswith(_UNFINISHED):
            written.append(base64.b64decode(rest.removeprefix(_UNFINISHED)))
        elif last:
            written.append(b"\n]" if self._has_begun else b"[]")
        else:
            written.append(rest)  # white space, which keeps the connection alive
        return b"".join(written)

    def _element(self, data: bytes) -> bytes:
        before = b",\r\n" if self._has_begun else b"["
        self._has_begun = True
        return before + data


class _Elements(Reader):
    """Finds where each object ends. That is linear however the bytes are cut, since nothing is scanned twice."""

    def __init__(self) -> None:
        self._buffer = bytearray()  # all since the last object
        self._scanned = 0
        self._start = 0  # of the object that is open
        self._depth = 0  # of objects
        self._is_in_string = False
        self._is_in_array = False

    def feed(self, chunk: bytes) -> list[Event]:
        self._buffer += chunk
        events = []
        while found := (_IN_STRING if self._is_in_string else _OUTSIDE_STRING).search(self._buffer, self._scanned):
            self._scanned = found.end()
            if self._ends_object(bytes(found[0])):
                lines = bytes(self._buffer[self._start : self._scanned]).splitlines()
                events.append(Event(b"".join(b"data: %b\n" % line for line in lines) + b"\n"))
                del self._buffer[: self._scanned]
                self._scanned = 0
        self._scanned = max(self._scanned, len(self._buffer))
        return events

    def rest(self) -> bytes:
        if self._is_in_array or self._buffer.strip(b"[] \t\r\n"):
            return _UNFINISHED + base64.b64encode(self._buffer)
        return b""

    def _ends_object(self, sign: bytes) -> bool:
        """Takes the next sign that matters, and tells whether it closes an element."""
        match sign:
            case b"\\":
                self._scanned += 1
            case b'"':
                self._is_in_string = not self._is_in_string
            case b"{":
                self._start = self._start if self._depth else self._scanned - 1
                self._depth += 1
            case b"}" if self._depth:
                self._depth -= 1
                return self._depth == 0
            case b"[" | b"]" if not self._depth:
                self._is_in_array = sign == b"["
        return False
