"""What we keep beside a history until a later request's view takes it in: hidden rounds and summaries."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tierwise.archive import blobs
from tierwise.archive.database import Connection, slots

Kind = Literal["rounds", "summary"]
_BATCH = 500


class Attachment(NamedTuple):
    node: bytes  # the end of the history that it belongs to
    kind: Kind
    key: bytes
    data: bytes


def put(db: Connection, conversation: str, attachment: Attachment) -> None:
    """Does nothing if the conversation has been erased."""
    db.execute(
        "INSERT INTO attachments SELECT ?, ?, ?, ?, id FROM conversations WHERE id = ?"
        " ON CONFLICT (node, kind, key) DO UPDATE SET data = excluded.data, conversation = excluded.conversation",
        [*attachment[:3], blobs.packed(attachment.data), conversation],
    )


def at(db: Connection, nodes: Sequence[bytes], kind: Kind | None = None) -> list[Attachment]:
    found = []
    for first in range(0, len(nodes), _BATCH):
        batch = nodes[first : first + _BATCH]
        found += db.execute(
            f"SELECT node, kind, key, data FROM attachments WHERE node IN ({slots(batch)})", batch
        ).fetchall()
    return [Attachment(row[0], row[1], row[2], blobs.unpacked(row[3])) for row in found if kind in (None, row[1])]


def of(db: Connection, conversation: str) -> list[Attachment]:
    rows = db.execute("SELECT DISTINCT node FROM attachments WHERE conversation = ?", [conversation]).fetchall()
    return at(db, [node for (node,) in rows])


def delete(db: Connection, attachment: Attachment) -> None:
    db.execute("DELETE FROM attachments WHERE node = ? AND kind = ? AND key = ?", attachment[:3])
