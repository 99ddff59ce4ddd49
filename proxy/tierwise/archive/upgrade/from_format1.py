"""Brings the rows of format 1 up to date, once the second migration has changed the tables."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec
import zstandard

from tierwise.archive.upgrade import closed_facts, garbled_names
from tierwise_core.common import format1

if TYPE_CHECKING:
    from tierwise.archive.databases.database import Connection, Database

_VIEWS = "SELECT hash, data FROM blobs WHERE hash IN (SELECT view FROM requests)"


def upgrade(database: "Database", db: "Connection") -> None:
    """Runs within the migration's transaction `db`."""
    closed_facts.reopen_look_alikes(db)
    rows = _view_buckets(database.stream(db, _VIEWS))
    db.executemany("INSERT INTO view_buckets VALUES (?, ?) ON CONFLICT DO NOTHING", rows)
    garbled_names.mend(db)


def _view_buckets(views: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    """Yields the rows of the table `view_buckets`, from those of the query `_VIEWS`."""
    decompressor = zstandard.ZstdDecompressor()
    for key, data in views:
        try:
            view = msgspec.msgpack.decode(decompressor.decompress(data), type=format1.StoredView)
        except (zstandard.ZstdError, msgspec.DecodeError):
            continue  # a damaged view must not keep the archive shut, and `verify` names it
        for bucket in view.buckets:
            if isinstance(bucket, bytes):
                yield key, bucket
