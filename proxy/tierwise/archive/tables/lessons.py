"""What refusals have taught, kept for other conversations, other replicas and the next start."""

import hmac
from typing import NamedTuple

from tierwise.archive.databases.database import Database
from tierwise.archive.databases.read_ahead import Questions
from tierwise_core.common.exact_json import dumps
from tierwise_core.common.lessons import Lesson, Lessons

_LOCK = b"lessons"
_SELECT = "SELECT remedy, amount, expires FROM lessons WHERE way = ? ORDER BY remedy"


class Way(NamedTuple):
    """Whose requests go where. A lesson holds for one way, and for no other."""

    tenant: str
    upstream: str
    api: str
    model: str


def read(database: Database, way: Way, now: float) -> Lessons:
    with database.read() as db:
        rows = db.execute(_SELECT, [_key(database, way)]).fetchall()
    return Lessons(tuple(Lesson(remedy, amount) for remedy, amount, expires in rows if expires > now))


def foresee(questions: Questions, database: Database, way: Way) -> None:
    questions.ask(_SELECT, [_key(database, way)])


def write(database: Database, way: Way, lesson: Lesson, now: float, seconds: float) -> None:
    """Stores a lesson for so many seconds, and deletes all that have expired."""
    with database.write(lock=_LOCK) as db:
        db.execute("DELETE FROM lessons WHERE expires <= ?", [now])
        db.execute(
            "INSERT INTO lessons VALUES (?, ?, ?, ?)"
            " ON CONFLICT (way, remedy) DO UPDATE SET amount = excluded.amount, expires = excluded.expires",
            [_key(database, way), lesson.remedy, lesson.limit, now + seconds],
        )


def _key(database: Database, way: Way) -> bytes:
    """Returns a keyed hash, which names nobody, so that erasing a tenant leaves nothing of theirs here."""
    return hmac.digest(database.secret, dumps(["lessons", *way]), "sha256")
