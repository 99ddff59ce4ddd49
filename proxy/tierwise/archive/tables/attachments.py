"""What we keep beside a history until a later request's view takes it in: hidden rounds and summaries."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tierwise.archive.databases.database import Connection, column, select_among
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables import blobs

Kind = Literal["rounds", "summary"]

_AT = "SELECT node, kind, key, data FROM attachments WHERE node"


class Attachment(NamedTuple):
    node: bytes  # the end of the history that it belongs to
    kind: Kind
    key: bytes
    data: bytes  # as `conversion` packs it


def put(db: Connection, conversation: str, attachment: Attachment) -> None:
    """Stores an attachment, unless its conversation has been erased."""
    node, kind, key, data = attachment
    db.execute(
        "INSERT INTO attachments SELECT ?, ?, ?, ?, id FROM conversations WHERE id = ?"
        " ON CONFLICT (node, kind, key) DO UPDATE SET data = excluded.data, conversation = excluded.conversation",
        [node, kind, key, blobs.packed(data), conversation],
    )


def at(db: Connection, nodes: Sequence[bytes], kind: Kind | None = None) -> list[Attachment]:
    """Returns what is attached to these nodes: all of it, or only one kind."""
    rows = select_among(db, _AT, nodes)
    found = []
    for node, its_kind, key, data in rows:
        if kind is None or kind == its_kind:
            found.append(Attachment(node, its_kind, key, blobs.unpacked(data)))
    return found


def foresee(questions: Questions, nodes: Sequence[bytes], when: str) -> None:
    """Foresees `at` for any of these nodes."""
    questions.ask_among(_AT, nodes, when)


def foresee_each(questions: Questions, nodes: str) -> None:
    """Foresees `at` for the nodes that a query selects."""
    questions.ask_among_each(_AT, nodes)


def of(db: Connection, conversation: str) -> list[Attachment]:
    """Returns all that is attached to the nodes at which this conversation has attached something."""
    nodes = column(db, "SELECT DISTINCT node FROM attachments WHERE conversation = ?", [conversation])
    return at(db, nodes)


def delete(db: Connection, attachment: Attachment) -> None:
    db.execute(
        "DELETE FROM attachments WHERE node = ? AND kind = ? AND key = ?",
        [attachment.node, attachment.kind, attachment.key],
    )
