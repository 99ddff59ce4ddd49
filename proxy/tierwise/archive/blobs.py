"""Compressed, content-addressed bytes, and views stored as them."""

import threading
from collections.abc import Callable, Iterable, Sequence

import msgspec
import zstandard

from tierwise.archive.database import Connection, StoreError, slots
from tierwise_core.common.exact_json import Bytes
from tierwise_core.conversation.history import digest
from tierwise_core.conversation.view import Bucket, View

_BATCH = 500
_VIEWS = "SELECT DISTINCT view FROM requests WHERE view IS NOT NULL AND"
_IN_SCOPE = "conversation IN (SELECT id FROM conversations WHERE scope = ?)"
_SHARED_FROM = 2000  # bytes; a smaller bucket is cheaper inside its view than in a row of its own
_local = threading.local()  # a zstd context is not safe to share between threads


class DamagedItem(StoreError):
    """One item can't be read, though the database itself answers."""


class _StoredView(msgspec.Struct):
    buckets: list[bytes | Bucket]  # a hash, or the bucket itself
    rest: View


def packed(data: Bytes) -> bytes:
    if not hasattr(_local, "compressor"):
        _local.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    compressed: bytes = _local.compressor.compress(data)
    return compressed


def unpacked(data: bytes) -> bytes:
    if not hasattr(_local, "decompressor"):
        _local.decompressor = zstandard.ZstdDecompressor()
    try:
        plain: bytes = _local.decompressor.decompress(data)
    except zstandard.ZstdError as error:
        raise DamagedItem(f"a stored item is damaged: {error}") from None
    return plain


def put(db: Connection, blobs: Iterable[tuple[bytes, Bytes]]) -> None:
    db.executemany("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", [(key, packed(raw)) for key, raw in blobs])


def has(db: Connection, key: bytes | None) -> bool:
    """Forgetting may have replaced a view since a request read it."""
    return key is None or db.execute("SELECT 1 FROM blobs WHERE hash = ?", [key]).fetchone() is not None


def get(db: Connection, keys: Sequence[bytes]) -> list[bytes]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _BATCH):
        batch = keys[start : start + _BATCH]
        found.update(db.execute(f"SELECT hash, data FROM blobs WHERE hash IN ({slots(batch)})", batch).fetchall())
    if missing := set(keys) - found.keys():
        raise DamagedItem(f"{len(missing)} stored items are missing")
    return [unpacked(found[key]) for key in keys]


def put_view(db: Connection, scope: bytes, view: View) -> bytes:
    """Views share their buckets, so a rewrite stores only those that it made."""
    blobs: dict[bytes, Bytes] = {}

    def stored(value: msgspec.Struct) -> bytes:
        raw = msgspec.msgpack.encode(value)
        blobs[key := digest(scope, raw)] = raw
        return key

    buckets = [stored(bucket) if sum(map(len, bucket.messages)) >= _SHARED_FROM else bucket for bucket in view.buckets]
    key = stored(_StoredView(buckets, msgspec.structs.replace(view, buckets=())))
    put(db, blobs.items())
    return key


def get_view(db: Connection, key: bytes) -> View:
    stored = _stored_view(db, key)
    shared = iter(get(db, [entry for entry in stored.buckets if isinstance(entry, bytes)]))
    buckets = (msgspec.msgpack.decode(next(shared), type=Bucket) if isinstance(b, bytes) else b for b in stored.buckets)
    return msgspec.structs.replace(stored.rest, buckets=tuple(buckets))


def replace_views(db: Connection, scope: bytes, conversation: str, change: Callable[[View], View]) -> None:
    """Changes a conversation's views for all that share them."""
    replaced = []
    for (key,) in db.execute(f"{_VIEWS} conversation = ?", [conversation]).fetchall():
        if (new := change(old := get_view(db, key))) is not old:
            replaced.append(key)
            sql = f"UPDATE requests SET view = ? WHERE view = ? AND {_IN_SCOPE}"
            db.execute(sql, [put_view(db, scope, new), key, scope])
    release_views(db, scope, replaced)


def release_views(db: Connection, scope: bytes, keys: Iterable[bytes]) -> None:
    """Deletes what these views are made of, but for what a stored request still needs."""
    unused = {part for key in keys for part in keys_of_view(db, key)}
    for (key,) in db.execute(f"{_VIEWS} {_IN_SCOPE}", [scope]).fetchall() if unused else ():
        unused.difference_update(keys_of_view(db, key))
    db.executemany("DELETE FROM blobs WHERE hash = ?", [(key,) for key in unused])


def keys_of_view(db: Connection, key: bytes) -> list[bytes]:
    """Every blob that a view is made of."""
    return [key, *(entry for entry in _stored_view(db, key).buckets if isinstance(entry, bytes))]


def _stored_view(db: Connection, key: bytes) -> _StoredView:
    return msgspec.msgpack.decode(get(db, [key])[0], type=_StoredView)
