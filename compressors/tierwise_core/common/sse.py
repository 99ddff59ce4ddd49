"""Server-sent events. Reading is linear however the bytes are cut, since it remembers how far it has scanned."""

import re
from typing import Any, NamedTuple

from tierwise_core.common.exact_json import BadJson, Json, dumps, loads

DONE = b"data: [DONE]\n\n"  # ends a Chat Completions stream
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")


class Event(NamedTuple):
    raw: bytes  # with its closing blank line

    @property
    def data(self) -> bytes:
        return b"\n".join(line[5:].removeprefix(b" ") for line in self.raw.splitlines() if line.startswith(b"data:"))

    def json(self) -> Json | None:
        """The data, if it is a JSON object."""
        try:
            value = loads(self.data)
        except BadJson:
            return None
        return value if isinstance(value, dict) else None


class EventReader:
    def __init__(self) -> None:
        self._buffer, self._scanned = bytearray(), 0

    def feed(self, chunk: bytes) -> list[Event]:
        self._buffer += chunk
        events, start = [], 0
        for found in _BLANK_LINE.finditer(self._buffer, self._scanned):
            events.append(Event(bytes(self._buffer[start : found.end()])))
            start = found.end()
        del self._buffer[:start]
        self._scanned = max(0, len(self._buffer) - 2)
        return events

    def rest(self) -> bytes:
        """An event that was begun and never finished."""
        return bytes(self._buffer)


def event(data: Any, named: bool = True) -> bytes:
    name = b"event: %b\n" % dumps(str(data["type"]))[1:-1] if named else b""  # escaped, so that it stays one line
    return b"%bdata: %b\n\n" % (name, dumps(data))
