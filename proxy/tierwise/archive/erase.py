"""Erasing conversations: what only they reach goes, and what others share stays."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tierwise.archive import mirror, views
from tierwise.archive.database import LONG_TIMEOUT, Connection, Database

Nodes = dict[bytes, tuple[bytes, bytes]]  # by id: the parent and the message


def erase(database: Database, conversations: Iterable[str], at: float, idle_since: float = math.inf) -> int:
    """Spares those used after `idle_since`, and returns how many went.

    Each scope takes one transaction, so that requests can write in between.
    """
    by_scope: dict[bytes, list[str]] = defaultdict(list)
    with database.read() as db:
        for conversation in set(conversations):
            for (scope,) in db.execute("SELECT scope FROM conversations WHERE id = ?", [conversation]).fetchall():
                by_scope[scope].append(conversation)
    count = 0
    for scope, named in by_scope.items():
        with database.write(LONG_TIMEOUT, lock=scope) as db:
            updated = dict(db.execute("SELECT id, updated FROM conversations WHERE scope = ?", [scope]).fetchall())
            doomed = [each for each in named if each in updated and updated[each] <= idle_since]
            _erase_in_scope(db, scope, doomed, at)
        count += len(doomed)
    database.scrub()
    mirror.remove_erased(database)
    return count


def _erase_in_scope(db: Connection, scope: bytes, doomed: Sequence[str], at: float) -> None:
    nodes: Nodes = {}
    unused: set[bytes] = set()
    for conversation in doomed:
        rows = db.execute("SELECT id, parent, message FROM nodes WHERE conversation = ?", [conversation]).fetchall()
        nodes.update((node, (parent, message)) for node, parent, message in rows)
        unused.update(_blobs_of_requests(db, "id", conversation))
        db.execute("DELETE FROM requests WHERE conversation = ?", [conversation])
        db.execute("DELETE FROM conversations WHERE id = ?", [conversation])
        db.execute("INSERT INTO tombstones VALUES (?, ?) ON CONFLICT DO NOTHING", [conversation, at])

    unused.update(message for _, message in nodes.values())
    _hand_over(db, scope, nodes)
    db.executemany("DELETE FROM nodes WHERE id = ?", [(node,) for node in nodes])
    for conversation in doomed:
        # A summary tells only of the messages up to its node, so it stays if they do.
        db.execute(
            "UPDATE attachments SET conversation = (SELECT conversation FROM nodes WHERE id = node)"
            " WHERE conversation = ? AND kind = 'summary' AND EXISTS (SELECT 1 FROM nodes WHERE id = node)",
            [conversation],
        )
        db.execute("DELETE FROM attachments WHERE conversation = ?", [conversation])

    kept = db.execute("SELECT message FROM nodes JOIN conversations c ON c.id = conversation WHERE scope = ?", [scope])
    unused.difference_update((message for (message,) in kept), _blobs_of_requests(db, "scope", scope))
    db.executemany("DELETE FROM blobs WHERE hash = ?", [(key,) for key in unused])


def _hand_over(db: Connection, scope: bytes, nodes: Nodes) -> None:
    """Gives each node that a surviving conversation reaches to that conversation, and takes it out of `nodes`."""
    handed = []
    for reached in (
        "SELECT head, id FROM conversations",
        "SELECT node, id FROM requests JOIN conversations ON id = conversation",
        "SELECT parent, c.id FROM nodes JOIN conversations c ON c.id = conversation",
    ):
        for node, heir in db.execute(f"{reached} WHERE scope = ?", [scope]):
            while node in nodes:
                handed.append((heir, node))
                node, _ = nodes.pop(node)
    db.executemany("UPDATE nodes SET conversation = ? WHERE id = ?", handed)


def _blobs_of_requests(db: Connection, column: str, value: str | bytes) -> Iterator[bytes]:
    sql = f"SELECT DISTINCT preamble, view FROM requests JOIN conversations ON id = conversation WHERE {column} = ?"
    rows = db.execute(sql, [value]).fetchall()
    yield from (preamble for preamble, _ in rows)
    for view in {view for _, view in rows if view is not None}:
        yield from views.blob_keys(db, view)
