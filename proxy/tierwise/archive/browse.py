"""Reading the archive back. No read holds a transaction open, so none delays a running server or an erasure."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from tierwise.archive.databases.database import Database, StoreError, slots
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.search import matching, searching
from tierwise.archive.tables import blobs, tree
from tierwise.archive.text import plain
from tierwise.common import names
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.common.transcript import message_id

NAME_COLUMNS = ("tenant", "end_user", "project")

_BATCH = 50  # messages in memory at once
_EXAMPLE_IDS = 5


class NotFound(StoreError):
    """An id names no conversation, an erased one, or several."""


class Filter(NamedTuple):
    """Whose conversations are wanted. None matches anything."""

    tenant: str | None = None
    user: str | None = None
    project: str | None = None

    def where(self) -> tuple[str, list[str]]:
        """Returns the condition on the table `conversations`, `facts` or `forgotten`, and its values."""
        tests = []
        values = []
        for column, name in zip(NAME_COLUMNS, self, strict=True):
            if name is not None:
                spelled = names.spellings(name)
                tests.append(f"{column} IN ({slots(spelled)})")
                values += spelled
        return " AND ".join(tests) or "1 = 1", values

    def admits(self, **given: str) -> bool:
        """Tells whether a stored tenant, user or project, or several of them, pass."""
        wanted = self._asdict()
        return all(wanted[kind] is None or name in names.spellings(wanted[kind]) for kind, name in given.items())


EVERYONE = Filter()


class Conversation(NamedTuple):
    id: str
    tenant: str
    user: str
    project: str
    api: str
    model: str
    title: str
    forked_from: str | None
    length: int
    requests: int
    created: float
    updated: float
    original: int  # this and the rest are sums over its answered requests
    sent: int
    cost: float
    direct_cost: float

    @property
    def dialect(self) -> Api:
        return APIS[self.api]

    @property
    def saved(self) -> float:
        return self.direct_cost - self.cost


class Node(NamedTuple):
    key: bytes
    parent: bytes
    position: int  # from 1
    blob: bytes
    at: float
    on_path: bool = False  # if not, the client replaced it, or never echoed it

    @property
    def id(self) -> str:
        return message_id(self.position - 1)


class Message(NamedTuple):
    node: Node
    dialect: Api
    raw: bytes  # one or several wire items, joined by commas

    @property
    def role(self) -> str:
        items = self.dialect.items(self.raw)
        return self.dialect.role(items)

    @property
    def text(self) -> str:
        return plain.message(self.dialect, self.raw)

    @property
    def heading(self) -> str:
        heading = f"{self.node.id} {self.role}"
        if self.node.on_path:
            return heading
        return f"{heading} (not continued)"


class Preamble(NamedTuple):
    """One version of the system text and the tools."""

    key: bytes
    first_request: int


class Request(NamedTuple):
    number: int
    position: int  # messages in its history
    at: float
    preamble: bytes
    view: bytes | None
    action: str
    reason: str | None
    original: int | None  # this and the rest are None until it is answered
    sent: int | None
    cached: int | None
    written: int | None
    output: int | None
    cost: float | None
    direct_cost: float | None
    side_cost: float


class Hit(NamedTuple):
    conversation: Conversation
    message: Message
    snippet: str


_NODES = "SELECT id, parent, position, message, at FROM nodes"
_OWN_NODES = f"{_NODES} WHERE conversation = ?"
_ONE_NODE = f"{_NODES} WHERE id = ?"
_HEAD = "SELECT head FROM conversations WHERE id = ?"
_SUMS = ", ".join(
    f"(SELECT COALESCE(SUM({figure}), 0) FROM requests r WHERE r.conversation = c.id)"
    for figure in ("original", "sent", "COALESCE(cost, 0) + side_cost", "direct_cost")
)


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database

    def conversations(self, whose: Filter = EVERYONE, limit: int | None = None) -> list[Conversation]:
        """Returns the conversations that pass a filter, newest first."""
        return self._select(whose, limit=limit)

    def get(self, conversation: str) -> Conversation | None:
        rows = self._rows(_conversations_where("id = ?", limit=None), [conversation])
        return Conversation(*rows[0]) if rows else None

    def find(self, prefix: str, whose: Filter = EVERYONE) -> Conversation:
        """Returns the one conversation whose id starts with `prefix`. Raises NotFound."""
        if not re.fullmatch("[0-9a-fA-F]+", prefix):
            raise NotFound(f"{prefix!r} is not a conversation's id, which is hexadecimal")
        pattern = f"{prefix.lower()}%"
        found = self._select(whose, "id LIKE ?", [pattern], limit=_EXAMPLE_IDS)
        if len(found) == 1:
            return found[0]
        if found:
            examples = ", ".join(conversation.id for conversation in found)
            raise NotFound(f"several ids start with {prefix}, such as {examples}")

        erased = self._rows("SELECT conversation, at FROM tombstones WHERE conversation LIKE ? LIMIT 1", [pattern])
        if erased:
            conversation, at = erased[0]
            raise NotFound(f"conversation {conversation} was erased at {plain.moment(at)}")
        if whose == EVERYONE:
            raise NotFound(f"no conversation has the id {prefix}")
        raise NotFound(f"no conversation within these filters has the id {prefix}")

    def chosen(self, whose: Filter, prefixes: Sequence[str]) -> list[Conversation]:
        """Returns the conversations with these ids, each once, or without ids all that pass the filter."""
        if not prefixes:
            return self.conversations(whose)
        found = [self.find(prefix, whose) for prefix in prefixes]
        return list({conversation.id: conversation for conversation in found}.values())

    def scope_key(self, conversation: Conversation) -> bytes:
        """Returns the key that its rows are salted with, which its names alone don't tell. Empty if it is erased."""
        rows = self._rows("SELECT scope FROM conversations WHERE id = ?", [conversation.id])
        return bytes(rows[0][0]) if rows else b""

    def nodes(self, conversation: Conversation) -> list[Node]:
        """Returns its path from the first message to the latest, and the messages that left the path, by position."""
        heads = self._rows(_HEAD, [conversation.id])
        return self._nodes(conversation, heads[0][0] if heads else None)

    def history(self, conversation: Conversation, request: Request) -> list[Node]:
        """Returns the messages of one request, the last of which the client may have replaced since."""
        sql = "SELECT node, place FROM requests WHERE conversation = ? AND number = ?"
        end, packed_place = next(iter(self._rows(sql, [conversation.id, request.number])), (None, None))
        path = [node for node in self._nodes(conversation, end) if node.on_path]
        place = tree.unpack_place(packed_place)
        return path[: place.pinned] + path[place.pinned + place.skipped :]

    def dropped(self, conversation: Conversation) -> dict[int, range]:
        """Returns the positions that a sliding window left out, by the number of each request that had one."""
        sql = "SELECT number, place FROM requests WHERE conversation = ? AND place IS NOT NULL"
        places = {number: tree.unpack_place(place) for number, place in self._rows(sql, [conversation.id])}
        return {
            number: range(place.pinned + 1, place.pinned + 1 + place.skipped)
            for number, place in places.items()
            if place.skipped
        }

    def messages(self, conversation: Conversation, nodes: Sequence[Node] | None = None) -> Iterator[Message]:
        """Yields the originals of these nodes, or of all."""
        if nodes is None:
            nodes = self.nodes(conversation)
        for start in range(0, len(nodes), _BATCH):
            batch = nodes[start : start + _BATCH]
            with self.database.read() as db:
                originals = blobs.get(db, [node.blob for node in batch])
            for node, raw in zip(batch, originals, strict=True):
                yield Message(node, conversation.dialect, raw)

    def requests(self, conversation: Conversation) -> list[Request]:
        columns = ", ".join(Request._fields)
        sql = f"SELECT {columns} FROM requests WHERE conversation = ? ORDER BY number"
        rows = self._rows(sql, [conversation.id])
        return [Request(*row) for row in rows]

    def preambles(self, conversation: Conversation) -> list[Preamble]:
        sql = "SELECT preamble, MIN(number) FROM requests WHERE conversation = ? GROUP BY preamble ORDER BY 2"
        rows = self._rows(sql, [conversation.id])
        return [Preamble(*row) for row in rows]

    def fields(self, preamble: Preamble) -> bytes:
        """Returns a JSON object of the request's own fields, with its leading system messages under `head`."""
        with self.database.read() as db:
            return blobs.get_one(db, preamble.key)

    def search(self, words: Sequence[str], whose: Filter = EVERYONE) -> Iterator[Hit]:
        """Yields messages that hold all the words, in any case. It adds to the index what that lacks."""
        condition, values = whose.where()
        rows = self._rows(f"SELECT id FROM conversations WHERE {condition} ORDER BY updated DESC, id", values)
        for conversation, message in searching.search(self, [row[0] for row in rows], words):
            text = matching.best_reading(message.dialect, message.raw, words)
            yield Hit(conversation, message, matching.excerpt(text, words).replace("\n", " "))

    def _select(
        self,
        whose: Filter,
        condition: str = "1 = 1",
        values: Sequence[Any] = (),
        limit: int | None = None,
    ) -> list[Conversation]:
        is_theirs, their_names = whose.where()
        sql = _conversations_where(f"{condition} AND {is_theirs}", limit)
        rows = self._rows(sql, [*values, *their_names])
        return [Conversation(*row) for row in rows]

    def _nodes(self, conversation: Conversation, end: bytes | None) -> list[Node]:
        """Returns the nodes on the path to `end`, and all others that a conversation brought."""
        nodes = {}
        for row in self._rows(_OWN_NODES, [conversation.id]):
            node = Node(*row)
            nodes[node.key] = node

        key = end
        while key is not None:
            node = nodes.get(key) or self._node(key)  # a fork's earlier messages belong to another conversation
            nodes[key] = node._replace(on_path=True)
            key = node.parent if node.position > 1 else None
        return sorted(nodes.values(), key=attrgetter("position", "on_path", "at"))

    def _node(self, key: bytes) -> Node:
        rows = self._rows(_ONE_NODE, [key])
        if not rows:
            raise StoreError("a stored message is missing")
        return Node(*rows[0])

    def _rows(self, sql: str, values: Sequence[Any]) -> list[Any]:
        with self.database.read() as db:
            return list(db.execute(sql, values).fetchall())


def foresee_nodes(questions: Questions, ids: str) -> tuple[str, str]:
    """Foresees `get` and `nodes` for the conversations that a query selects.

    Returns the names of the nodes that they brought, and of those that they share with others.
    """
    questions.ask_each(_conversations_where("id = ?", limit=None), ids)
    heads = questions.ask_each(_HEAD, ids)
    own = questions.ask_each(_OWN_NODES, ids)
    ends = f"SELECT head FROM {heads} UNION SELECT parent FROM {own} EXCEPT SELECT id FROM {own}"
    above = f"WITH RECURSIVE up (id) AS ({ends} UNION SELECT parent FROM nodes JOIN up USING (id)) SELECT id FROM up"
    return own, questions.ask_each(_ONE_NODE, above)


def _conversations_where(condition: str, limit: int | None) -> str:
    """Returns a query for `Conversation`s. It applies the limit first, so that only their requests are summed."""
    chosen = f"SELECT * FROM conversations WHERE {condition} ORDER BY updated DESC, id"
    if limit is not None:
        chosen += f" LIMIT {limit:d}"
    return (
        "SELECT id, tenant, end_user, project, api, model, title, forked_from, length, requests, created, updated,"
        f" {_SUMS} FROM ({chosen}) c ORDER BY updated DESC, id"
    )
