"""Erasing conversations: what only they reach goes, and what others share stays."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tierwise.archive import blobs, mirror_files, responses, views
from tierwise.archive.database import LONG_TIMEOUT, Connection, Database, column

# Each finds nodes that a conversation of the scope reaches, with that conversation.
_REACHED_NODES = (
    "SELECT head, id FROM conversations WHERE scope = ?",
    "SELECT node, id FROM requests JOIN conversations ON id = conversation WHERE scope = ?",
    "SELECT parent, c.id FROM nodes JOIN conversations c ON c.id = conversation WHERE scope = ?",
)
_MESSAGES_IN_SCOPE = "SELECT message FROM nodes JOIN conversations c ON c.id = conversation WHERE scope = ?"


def erase(database: Database, conversations: Iterable[str], at: float, idle_since: float = math.inf) -> int:
    """Erases these conversations, except those used after `idle_since`, and returns how many went.

    Each scope takes one transaction, so that requests can write in between.
    """
    count = 0
    for scope, named in _by_scope(database, conversations).items():
        with database.write(LONG_TIMEOUT, lock=scope) as db:
            idle = _idle_in_scope(db, scope, idle_since)
            doomed = [conversation for conversation in named if conversation in idle]
            _erase_in_scope(db, scope, doomed, at)
        count += len(doomed)
    database.scrub()
    mirror_files.remove(database)
    return count


def _by_scope(database: Database, conversations: Iterable[str]) -> dict[bytes, list[str]]:
    by_scope = defaultdict(list)
    with database.read() as db:
        for conversation in set(conversations):
            for scope in column(db, "SELECT scope FROM conversations WHERE id = ?", [conversation]):
                by_scope[scope].append(conversation)
    return by_scope


def _idle_in_scope(db: Connection, scope: bytes, since: float) -> set[str]:
    rows = db.execute("SELECT id, updated FROM conversations WHERE scope = ?", [scope]).fetchall()
    return {conversation for conversation, updated in rows if updated <= since}


def _erase_in_scope(db: Connection, scope: bytes, doomed: Sequence[str], at: float) -> None:
    parents: dict[bytes, bytes] = {}  # of each node that the doomed conversations brought
    unused_blobs: set[bytes] = set()
    for conversation in doomed:
        rows = db.execute("SELECT id, parent, message FROM nodes WHERE conversation = ?", [conversation]).fetchall()
        for node, parent, message in rows:
            parents[node] = parent
            unused_blobs.add(message)
        unused_blobs |= _blobs_of_requests(db, "id = ?", conversation)
        db.execute("DELETE FROM requests WHERE conversation = ?", [conversation])
        db.execute("DELETE FROM conversations WHERE id = ?", [conversation])
        db.execute("INSERT INTO tombstones VALUES (?, ?) ON CONFLICT DO NOTHING", [conversation, at])

    _hand_over_or_delete_nodes(db, scope, parents)
    for conversation in doomed:
        _hand_over_or_delete_attachments(db, conversation)
    responses.erase(db, scope, doomed, at)

    for (message,) in db.execute(_MESSAGES_IN_SCOPE, [scope]):
        unused_blobs.discard(message)
    unused_blobs -= _blobs_of_requests(db, "scope = ?", scope)
    blobs.delete(db, unused_blobs)


def _hand_over_or_delete_nodes(db: Connection, scope: bytes, parents: dict[bytes, bytes]) -> None:
    """Gives each node that a surviving conversation reaches to that conversation, and deletes the others."""
    unreached = dict(parents)
    handed_over = []
    for query in _REACHED_NODES:
        for node, heir in db.execute(query, [scope]):
            while node in unreached:
                handed_over.append((heir, node))
                node = unreached.pop(node)
    db.executemany("UPDATE nodes SET conversation = ? WHERE id = ?", handed_over)
    db.executemany("DELETE FROM nodes WHERE id = ?", [(node,) for node in unreached])


def _hand_over_or_delete_attachments(db: Connection, conversation: str) -> None:
    """Keeps a summary whose node has stayed, since it tells only of the messages up to there."""
    db.execute(
        "UPDATE attachments SET conversation = (SELECT conversation FROM nodes WHERE id = node)"
        " WHERE conversation = ? AND kind = 'summary' AND EXISTS (SELECT 1 FROM nodes WHERE id = node)",
        [conversation],
    )
    db.execute("DELETE FROM attachments WHERE conversation = ?", [conversation])


def _blobs_of_requests(db: Connection, condition: str, value: str | bytes) -> set[bytes]:
    """Returns the keys of the preambles and views of the conversations that meet a condition."""
    requests = f"requests JOIN conversations ON id = conversation WHERE {condition}"
    keys = set(column(db, f"SELECT DISTINCT preamble FROM {requests}", [value]))
    for view in column(db, f"SELECT DISTINCT view FROM {requests} AND view IS NOT NULL", [value]):
        keys.update(views.blob_keys(db, view))
    return keys
