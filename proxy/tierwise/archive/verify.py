"""Reads a whole archive and says what is damaged or missing. A finding names places, and quotes no one's text."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from tierwise.archive import blobs, conversion, views
from tierwise.archive.database import Connection, Database, StoreError
from tierwise.archive.sqlite import Sqlite
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.common.format1 import digest
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory.scrubbing import GONE

_ATTACHED = {"rounds": conversion.unpack_rounds, "summary": conversion.unpack_summary}


def _lacks(table: str, column: str, value: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM {table} other WHERE other.{column} = {value})"


# What is wrong with each row that a query finds.
_LINKS = {
    "conversation {}: its newest message is missing": (
        f"SELECT id FROM conversations c WHERE {_lacks('nodes', 'id', 'c.tip')}"
        " OR NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = c.head AND n.position = c.length)"
    ),
    "conversation {}: some of its requests are missing": (
        "SELECT id FROM conversations c WHERE c.requests <> (SELECT COUNT(*) FROM requests WHERE conversation = c.id)"
    ),
    "conversation {}: it is missing, but some of what belongs to it is not": (
        "SELECT conversation FROM (SELECT conversation FROM nodes UNION SELECT conversation FROM requests"
        f" UNION SELECT conversation FROM attachments) o WHERE {_lacks('conversations', 'id', 'o.conversation')}"
    ),
    "conversation {}, m{}: the message before it is missing": (
        "SELECT conversation, position FROM nodes n WHERE position > 1"
        " AND NOT EXISTS (SELECT 1 FROM nodes p WHERE p.id = n.parent AND p.position = n.position - 1)"
    ),
    "conversation {}, request {}: its last message is missing": (
        f"SELECT conversation, number FROM requests r WHERE {_lacks('nodes', 'id', 'r.node')}"
    ),
    "conversation {}, {}: the message that it belongs to is missing": (
        f"SELECT conversation, kind FROM attachments a WHERE {_lacks('nodes', 'id', 'a.node')}"
    ),
    "fact f{}: the message that it quotes is missing, and was not erased": (
        f"SELECT DISTINCT number FROM facts f WHERE conversation <> '' AND {_lacks('nodes', 'id', 'f.node')}"
        f" AND {_lacks('tombstones', 'conversation', 'f.conversation')}"
    ),
    "fact f{}: memory's counter is behind it, so its id would be given out again": (
        "SELECT DISTINCT number FROM facts"
        " WHERE version > COALESCE((SELECT CAST(value AS BIGINT) FROM meta WHERE name = 'facts'), 0)"
    ),
}


def faults(database: Database, db: Connection) -> Iterator[str]:
    """`db` should be a snapshot, so that a running server can't make it look inconsistent."""
    if isinstance(database, Sqlite):
        for (verdict,) in db.execute("PRAGMA integrity_check").fetchall():
            if verdict != "ok":
                yield f"the file: {' '.join(verdict.split())}"
    for finding, sql in _LINKS.items():
        yield from (finding.format(*row) for row in database.stream(db, sql))
    for place, check in _contents(database, db):
        try:
            check()
        except StoreError as error:
            yield f"{place}: {error}"
        except (BadJson, msgspec.MsgspecError, ValueError, LookupError, TypeError):
            yield f"{place}: it can't be read"


def _contents(database: Database, db: Connection) -> Iterator[tuple[str, Callable[[], object]]]:
    rows, reader = partial(database.stream, db), Reader(len, capacity=100)
    for conversation, position, *message in rows(
        "SELECT c.id, n.position, n.id, parent, message, scope, api, data FROM nodes n"
        " JOIN conversations c ON c.id = conversation LEFT JOIN blobs ON hash = message"
    ):
        yield f"conversation {conversation}, m{position}", partial(_message, reader, position, *message)
    for conversation, number, state in rows("SELECT conversation, number, state FROM requests"):
        yield f"conversation {conversation}, request {number}", partial(conversion.unpack_state, state)
    first = "SELECT conversation, MIN(number), scope, {0} FROM requests JOIN conversations ON id = conversation"
    first += " WHERE {0} IS NOT NULL GROUP BY conversation, scope, {0}"
    for conversation, number, _, key in rows(first.format("preamble")):
        yield f"conversation {conversation}, the preamble of request {number}", partial(_preamble, db, key)
    for conversation, number, scope, key in rows(first.format("view")):
        yield f"conversation {conversation}, the view of request {number}", partial(_view, db, scope, key)
    for conversation, kind, data in rows("SELECT conversation, kind, data FROM attachments"):
        yield f"conversation {conversation}, {kind}", partial(_attachment, kind, data)


def _message(
    reader: Reader, position: int, node: bytes, parent: bytes, key: bytes, scope: bytes, api: str, data: bytes | None
) -> None:
    if data is None:
        raise StoreError("its text is missing")
    raw, root = blobs.unpacked(data), digest(scope, api.encode())
    facts = reader.info(APIS[api], raw)
    if position == 1 and parent != root:
        raise StoreError("its chain starts in another scope")
    # Forgetting rewrites an original under its old hashes, so there only the checksum vouches for it.
    if (node, key) != (digest(parent, facts.identity), digest(root, facts.content)) and GONE.encode() not in raw:
        raise StoreError("its text doesn't match its hash")


def _preamble(db: Connection, key: bytes) -> None:
    if "head" not in loads(blobs.get(db, [key])[0]):
        raise StoreError("something else is stored in its place")


def _view(db: Connection, scope: bytes, key: bytes) -> None:
    keys = views.blob_keys(db, key)
    if [digest(scope, raw) for raw in blobs.get(db, keys)] != keys:
        raise StoreError("it doesn't match its hash")


def _attachment(kind: str, data: bytes) -> None:
    _ATTACHED[kind](blobs.unpacked(data))
