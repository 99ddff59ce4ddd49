"""Compressed bytes, each stored once under its hash."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import zstandard

from tierwise.archive.databases.database import Connection, StoreError, presumed, select_among
from tierwise.archive.databases.read_ahead import Questions
from tierwise_core.common.exact_json import Bytes

_SELECT = "SELECT hash, data FROM blobs WHERE hash"


class DamagedItem(StoreError):
    """One item can't be read, though the database itself answers."""


class _Zstd(threading.local):
    """Each thread has contexts of its own, since they are not safe to share."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()


def packed(data: Bytes) -> bytes:
    return _zstd.compressor.compress(memoryview(data))


def unpacked(data: bytes) -> bytes:
    try:
        return _zstd.decompressor.decompress(data)
    except zstandard.ZstdError as error:
        raise DamagedItem(f"a stored item is damaged: {error}") from None


def put(db: Connection, blobs: Iterable[tuple[bytes, Bytes]]) -> None:
    """Stores pairs of a key and its bytes. A key that is already there keeps what it has."""
    rows = [(key, packed(raw)) for key, raw in blobs]
    db.executemany("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", rows)


def has(db: Connection, key: bytes) -> bool:
    """Tells whether a blob that was there a moment ago still is."""
    return presumed(db, "SELECT 1 FROM blobs WHERE hash = ?", [key], (1,)) is not None


def foresee(questions: Questions, keys: str, values: Sequence[Any] = ()) -> None:
    """Foresees `get` for the keys that a query selects."""
    questions.ask_among_each(_SELECT, keys, values)


def get(db: Connection, keys: Sequence[bytes]) -> list[bytes]:
    """Returns the bytes of each key, in their order. Raises DamagedItem if any is missing."""
    found = dict(select_among(db, _SELECT, keys))
    missing = set(keys) - found.keys()
    if missing:
        raise DamagedItem(f"{len(missing)} stored items are missing")
    return [unpacked(found[key]) for key in keys]


def get_one(db: Connection, key: bytes) -> bytes:
    return get(db, [key])[0]


def delete(db: Connection, keys: Iterable[bytes]) -> None:
    db.executemany("DELETE FROM blobs WHERE hash = ?", [(key,) for key in keys])
