"""The tree of histories. Each message is a node, named by a hash of that message and all before it."""

from collections.abc import Sequence
from typing import NamedTuple

from tierwise.archive import blobs
from tierwise.archive.database import Connection, select_among
from tierwise.common.scope import Scope
from tierwise_core.common import format1
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.conversation.history import History
from tierwise_core.conversation.tails import Overlap

Messages = Sequence[tuple[Bytes, MessageInfo]]

_NEAR = 8  # messages
_PATH = """WITH RECURSIVE path AS (
    SELECT id, parent, position FROM nodes WHERE id = ?
    UNION ALL SELECT n.id, n.parent, n.position FROM nodes n JOIN path ON n.id = path.parent WHERE n.position > ?
) SELECT id, parent, position FROM path ORDER BY position DESC"""


class Branch:
    """A history's place in the tree."""

    def __init__(self, scope: Scope, history: History, session: str | None = None) -> None:
        self.scope = scope
        self.history = history
        self.session = session  # the key of the client's id for it
        self.key = scope.key
        self.root = format1.root_node(self.key, history.api.name)
        self.nodes = history.chain(self.root)


class _Row(NamedTuple):
    """A row of the table `nodes`."""

    id: bytes
    parent: bytes
    position: int
    message: bytes  # the key of its blob
    conversation: str
    at: float


def add(db: Connection, branch: Branch, conversation: str, start: int, messages: Messages, at: float) -> bytes:
    """Adds messages after the branch's first `start`, and returns the node at which they end."""
    parent = branch.nodes[start - 1] if start else branch.root
    return add_after(db, branch.root, parent, conversation, start, messages, at)


def add_after(
    db: Connection, root: bytes, parent: bytes, conversation: str, start: int, messages: Messages, at: float
) -> bytes:
    """Adds messages after the node that ends a history of `start`, and returns the node at which they end."""
    nodes = format1.chain(parent, [info.identity for _, info in messages])
    # An answer is known before its echo arrives, and is kept as the model gave it.
    known = {node for (node,) in select_among(db, "SELECT id FROM nodes WHERE id", nodes)}

    rows = []
    originals = []
    for offset, (raw, info) in enumerate(messages):
        node = nodes[offset]
        if node not in known:
            key = format1.message_key(root, info.content)
            position = start + offset + 1
            rows.append(_Row(node, parent, position, key, conversation, at))
            originals.append((key, raw))
        parent = node

    if rows:
        blobs.put(db, originals)
        db.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
    return parent


def overlap(db: Connection, branch: Branch, end: bytes, at_most: int) -> Overlap:
    """Compares a branch with the stored history that ends at a node. They share no more than `at_most` messages."""
    info = branch.history.info
    unchanged: set[int] = set()
    floors = (at_most - _NEAR, 0) if at_most else ()  # they nearly always part close to there
    for floor in floors:
        for node, parent, position in db.execute(_PATH, [end, floor]).fetchall():
            if position > len(info):
                continue
            if node == branch.nodes[position - 1]:
                return Overlap(position, unchanged)
            if [node] == format1.chain(parent, [info[position - 1].identity]):
                unchanged.add(position - 1)
    return Overlap(0, unchanged)
