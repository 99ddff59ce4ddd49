"""The ids under which a provider has stored responses and their items, and where in the tree each one leads.

These rows hold no text. An id is looked up by a hash that is keyed and includes the tenant, so another tenant's is
unknown.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import msgpack

from tierwise.archive.databases.database import Connection, Database, select_among
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables import blobs, conversations, tree
from tierwise.archive.tables.tree import Messages
from tierwise.common.scope import Scope
from tierwise_core.apis.api import Api
from tierwise_core.apis.responses.stored import Label, is_own, labels
from tierwise_core.common import format1, format2
from tierwise_core.common.format2 import Detour

DETOUR_SECONDS = 30 * 86_400  # as long as OpenAI promises to keep a response

_PATH = """WITH RECURSIVE path AS (
    SELECT id, parent, position, message FROM nodes WHERE id = ? AND position > ?
    UNION ALL SELECT n.id, n.parent, n.position, n.message FROM nodes n JOIN path ON n.id = path.parent
    WHERE n.position > ?
) SELECT id, parent, position, data FROM path JOIN blobs ON hash = message ORDER BY position"""
_LINK = (
    "SELECT conversation, scope, node, start, position, preamble, previous, is_held, is_pending, detour"
    " FROM responses LEFT JOIN conversations ON id = conversation WHERE key = ?"
)
_ITEMS = (
    "SELECT key, node, message, scope FROM items JOIN nodes ON nodes.id = node"
    " JOIN conversations c ON c.id = items.conversation WHERE key"
)
_LABELS = "SELECT node, response, place, id, is_reasoning, tokens FROM items WHERE node"
_PUT_RESPONSE = (
    "INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET"
    " conversation = excluded.conversation, node = excluded.node, start = excluded.start, position = excluded.position,"
    " preamble = excluded.preamble, previous = excluded.previous, is_held = excluded.is_held,"
    " is_pending = excluded.is_pending, detour = excluded.detour, at = excluded.at"
)
_PUT_ITEM = (
    "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET"
    " response = excluded.response, conversation = excluded.conversation, node = excluded.node,"
    " place = excluded.place, is_reasoning = excluded.is_reasoning, tokens = excluded.tokens"
)
_AT_ITS_NODES = "node IN (SELECT id FROM nodes WHERE nodes.conversation = ?)"
_HAS_NODE = "EXISTS (SELECT 1 FROM nodes WHERE nodes.id = node)"


class Record(NamedTuple):
    """What there is to store of a response, beside its answer."""

    tenant: str
    ids: tuple[str, ...]  # any of which the client may hold; the first is the reply's
    previous: str | None  # the id that the client went on from
    is_held: bool  # the provider has the client's own history, and not a view of it
    reasoning_tokens: int  # of each such item
    is_rebuildable: bool = True  # the tree has all that came before the answer
    is_pending: bool = False  # the answer is being written in the background
    detour: Detour | None = None


class Link(NamedTuple):
    """A stored response. One that can't be rebuilt has no conversation or no node."""

    conversation: str | None
    scope: bytes | None
    node: bytes | None
    start: int
    position: int
    preamble_key: bytes
    previous: str | None
    is_held: bool
    is_pending: bool
    detour: Detour | None


class Stored(NamedTuple):
    """A message of the tree, with the labels that it has had as an answer, by the key of each response."""

    node: bytes
    raw: bytes
    labels: dict[bytes, list[Label]]


class AnswerPlace(NamedTuple):
    """Where an answer goes in the tree."""

    conversation: str
    preamble_key: bytes
    parent: bytes
    start: int


class Held(NamedTuple):
    """How much of a conversation's chain a process has in memory."""

    conversation: str
    length: int
    preamble_key: bytes


class Answer(NamedTuple):
    api: Api
    messages: Messages


class Responses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def key(self, tenant: str, an_id: str) -> bytes:
        return format2.stored_id_key(self._database.secret, tenant, an_id)

    def put(self, db: Connection, record: Record, place: AnswerPlace, answer: Answer, at: float) -> None:
        """Stores a response whose answer is in the tree. If a server gives an id out again, the latest counts."""
        nodes = format1.chain(place.parent, [info.identity for _, info in answer.messages])
        end = [place.parent, *nodes][-1]
        values = (
            place.conversation,
            end if record.is_rebuildable else None,
            place.start,
            place.start + len(nodes),
            place.preamble_key,
            record.previous,
            int(record.is_held),
            int(record.is_pending),
            record.detour and msgpack.encode(record.detour),
            at,
        )
        keys = [self.key(record.tenant, each) for each in record.ids]
        db.executemany(_PUT_RESPONSE, [(key, *values) for key in keys])

        rows = []
        for node, (raw, _) in zip(nodes, answer.messages, strict=True):
            for index, label in enumerate(labels(answer.api.items(raw), record.reasoning_tokens)):
                key = self.key(record.tenant, label.id)
                where = (keys[0], place.conversation, node, index)
                rows.append((key, *where, label.id, int(label.is_reasoning), label.tokens))
        db.executemany(_PUT_ITEM, rows)

    def finish_in_background(
        self, tenant: str, response_id: str, answer: Answer, reasoning_tokens: int, at: float
    ) -> str | None:
        """Stores the answer of a response that was pending, and returns its conversation if it still was."""
        with self._writing_link(tenant, response_id) as (db, link):
            if not (link and link.is_pending and link.conversation and link.scope and link.node):
                return None
            root = format1.root_node(link.scope, answer.api.name)
            end = tree.add_after(db, root, link.node, link.conversation, link.start, answer.messages, at)
            conversations.move_head(db, link.conversation, link.node, end, link.start + len(answer.messages))
            record = Record(tenant, (response_id,), link.previous, link.is_held, reasoning_tokens)
            place = AnswerPlace(link.conversation, link.preamble_key, link.node, link.start)
            self.put(db, record, place, answer, at)
        return link.conversation

    def find(self, tenant: str, response_id: str) -> Link | None:
        with self._database.read() as db:
            return self._link(db, tenant, response_id)

    def answers_with(self, db: Connection, tenant: str, scope: bytes, item_ids: Sequence[str]) -> list[Stored]:
        """Returns the messages of a scope that hold any of these items."""
        rows = select_among(db, _ITEMS, [self.key(tenant, each) for each in item_ids])
        keys = {node: message for _, node, message, its_scope in rows if its_scope == scope}
        return _with_labels(db, list(keys), blobs.get(db, list(keys.values())))

    def foresee_chain(self, questions: Questions, scope: Scope, response_id: str, held: Iterable[Held]) -> str:
        """Foresees `find`, and the `path` and preamble that are not held. Returns a query for the conversation."""
        link = questions.ask(_LINK, [self.key(scope.tenant, response_id)])
        columns = [list(column) for column in zip(Held("", 0, b""), *held, strict=True)]
        wanted = questions.table(
            f"SELECT node, preamble, held_preamble, COALESCE(length, 0) AS known FROM {link}"
            " LEFT JOIN unnest(?::text[], ?::bigint[], ?::bytea[]) held (conversation, length, held_preamble)"
            " USING (conversation) WHERE scope = ?",
            [*columns, scope.key],
        )
        messages = questions.ask_each(_PATH, f"SELECT node, known, known FROM {wanted}")
        questions.ask_among_each(_LABELS, f"SELECT id FROM {messages}")
        blobs.foresee(questions, f"SELECT preamble FROM {wanted} WHERE preamble IS DISTINCT FROM held_preamble")
        return f"SELECT conversation FROM {link}"

    def foresee_items(self, questions: Questions, tenant: str, item_ids: Sequence[str]) -> None:
        """Foresees `answers_with`."""
        items = questions.ask_among(_ITEMS, [self.key(tenant, each) for each in item_ids])
        blobs.foresee(questions, f"SELECT message FROM {items}")
        questions.ask_among_each(_LABELS, f"SELECT node FROM {items}")

    def delete(self, tenant: str, response_id: str) -> None:
        """Forgets a response's id and those of its items. Its messages stay in the archive."""
        with self._writing_link(tenant, response_id) as (db, link):
            if link is None:
                return
            key = self.key(tenant, response_id)
            last = key
            if link.detour and not is_own(response_id):  # a command's detour leads to the response before it
                last = self.key(tenant, link.detour.response)
            db.execute("DELETE FROM responses WHERE key IN (?, ?)", [key, last])
            db.execute(
                "DELETE FROM items WHERE conversation = ? AND response IN (?, ?)", [link.conversation, key, last]
            )

    @contextlib.contextmanager
    def _writing_link(self, tenant: str, response_id: str) -> Iterator[tuple[Connection, Link | None]]:
        """Opens a transaction in the scope of a stored response, and reads that again, since it may have gone."""
        link = self.find(tenant, response_id)
        with self._database.write(lock=(link and link.scope) or b"") as db:
            yield db, self._link(db, tenant, response_id)

    def _link(self, db: Connection, tenant: str, response_id: str) -> Link | None:
        row = db.execute(_LINK, [self.key(tenant, response_id)]).fetchone()
        if row is None:
            return None
        link = Link(*row)
        return link._replace(detour=unpack_detour(row[-1]) if row[-1] else None)


def unpack_detour(data: bytes) -> Detour:
    return msgpack.decode(data, type=Detour)


def path(db: Connection, end: bytes, length: int, start: bytes | None = None, known: int = 0) -> list[Stored] | None:
    """Returns the messages of the history that ends at a node, after the first `known`, which end at `start`.

    None means that some are missing, or that the history doesn't pass through `start`.
    """
    if known >= length:
        return [] if end == start else None
    rows = db.execute(_PATH, [end, known, known]).fetchall()
    if len(rows) != length - known or (start and rows[0][1] != start):
        return None
    return _with_labels(db, [row[0] for row in rows], [blobs.unpacked(row[3]) for row in rows])


def erase(db: Connection, conversation: str, at: float) -> None:
    """Erases a conversation's ids. Call it after its shared nodes are handed over, and before the rest are deleted.

    A detour stays for a while, since without it the provider would refuse the chain's next request.
    """
    # Another conversation may have had the same answer, and then have asked again.
    db.execute(f"DELETE FROM items WHERE {_AT_ITS_NODES}", [conversation])
    db.execute(f"UPDATE responses SET node = NULL WHERE {_AT_ITS_NODES}", [conversation])

    db.execute(
        "UPDATE items SET conversation = (SELECT conversation FROM nodes WHERE nodes.id = node)"
        f" WHERE conversation = ? AND {_HAS_NODE}",
        [conversation],
    )
    db.execute("DELETE FROM items WHERE conversation = ?", [conversation])
    db.execute("DELETE FROM responses WHERE conversation = ? AND detour IS NULL", [conversation])
    db.execute(
        "UPDATE responses SET conversation = NULL, node = NULL, preamble = NULL, previous = NULL"
        " WHERE conversation = ?",
        [conversation],
    )
    db.execute("DELETE FROM responses WHERE conversation IS NULL AND at < ?", [at - DETOUR_SECONDS])


def _with_labels(db: Connection, nodes: Sequence[bytes], messages: Sequence[bytes]) -> list[Stored]:
    rows = select_among(db, _LABELS, nodes)
    by_node: defaultdict[bytes, dict[bytes, list[Label]]] = defaultdict(dict)
    for node, response, _, item_id, is_reasoning, tokens in sorted(rows):
        by_node[node].setdefault(response, []).append(Label(item_id, bool(is_reasoning), tokens))
    return [Stored(node, raw, by_node[node]) for node, raw in zip(nodes, messages, strict=True)]
