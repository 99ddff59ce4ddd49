"""What happened to a request beyond its figures: its posts, its cache miss and its side calls.

They are columns of the request's row, so they are written by statements that run anyway, and are erased with it.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import DecodeError, json, structs

from tierwise.archive.databases.database import Connection
from tierwise.archive.tables.blobs import DamagedItem
from tierwise_core.common.format2 import Course, Failure, Post, SideCall

_SET = "UPDATE requests SET course = ? WHERE conversation = ? AND number = ?"
_side_calls = json.Decoder(SideCall)


class Events(NamedTuple):
    course: Course = Course()
    side_calls: tuple[SideCall, ...] = ()

    @property
    def failure(self) -> Failure | None:
        """What kept the client from a whole answer, if anything did."""
        posts = self.course.posts
        return posts[-1].failure if posts else None

    @property
    def retries(self) -> int:
        return sum(post.remedy is not None for post in self.course.posts)

    @property
    def lookups(self) -> int:
        return sum(len(post.lookups) for post in self.course.posts)


def pack(course: Course | None) -> str | None:
    return json.encode(course).decode() if course else None


def unpack(course: str | None, side_calls: str | None) -> Events:
    try:
        return Events(
            json.decode(course, type=Course) if course else Course(),
            tuple(_side_calls.decode_lines(side_calls or "")),
        )
    except DecodeError:
        raise DamagedItem("the record of a request's course is damaged") from None


def put(db: Connection, conversation: str, number: int, course: Course | None) -> None:
    db.execute(_SET, [pack(course), conversation, number])


def charge(db: Connection, conversation: str, number: int, call: SideCall) -> None:
    """Adds a side call to a request, and its cost with it, so that the two always agree."""
    db.execute(
        "UPDATE requests SET side_cost = side_cost + ?, side_calls = COALESCE(side_calls, '') || ?"
        " WHERE conversation = ? AND number = ?",
        [call.spent.cost, json.encode(call).decode() + "\n", conversation, number],
    )


def of(db: Connection, conversation: str) -> dict[int, Events]:
    """Returns the events of each request that has any, by its number."""
    rows = db.execute(
        "SELECT number, course, side_calls FROM requests"
        " WHERE conversation = ? AND (course IS NOT NULL OR side_calls IS NOT NULL) ORDER BY number",
        [conversation],
    ).fetchall()
    return {number: unpack(course, side_calls) for number, course, side_calls in rows}


def scrub(db: Connection, conversation: str, change: Callable[[str], str]) -> None:
    """Changes each text that may quote the conversation: the provider's messages, and the model's arguments."""
    for number, (course, _) in of(db, conversation).items():
        posts = tuple(_scrubbed(post, change) for post in course.posts)
        if posts != course.posts:
            put(db, conversation, number, structs.replace(course, posts=posts))


def _scrubbed(post: Post, change: Callable[[str], str]) -> Post:
    failure = post.failure
    if failure and failure.message:
        failure = structs.replace(failure, message=change(failure.message))
    lookups = tuple(structs.replace(lookup, arguments=change(lookup.arguments)) for lookup in post.lookups)
    return structs.replace(post, failure=failure, lookups=lookups)
