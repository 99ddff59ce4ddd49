"""Looks stored requests up. Each lookup takes a few rows from one end of an index, however many requests are alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tierwise.archive.databases.database import Connection, Foreseeing, column
from tierwise.archive.tables import tree
from tierwise.archive.tables.holdout_groups import Group
from tierwise.archive.tables.tree import Branch
from tierwise_core.common.format2 import Place

CROWD = 8  # the most requests that one lookup takes
_TRAIL = "COALESCE(trail, node)"  # as the indexes spell it
_NEWEST_FIRST = "ORDER BY at DESC, number DESC"
POSITION_AT_HASH = f"SELECT position FROM requests WHERE {_TRAIL} = hash {_NEWEST_FIRST} LIMIT 1"
# When the provider last saw a conversation. We answer a typed command ourselves, which keeps no cache alive.
_LAST_SENT = """COALESCE((
    SELECT s.at FROM requests s WHERE s.conversation = c.id AND s.action != 'command' ORDER BY s.number DESC LIMIT 1
), updated)"""
_IS_OPENING = """forked_from IS NULL
    AND r.node = (SELECT s.node FROM requests s WHERE s.conversation = c.id AND s.number = 1)"""
_COLUMNS = f"""r.conversation, r.number, node, position, at, preamble, view, state, answer, tip, {_LAST_SENT}, command,
    EXISTS (SELECT 1 FROM attachments a WHERE a.node = r.node), session, holdout_share, is_held_out,
    later_session, {_TRAIL}, persona, ending, place, {_IS_OPENING}"""


class Row(NamedTuple):
    """A stored request, with what is needed of its conversation."""

    conversation: str
    number: int
    node: bytes
    position: int
    at: float
    preamble_key: bytes
    view_key: bytes | None
    state: bytes
    answer_key: bytes | None
    tip: bytes
    last_sent: float
    command: str | None
    has_attachments: bool
    session: str | None
    holdout_share: float | None
    is_held_out: int
    later_session: str | None
    trail: bytes
    persona: bytes | None  # these two are None in format 1
    ending: bytes | None
    packed_place: bytes | None
    is_opening: bool  # it is the first request of a conversation that is no fork, or a repeat of that

    @property
    def group(self) -> Group:
        return Group(self.session, self.holdout_share, bool(self.is_held_out))

    @property
    def is_tip(self) -> bool:
        return self.tip == self.node

    @property
    def place(self) -> Place:
        return tree.unpack_place(self.packed_place)


class Lookup(NamedTuple):
    """A query for the conversations and numbers of a few requests."""

    sql: str
    values: Sequence[Any]


def select(db: Connection, lookups: Sequence[Lookup]) -> list[Row]:
    """Returns what any of the lookups finds, the latest first. It takes one statement."""
    if not lookups:
        return []
    rows = _foreseen(db, lookups)
    if rows is None:
        values = [value for lookup in lookups for value in lookup.values]
        rows = db.execute(statement(*(lookup.sql for lookup in lookups)), values).fetchall()
    return sorted((Row(*row) for row in rows), key=lambda row: (row.at, row.number), reverse=True)


def statement(*lookups: str) -> str:
    """Returns the query for the rows that any of these lookups' queries finds."""
    wanted = " UNION ".join(f"SELECT * FROM ({sql}) AS part" for sql in lookups)
    return (
        f"WITH wanted (conversation, number) AS ({wanted}) SELECT {_COLUMNS} FROM wanted"
        " JOIN requests r ON r.conversation = wanted.conversation AND r.number = wanted.number"
        " JOIN conversations c ON c.id = r.conversation || ''"  # or PostgreSQL may read all requests of each
    )


def ending_at(branch: Branch, trails: Sequence[bytes]) -> list[Lookup]:
    """Looks for requests at these trails. The branch's own are asked for apart, since a crowd may hide them."""
    anyones = [anyones_at(trail) for trail in trails]
    its_own = [own_at(trail, branch.persona) for trail in trails]
    named = [last_of(branch.named_conversation)] if branch.named_conversation and trails else []
    return anyones + its_own + named


def anyones_at(trail: bytes) -> Lookup:
    return _latest(f"{_TRAIL} = ?", trail)


def own_at(trail: bytes, persona: bytes) -> Lookup:
    return _latest(f"{_TRAIL} = ? AND persona = ?", trail, persona)


def answered_with(answer_key: bytes) -> Lookup:
    return _latest("answer = ?", answer_key)


def with_ending(ending: bytes) -> Lookup:
    return _latest("ending = ?", ending)


def last_of(conversation: str) -> Lookup:
    return Lookup("SELECT id, requests FROM conversations WHERE id = ? LIMIT 1", [conversation])


def last_in_session(session: str) -> Lookup:
    sql = f"SELECT id, requests FROM conversations WHERE session = ? ORDER BY created DESC LIMIT {CROWD}"
    return Lookup(sql, [session])


def known_trails(db: Connection, trails: Sequence[bytes]) -> list[bytes]:
    """Returns those of the trails at which a request has ended, in their order."""
    known = set(column(db, known_among(trails), trails))
    return [trail for trail in trails if trail in known]


def known_among(trails: Sequence[bytes]) -> str:
    """Returns the query of `known_trails`."""
    values = ",".join(["(?)"] * len(trails))
    return f"WITH wanted (hash) AS (VALUES {values}) SELECT hash FROM wanted WHERE ({POSITION_AT_HASH}) IS NOT NULL"


def _foreseen(db: Connection, lookups: Sequence[Lookup]) -> list[Any] | None:
    """Returns the rows of the lookups, if each has been read ahead."""
    if not isinstance(db, Foreseeing):
        return None
    found: list[Any] = []
    for sql, values in lookups:
        rows = db.foreseen(statement(sql), values)
        if rows is None:
            return None
        found += rows
    return list(dict.fromkeys(found))


def _latest(condition: str, *values: Any) -> Lookup:
    return Lookup(f"SELECT conversation, number FROM requests WHERE {condition} {_NEWEST_FIRST} LIMIT {CROWD}", values)
