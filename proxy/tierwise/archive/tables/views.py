"""Views, stored as blobs. A large bucket is a blob of its own, so a rewrite stores only the buckets that it made."""

from collections.abc import Callable, Iterable

from msgspec import msgpack

from tierwise.archive.databases.database import Connection, column, select_among
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables import blobs, conversion
from tierwise_core.common import format1
from tierwise_core.common.working_set import WorkingSet
from tierwise_core.conversation.view import Bucket, View

_SHARED_FROM = 2000  # bytes; a smaller bucket is cheaper inside its view than in a row of its own
_BUCKET_OVERHEAD = 300  # bytes in memory
_VIEWS = "SELECT DISTINCT view FROM requests WHERE view IS NOT NULL"
_RELEASE_BUCKET = "DELETE FROM blobs WHERE hash = ? AND NOT EXISTS (SELECT 1 FROM view_buckets WHERE bucket = hash)"


class Cache:
    """Reads and stores views, and keeps the recent ones in memory. The empty view is not stored, and has no key."""

    def __init__(self) -> None:
        self._views: WorkingSet[bytes, View] = WorkingSet(8_000_000, 64_000_000)  # bytes

    def get(self, db: Connection, key: bytes | None) -> View:
        if key is None:
            return conversion.NO_VIEW
        view = self._views.get(key)
        if view is None:
            view = get(db, key)
            self._remember(key, view)
        return view

    def foresee(self, questions: Questions, rows: str, likely: bytes | None) -> None:
        """Foresees `get` for the views that some rows name. The likely one needn't travel if it is in memory."""
        at_hand = likely if likely and self._views.get(likely) else b""
        keys = questions.table(f"SELECT view FROM {rows} WHERE view != ?", [at_hand])
        buckets = f"SELECT bucket FROM view_buckets JOIN {keys} USING (view)"
        blobs.foresee(questions, f"SELECT view FROM {keys} UNION {buckets}")

    def put(self, db: Connection, scope: bytes, view: View) -> bytes | None:
        if view == conversion.NO_VIEW:
            return None
        key = put(db, scope, view)
        self._remember(key, view)
        return key

    def clear(self) -> None:
        self._views.clear()

    def _remember(self, key: bytes, view: View) -> None:
        size = sum(_BUCKET_OVERHEAD + _bytes_in(bucket) for bucket in view.buckets)
        self._views.put(key, view, size)


def put(db: Connection, scope: bytes, view: View) -> bytes:
    """Stores a view, and returns its key."""
    parts: dict[bytes, bytes] = {}

    def add_part(part: format1.Bucket | format1.StoredView) -> bytes:
        raw = msgpack.encode(part)
        key = format1.view_key(scope, raw)
        parts[key] = raw
        return key

    buckets: list[bytes | format1.Bucket] = []
    for bucket in view.buckets:
        stored = conversion.stored_bucket(bucket)
        if _bytes_in(bucket) >= _SHARED_FROM:
            buckets.append(add_part(stored))
        else:
            buckets.append(stored)
    key = add_part(format1.StoredView(buckets, conversion.stored_view(view)))
    blobs.put(db, parts.items())
    rows = [(key, bucket) for bucket in buckets if isinstance(bucket, bytes)]
    db.executemany("INSERT INTO view_buckets VALUES (?, ?) ON CONFLICT DO NOTHING", rows)
    return key


def get(db: Connection, key: bytes) -> View:
    stored = _stored_view(db, key)
    shared = iter(blobs.get(db, _shared_keys(stored)))
    buckets = []
    for bucket in stored.buckets:
        if isinstance(bucket, bytes):
            bucket = msgpack.decode(next(shared), type=format1.Bucket)
        buckets.append(bucket)
    return conversion.working_view(stored.rest, buckets)


def replace(db: Connection, scope: bytes, conversation: str, change: Callable[[View], View]) -> None:
    """Changes each of a conversation's views, also for the other conversations that share it."""
    replaced = []
    for key in column(db, f"{_VIEWS} AND conversation = ?", [conversation]):
        old = get(db, key)
        new = change(old)
        if new is old:
            continue
        new_key = put(db, scope, new)
        db.execute("UPDATE requests SET view = ? WHERE view = ?", [new_key, key])
        replaced.append(key)
    release(db, replaced)


def release(db: Connection, keys: Iterable[bytes]) -> None:
    """Deletes those of these views that no request names, and the buckets that only they had."""
    unused = [key for key in keys if not column(db, "SELECT 1 FROM requests WHERE view = ? LIMIT 1", [key])]
    buckets = select_among(db, "SELECT DISTINCT bucket FROM view_buckets WHERE view", unused)
    db.executemany("DELETE FROM view_buckets WHERE view = ?", [(key,) for key in unused])
    db.executemany(_RELEASE_BUCKET, buckets)
    blobs.delete(db, unused)


def blob_keys(db: Connection, key: bytes) -> list[bytes]:
    """Returns the key of every blob that a view is made of."""
    return [key, *_shared_keys(_stored_view(db, key))]


def _bytes_in(bucket: Bucket) -> int:
    return sum(map(len, bucket.messages))


def _stored_view(db: Connection, key: bytes) -> format1.StoredView:
    return msgpack.decode(blobs.get_one(db, key), type=format1.StoredView)


def _shared_keys(stored: format1.StoredView) -> list[bytes]:
    return [bucket for bucket in stored.buckets if isinstance(bucket, bytes)]
