"""Which side of a holdout a conversation is on, as the table `conversations` keeps it."""

from typing import NamedTuple


class Group(NamedTuple):
    """Written when a conversation begins, and never changed."""

    session: str | None = None  # a keyed hash of the client's own id for its session
    holdout_share: float | None = None  # in force when it was drawn; None if there was no holdout
    is_held_out: bool = False


UNDRAWN = Group()
