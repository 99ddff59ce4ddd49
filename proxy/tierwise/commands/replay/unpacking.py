"""Reads the bytes of a file, which may be compressed."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from tierwise.commands.replay.skips import LogError, Reason

SUFFIXES = (".gz", ".zst")
MOST_BYTES = 512 * 2**20  # of one file, unpacked

_PIECE = 1024  # so small that no piece unpacks to much, and that damage costs little of what came before it
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": partial(zlib.decompressobj, zlib.MAX_WBITS | 16),
    zstandard.FRAME_HEADER: lambda: zstandard.ZstdDecompressor().decompressobj(),
}


class Contents(NamedTuple):
    raw: bytes
    is_whole: bool = True  # False if only the start could be unpacked


def contents(path: Path) -> Contents:
    try:
        _check_size(path, path.stat().st_size)
        raw = path.read_bytes()
    except OSError as error:
        raise LogError(path, Reason.UNREADABLE, error.strerror or "") from None
    for magic, new_decompressor in _DECOMPRESSORS.items():
        if raw.startswith(magic):
            return _unpacked(path, raw, new_decompressor)
    return Contents(raw)


def _unpacked(path: Path, packed: bytes, new_decompressor: Callable[[], Any]) -> Contents:
    """Unpacks one frame after another, up to the first damage."""
    raw = bytearray()
    decompressor = new_decompressor()
    at = 0
    while at < len(packed):
        if decompressor.eof:
            decompressor = new_decompressor()
        piece = packed[at : at + _PIECE]
        try:
            raw += decompressor.decompress(piece)
        except (zlib.error, zstandard.ZstdError):
            return Contents(bytes(raw), is_whole=False)
        _check_size(path, len(raw))
        at += len(piece) - len(decompressor.unused_data)
    return Contents(bytes(raw), decompressor.eof)


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise LogError(path, Reason.TOO_LARGE, f"over {MOST_BYTES // 2**20} MiB")
