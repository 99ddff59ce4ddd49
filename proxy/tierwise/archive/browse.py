"""Reading the archive back. No read holds a transaction open, so none delays a running server or an erasure."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tierwise.archive import blobs, plain
from tierwise.archive.database import Database, StoreError
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import message_id

_BATCH = 50  # messages in memory at once
_SNIPPET_BEFORE, _SNIPPET_AFTER = 60, 120  # characters


class NotFound(StoreError):
    """An id names no conversation, an erased one, or several."""


class Filter(NamedTuple):
    """None matches anything."""

    tenant: str | None = None
    user: str | None = None
    project: str | None = None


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
    on_path: bool = False  # if not, an answer that was regenerated or never echoed

    @property
    def id(self) -> str:
        return message_id(self.position - 1)


class Message(NamedTuple):
    node: Node
    dialect: Api
    raw: bytes  # one or several wire items, joined by commas

    @property
    def role(self) -> str:
        return self.dialect.role(self.dialect.items(self.raw))

    @property
    def text(self) -> str:
        return plain.message(self.dialect, self.raw)

    @property
    def heading(self) -> str:
        return f"{self.node.id} {self.role}{'' if self.node.on_path else ' (not continued)'}"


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


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database

    def conversations(self, whose: Filter = EVERYONE, limit: int | None = None) -> list[Conversation]:
        """Newest first."""
        return self._select(whose, limit=limit)

    def get(self, conversation: str) -> Conversation | None:
        return next(iter(self._select(EVERYONE, "id = ?", [conversation])), None)

    def find(self, prefix: str, whose: Filter = EVERYONE) -> Conversation:
        """The one conversation whose id starts so."""
        if not re.fullmatch("[0-9a-fA-F]+", prefix):
            raise NotFound(f"{prefix!r} is not a conversation's id, which is hexadecimal")
        pattern = [f"{prefix.lower()}%"]
        found = self._select(whose, "id LIKE ?", pattern, limit=5)
        if len(found) == 1:
            return found[0]
        if found:
            raise NotFound(f"several ids start with {prefix}, such as {', '.join(each.id for each in found)}")
        if erased := self._rows("SELECT conversation, at FROM tombstones WHERE conversation LIKE ? LIMIT 1", pattern):
            raise NotFound(f"conversation {erased[0][0]} was erased at {plain.moment(erased[0][1])}")
        raise NotFound(f"no conversation{'' if whose == EVERYONE else ' within these filters'} has the id {prefix}")

    def nodes(self, conversation: Conversation) -> list[Node]:
        """Its path from the first message to the latest, with the answers that left the path, by position."""
        heads = self._rows("SELECT head FROM conversations WHERE id = ?", [conversation.id])
        own = {row[0]: Node(*row) for row in self._rows(f"{_NODES} WHERE conversation = ?", [conversation.id])}
        path: list[Node] = []
        while heads and (not path or path[-1].position > 1):
            key = path[-1].parent if path else heads[0][0]
            path.append((own.pop(key, None) or self._node(key))._replace(on_path=True))
        return sorted([*path, *own.values()], key=lambda node: (node.position, node.on_path, node.at))

    def messages(self, conversation: Conversation, nodes: Sequence[Node] | None = None) -> Iterator[Message]:
        """The originals of these nodes, or of all."""
        nodes = self.nodes(conversation) if nodes is None else nodes
        for start in range(0, len(nodes), _BATCH):
            batch = nodes[start : start + _BATCH]
            with self.database.read() as db:
                originals = blobs.get(db, [node.blob for node in batch])
            yield from (Message(node, conversation.dialect, raw) for node, raw in zip(batch, originals, strict=True))

    def requests(self, conversation: Conversation) -> list[Request]:
        sql = f"SELECT {', '.join(Request._fields)} FROM requests WHERE conversation = ? ORDER BY number"
        return [Request(*row) for row in self._rows(sql, [conversation.id])]

    def preambles(self, conversation: Conversation) -> list[Preamble]:
        sql = "SELECT preamble, MIN(number) FROM requests WHERE conversation = ? GROUP BY preamble ORDER BY 2"
        return [Preamble(*row) for row in self._rows(sql, [conversation.id])]

    def fields(self, preamble: Preamble) -> bytes:
        """A JSON object of the request's own fields, with its leading system messages under `head`."""
        with self.database.read() as db:
            return blobs.get(db, [preamble.key])[0]

    def search(self, words: Sequence[str], whose: Filter = EVERYONE) -> Iterator[Hit]:
        """Messages that hold all the words, in any case. A scan: an index would be a second copy to erase."""
        folded = [word.casefold() for word in words]
        for conversation in self.conversations(whose):
            try:
                for message in self.messages(conversation):
                    text = message.text
                    if all(map(text.casefold().__contains__, folded)):
                        yield Hit(conversation, message, _snippet(text, words))
            except StoreError:
                if self.get(conversation.id):  # otherwise it was erased while we read
                    raise

    def _select(
        self, whose: Filter, condition: str = "1 = 1", values: Sequence[Any] = (), limit: int | None = None
    ) -> list[Conversation]:
        named = zip(("tenant", "end_user", "project"), whose, strict=True)
        given = {column: printable(name) for column, name in named if name is not None}
        where = " AND ".join([condition, *(f"{column} = ?" for column in given)])
        sums = (
            f"(SELECT COALESCE(SUM({column}), 0) FROM requests r WHERE r.conversation = c.id)"
            for column in ("original", "sent", "COALESCE(cost, 0) + side_cost", "direct_cost")
        )
        rows = self._rows(
            "SELECT id, tenant, end_user, project, api, model, title, forked_from, length, requests, created, updated,"
            f" {', '.join(sums)} FROM (SELECT * FROM conversations WHERE {where} ORDER BY updated DESC, id"
            f"{'' if limit is None else f' LIMIT {limit:d}'}) c ORDER BY updated DESC, id",
            [*values, *given.values()],
        )
        return [Conversation(*row) for row in rows]

    def _node(self, key: bytes) -> Node:
        if not (rows := self._rows(f"{_NODES} WHERE id = ?", [key])):
            raise StoreError("a stored message is missing")
        return Node(*rows[0])

    def _rows(self, sql: str, values: Sequence[Any]) -> list[Any]:
        with self.database.read() as db:
            return list(db.execute(sql, values).fetchall())


def _snippet(text: str, words: Sequence[str]) -> str:
    match = re.search("|".join(map(re.escape, words)), text, re.IGNORECASE)
    middle = match.start() if match else 0
    start, end = max(0, middle - _SNIPPET_BEFORE), middle + _SNIPPET_AFTER
    return f"{'…' if start else ''}{' '.join(text[start:end].split())}{'…' if end < len(text) else ''}"
