"""Reads a whole archive and says what is damaged or missing. A finding names places, and quotes no one's text."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from tierwise.archive.databases.database import Connection, Database, StoreError, column
from tierwise.archive.databases.sqlite import Sqlite
from tierwise.archive.tables import blobs, conversion, request_events, responses, views
from tierwise_core.apis import APIS
from tierwise_core.common import format1, format2
from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory.scrubbing import GONE

_UNPACKERS = {"rounds": conversion.unpack_rounds, "summary": conversion.unpack_summary}
_NODES = (
    "SELECT c.id, n.position, n.id, parent, message, scope, api, data FROM nodes n"
    " JOIN conversations c ON c.id = conversation LEFT JOIN blobs ON hash = message"
)
_REQUESTS = "SELECT conversation, number, state, course, side_calls FROM requests"
_DETOURS = "SELECT conversation, position, detour FROM responses WHERE detour IS NOT NULL"


def _lacks(table: str, key_column: str, value: str) -> str:
    """Returns the condition that a table has no row with this value."""
    return f"NOT EXISTS (SELECT 1 FROM {table} other WHERE other.{key_column} = {value})"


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
        " UNION SELECT conversation FROM attachments UNION SELECT conversation FROM items"
        " UNION SELECT conversation FROM sieved"
        " UNION SELECT conversation FROM responses WHERE conversation IS NOT NULL)"
        f" o WHERE {_lacks('conversations', 'id', 'o.conversation')}"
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
    "conversation {}, m{}: a response's id leads there, but that message or its preamble is missing": (
        "SELECT DISTINCT conversation, position FROM responses r WHERE node IS NOT NULL AND"
        " (NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = r.node AND n.position = r.position)"
        f" OR {_lacks('blobs', 'hash', 'r.preamble')})"
    ),
    "conversation {}: an item's id leads to a message that is missing": (
        f"SELECT DISTINCT conversation FROM items i WHERE {_lacks('nodes', 'id', 'i.node')}"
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


class _Node(NamedTuple):
    conversation: str
    position: int
    id: bytes
    parent: bytes
    message_key: bytes
    scope: bytes
    api: str
    data: bytes | None


def faults(database: Database, db: Connection) -> Iterator[str]:
    """Yields a line for each fault. `db` should be a snapshot, or a running server could make it look inconsistent."""
    if isinstance(database, Sqlite):
        yield from _in_the_file(db)
    for finding, sql in _LINKS.items():
        for row in database.stream(db, sql):
            yield finding.format(*row)
    yield from _in_the_contents(database, db)


def _in_the_file(db: Connection) -> Iterator[str]:
    for verdict in column(db, "PRAGMA integrity_check"):
        if verdict != "ok":
            on_one_line = " ".join(verdict.split())
            yield f"the file: {on_one_line}"


def _in_the_contents(database: Database, db: Connection) -> Iterator[str]:
    reader = Reader(len)  # we want only its hashes, so it may count characters for tokens
    for row in database.stream(db, _NODES):
        node = _Node(*row)
        place = f"conversation {node.conversation}, m{node.position}"
        yield from _fault_at(place, _check_message, reader, node)

    for conversation, number, state, course, side_calls in database.stream(db, _REQUESTS):
        place = f"conversation {conversation}, request {number}"
        yield from _fault_at(place, conversion.unpack_state, state)
        yield from _fault_at(place, request_events.unpack, course, side_calls)

    for conversation, number, _, key in database.stream(db, _first_uses("preamble")):
        place = f"conversation {conversation}, the preamble of request {number}"
        yield from _fault_at(place, _check_preamble, db, key)

    for conversation, number, scope, key in database.stream(db, _first_uses("view")):
        place = f"conversation {conversation}, the view of request {number}"
        yield from _fault_at(place, _check_view, db, scope, key)

    for conversation, kind, data in database.stream(db, "SELECT conversation, kind, data FROM attachments"):
        place = f"conversation {conversation}, {kind}"
        yield from _fault_at(place, _check_attachment, kind, data)

    for conversation, position, detour in database.stream(db, _DETOURS):
        place = f"conversation {conversation or '(erased)'}, m{position}, the way on from its response"
        yield from _fault_at(place, responses.unpack_detour, detour)


def _first_uses(key_column: str) -> str:
    """Returns a query for each preamble or view of each conversation, with the first request that used it."""
    return (
        f"SELECT conversation, MIN(number), scope, {key_column} FROM requests JOIN conversations ON id = conversation"
        f" WHERE {key_column} IS NOT NULL GROUP BY conversation, scope, {key_column}"
    )


def _fault_at(place: str, check: Callable[..., object], *arguments: object) -> Iterator[str]:
    """Runs a check, and yields a finding if it raises."""
    try:
        check(*arguments)
    except StoreError as error:
        yield f"{place}: {error}"
    except (BadJson, msgspec.MsgspecError, ValueError, LookupError, TypeError):
        yield f"{place}: it can't be read"


def _check_message(reader: Reader, node: _Node) -> None:
    if node.data is None:
        raise StoreError("its text is missing")
    raw = blobs.unpacked(node.data)
    info = reader.info(APIS[node.api], raw)
    root = format1.root_node(node.scope, node.api)
    if node.position == 1 and not format2.is_root_of(root, node.parent):
        raise StoreError("its chain starts in another scope")
    # Forgetting rewrites an original under its old hashes, so there only the checksum vouches for it.
    if GONE.encode() in raw:
        return
    (expected_id,) = format1.chain(node.parent, [info.identity])
    expected_key = format1.message_key(root, info.content)
    if node.id != expected_id or node.message_key != expected_key:
        raise StoreError("its text doesn't match its hash")


def _check_preamble(db: Connection, key: bytes) -> None:
    fields = loads(blobs.get_one(db, key))
    if "head" not in fields:
        raise StoreError("something else is stored in its place")


def _check_view(db: Connection, scope: bytes, key: bytes) -> None:
    keys = views.blob_keys(db, key)
    expected_keys = [format1.view_key(scope, raw) for raw in blobs.get(db, keys)]
    if keys != expected_keys:
        raise StoreError("it doesn't match its hash")
    if set(column(db, "SELECT bucket FROM view_buckets WHERE view = ?", [key])) != set(keys[1:]):
        raise StoreError("the list of its buckets is wrong")


def _check_attachment(kind: str, data: bytes) -> None:
    unpack = _UNPACKERS[kind]
    unpack(blobs.unpacked(data))
