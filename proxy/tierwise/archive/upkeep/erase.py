"""Erasing conversations: what only they reach goes, and what others share stays.

Whether anything else needs a row is asked of an index, so the work follows the conversation and not the archive.
"""

import math
import time
from collections.abc import Iterable

from tierwise.archive.databases.database import LONG_TIMEOUT, Connection, Database, column
from tierwise.archive.search import search_index
from tierwise.archive.tables import responses, views
from tierwise.archive.text import mirror_files

_WORK_SECONDS = 0.02  # between two pauses
_PAUSE_SECONDS = 0.005  # the write lock has no queue, so a waiting request gets it only if we stand back
# Each node that a conversation brought, with another conversation that ends there or goes on from there.
_NODES_AND_HEIRS = """SELECT id, parent, message, COALESCE(
    (SELECT c.id FROM conversations c WHERE c.head = n.id LIMIT 1),
    (SELECT r.conversation FROM requests r WHERE r.node = n.id LIMIT 1),
    (SELECT k.conversation FROM nodes k WHERE k.parent = n.id AND k.conversation <> n.conversation LIMIT 1)
) FROM nodes n WHERE conversation = ? ORDER BY position DESC"""
_RELEASE_MESSAGE = "DELETE FROM blobs WHERE hash = ? AND NOT EXISTS (SELECT 1 FROM nodes WHERE message = hash)"
_RELEASE_PREAMBLE = "DELETE FROM blobs WHERE hash = ? AND NOT EXISTS (SELECT 1 FROM requests WHERE preamble = hash)"


def erase(database: Database, conversations: Iterable[str], at: float, idle_since: float = math.inf) -> int:
    """Erases these conversations, except those used after `idle_since`, and returns how many went.

    Each takes a transaction of its own, so that requests can write in between.
    """
    count = 0
    rested = time.monotonic()
    for conversation in conversations:
        if _erase_if_idle(database, conversation, at, idle_since):
            count += 1
        if time.monotonic() - rested > _WORK_SECONDS:
            time.sleep(_PAUSE_SECONDS)
            rested = time.monotonic()
    database.scrub()
    mirror_files.remove(database)
    return count


def _erase_if_idle(database: Database, conversation: str, at: float, idle_since: float) -> bool:
    with database.read() as db:
        scopes = column(db, "SELECT scope FROM conversations WHERE id = ?", [conversation])
    if not scopes:
        return False
    with database.write(LONG_TIMEOUT, lock=scopes[0]) as db:
        deleted = db.execute("DELETE FROM conversations WHERE id = ? AND updated <= ?", [conversation, idle_since])
        if not deleted.rowcount:
            return False
        db.execute("INSERT INTO tombstones VALUES (?, ?) ON CONFLICT DO NOTHING", [conversation, at])
        _delete_requests(db, conversation)
        search_index.erase(db, conversation)
        messages = _hand_over_nodes(db, conversation)
        responses.erase(db, conversation, at)
        db.execute("DELETE FROM nodes WHERE conversation = ?", [conversation])
        db.executemany(_RELEASE_MESSAGE, [(key,) for key in messages])
        _hand_over_or_delete_attachments(db, conversation)
    return True


def _delete_requests(db: Connection, conversation: str) -> None:
    """Deletes a conversation's requests, with the preambles and views that no other request has."""
    rows = db.execute("SELECT DISTINCT preamble, view FROM requests WHERE conversation = ?", [conversation]).fetchall()
    db.execute("DELETE FROM requests WHERE conversation = ?", [conversation])
    db.executemany(_RELEASE_PREAMBLE, {(preamble,) for preamble, _ in rows})
    views.release(db, {view for _, view in rows if view})


def _hand_over_nodes(db: Connection, conversation: str) -> set[bytes]:
    """Gives each node that another conversation reaches to that one. Returns the message keys of the nodes left."""
    heirs: dict[bytes, str] = {}  # of the nodes before those that were handed over
    handed_over = []
    left = set()
    for node, parent, message, own_heir in db.execute(_NODES_AND_HEIRS, [conversation]).fetchall():
        heir = heirs.get(node, own_heir)
        if heir:
            handed_over.append((heir, node))
            heirs[parent] = heir
        else:
            left.add(message)
    db.executemany("UPDATE nodes SET conversation = ? WHERE id = ?", handed_over)
    return left


def _hand_over_or_delete_attachments(db: Connection, conversation: str) -> None:
    """Keeps a summary whose node has stayed, since it tells only of the messages up to there."""
    db.execute(
        "UPDATE attachments SET conversation = (SELECT conversation FROM nodes WHERE id = node)"
        " WHERE conversation = ? AND kind = 'summary' AND EXISTS (SELECT 1 FROM nodes WHERE id = node)",
        [conversation],
    )
    db.execute("DELETE FROM attachments WHERE conversation = ?", [conversation])
