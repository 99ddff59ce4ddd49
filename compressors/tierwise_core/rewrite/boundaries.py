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
        number = _last_that_ends_by(marked, position)
        if number is not None:
            marked[number] = _with_boundary(marked[number])
    return marked


def _last_that_ends_by(buckets: Sequence[Bucket], position: int) -> int | None:
    for number in reversed(range(len(buckets))):
        ends_in_time = buckets[number].end <= position
        if ends_in_time and _may_end_a_prefix(buckets, number):
            return number
    return None


def _with_boundary(bucket: Bucket) -> Bucket:
    if TAG in bucket.tags:
        return bucket
    tags = (*bucket.tags, TAG)
    return structs.replace(bucket, tags=tags)


def without_boundary(bucket: Bucket) -> Bucket:
    if TAG not in bucket.tags:
        return bucket
    others = [tag for tag in bucket.tags if tag != TAG]
    return structs.replace(bucket, tags=tuple(others))


def _may_end_a_prefix(buckets: Sequence[Bucket], number: int) -> bool:
    """A bucket can't if it stands for no step, or if the text of the next one has been joined to it."""
    bucket = buckets[number]
    if bucket.start == bucket.end or bucket.tier == 0:
        return False
    if bucket.kind not in ("steps", "digest"):
        return False
    if number + 1 == len(buckets):
        return True
    following = buckets[number + 1]
    return bool(following.messages) or following.kind == "hidden"
