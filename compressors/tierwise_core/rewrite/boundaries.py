"""The places from which a later rewrite may start, so that all before them keeps its bytes and stays in the cache."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from tierwise_core.conversation.view import Bucket, View

TAG = "boundary"  # on the last bucket before one


def boundaries(view: View, after: int = 0) -> list[int]:
    """Lists the boundaries after a position. A provider's compaction moves the opening past the older ones."""
    return [bucket.end for bucket in view.buckets if TAG in bucket.tags and bucket.end > after]


def with_boundaries(buckets: Sequence[Bucket], positions: Iterable[int]) -> list[Bucket]:
    """Marks a boundary at each position, or as near before it as the buckets allow."""
    marked = [without_boundary(bucket) for bucket in buckets]
    for position in positions:
        for number in reversed(range(len(marked))):
            bucket = marked[number]
            if bucket.end <= position and _may_end_a_prefix(marked, number):
                if TAG not in bucket.tags:
                    marked[number] = structs.replace(bucket, tags=(*bucket.tags, TAG))
                break
    return marked


def without_boundary(bucket: Bucket) -> Bucket:
    if TAG not in bucket.tags:
        return bucket
    return structs.replace(bucket, tags=tuple(tag for tag in bucket.tags if tag != TAG))


def _may_end_a_prefix(buckets: Sequence[Bucket], number: int) -> bool:
    """A bucket can't if it stands for no step, or if the text of the next one has been joined to it."""
    bucket = buckets[number]
    if bucket.start == bucket.end or bucket.kind not in ("steps", "digest") or bucket.tier == 0:
        return False
    following = buckets[number + 1 : number + 2]
    return all(later.messages or later.kind == "hidden" for later in following)
