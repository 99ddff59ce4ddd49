"""The part of the second migration that SQL can't do, since it has to unpack what format 1 stored."""

from collections.abc import Iterable, Iterator

import msgspec
import zstandard

from tierwise_core.common import format1

VIEWS = "SELECT hash, data FROM blobs WHERE hash IN (SELECT view FROM requests)"


def view_buckets(views: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    """Yields the rows of the table `view_buckets`, from those of the query `VIEWS`."""
    decompressor = zstandard.ZstdDecompressor()
    for key, data in views:
        try:
            view = msgspec.msgpack.decode(decompressor.decompress(data), type=format1.StoredView)
        except (zstandard.ZstdError, msgspec.DecodeError):
            continue  # a damaged view must not keep the archive shut, and `verify` names it
        for bucket in view.buckets:
            if isinstance(bucket, bytes):
                yield key, bucket
