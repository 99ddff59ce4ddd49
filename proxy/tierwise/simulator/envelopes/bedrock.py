"""Amazon Bedrock: its errors and its binary streams."""

import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

from tierwise.simulator.envelopes.base import Envelope, as_json
from tierwise.simulator.prompt import Json
from tierwise.simulator.script import Raw

EVENT_STREAM = "application/vnd.amazon.eventstream"
_STRING = 7


class Bedrock(Envelope):
    stream_type = EVENT_STREAM

    def opened(self, body: Json) -> Json:
        return body | {"model": self.model, "stream": self.streams}

    def count(self, tokens: int) -> Json:
        return {"inputTokens": tokens}

    def refusal(self, status: int, error: Json) -> Raw:
        message = error.get("error", error)["message"]
        return replace(as_json(status, {"message": message}), headers={"x-amzn-ErrorType": "ValidationException"})

    def framed(self, events: Iterator[bytes]) -> Iterator[bytes]:
        """Each event becomes a frame of the same name."""
        for event in events:
            name, data = name_and_data(event)
            yield frame(name, data)


def name_and_data(event: bytes) -> tuple[str, Json]:
    name, _, data = event.decode().removeprefix("event: ").partition("\ndata: ")
    return name, json.loads(data)


def frame(name: str, data: Json, kind: str = "event") -> bytes:
    """Writes an event, or an exception. Bedrock pads each, so that its length says little about its text."""
    headers = b""
    for key, value in ((f":{kind}-type", name), (":content-type", "application/json"), (":message-type", kind)):
        headers += struct.pack(f">B{len(key)}sBH", len(key), key.encode(), _STRING, len(value)) + value.encode()
    payload = json.dumps(data | {"p": "abcdefghijk"[: len(name)]}).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    return _checksummed(_checksummed(prelude) + headers + payload)


def _checksummed(content: bytes) -> bytes:
    return content + struct.pack(">I", zlib.crc32(content))
