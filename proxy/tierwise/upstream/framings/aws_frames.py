"""The binary frames of AWS's event streams.

A frame has a prelude (two lengths and their checksum), headers, a payload and a checksum of all.
botocore can read them and not write them, and only those who sign requests have it installed.
"""

import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_LENGTHS = struct.Struct(">II")
_CHECKSUM_BYTES = 4
_PRELUDE_BYTES = _LENGTHS.size + _CHECKSUM_BYTES
_MOST_BYTES = 32 * 2**20  # more than AWS allows a frame

_STRING = 7
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by type; the others state their own length


class BadFrame(ValueError):
    """The bytes are no frame, so nothing after them can be read either."""


class Frame(NamedTuple):
    headers: dict[str, str]  # only those that are strings
    payload: bytes
    raw: bytes


class FrameReader:
    """Cuts a stream of bytes into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def is_within_frame(self) -> bool:
        return bool(self._buffer)

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        """Takes the next bytes, and yields the frames that they complete. Raises BadFrame."""
        self._buffer += chunk
        while len(self._buffer) >= _PRELUDE_BYTES:
            length, headers_length = _LENGTHS.unpack(_checked(bytes(self._buffer[:_PRELUDE_BYTES])))
            payload_start = _PRELUDE_BYTES + headers_length
            if not payload_start + _CHECKSUM_BYTES <= length <= _MOST_BYTES:
                raise BadFrame
            if len(self._buffer) < length:
                return
            raw = bytes(self._buffer[:length])
            content = _checked(raw)
            headers = _headers(content[_PRELUDE_BYTES:payload_start])
            del self._buffer[:length]
            yield Frame(headers, content[payload_start:], raw)


def frame(headers: Mapping[str, str], payload: bytes) -> bytes:
    packed = b"".join(_header(name.encode(), value.encode()) for name, value in headers.items())
    length = _PRELUDE_BYTES + len(packed) + len(payload) + _CHECKSUM_BYTES
    prelude = _with_checksum(_LENGTHS.pack(length, len(packed)))
    return _with_checksum(prelude + packed + payload)


def _header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value


def _headers(packed: bytes) -> dict[str, str]:
    headers = {}
    start = 0
    while start < len(packed):
        name_end = start + 1 + packed[start]
        if name_end >= len(packed):
            raise BadFrame
        name = packed[start + 1 : name_end].decode(errors="replace")
        kind = packed[name_end]
        start = name_end + 1
        length = _VALUE_BYTES.get(kind)
        if length is None:
            length = int.from_bytes(packed[start : start + 2])
            start += 2
        if kind == _STRING:
            headers[name] = packed[start : start + length].decode(errors="replace")
        start += length
    return headers


def _with_checksum(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _checked(raw: bytes) -> bytes:
    """Returns bytes without the checksum that ends them."""
    content = raw[:-_CHECKSUM_BYTES]
    if _with_checksum(content) != raw:
        raise BadFrame
    return content
