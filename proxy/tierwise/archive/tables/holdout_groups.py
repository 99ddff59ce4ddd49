"""Which side of a holdout a conversation is on, as the table `conversations` keeps it."""

from typing import NamedTuple

from tierwise.archive.databases.database import Database
from tierwise.archive.databases.read_ahead import Questions

_OF_SESSION = """SELECT session, holdout_share, is_held_out FROM conversations WHERE id = COALESCE(
    (SELECT id FROM conversations WHERE session = ? ORDER BY created LIMIT 1),
    (SELECT conversation FROM requests WHERE later_session = ? LIMIT 1)
)"""


class Group(NamedTuple):
    """A conversation's session and side. They are written when it begins, and never changed."""

    session: str | None = None  # a keyed hash of the client's id for it or, if drawn without, of its first request
    holdout_share: float | None = None  # in force when it was drawn; None if there was no holdout
    is_held_out: bool = False


UNDRAWN = Group()


def of_session(database: Database, session: str) -> Group | None:
    """Returns the group that a session began in, or that of the conversation which it has resumed."""
    with database.read() as db:
        row = db.execute(_OF_SESSION, [session, session]).fetchone()
    return Group(row[0], row[1], bool(row[2])) if row else None


def foresee(questions: Questions, session: str) -> None:
    """Foresees `of_session`."""
    questions.ask(_OF_SESSION, [session, session])
