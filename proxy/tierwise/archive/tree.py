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

Messages = Sequence[tuple[Bytes, MessageInfo]]


class Branch:
    """A history's place in the tree."""

    def __init__(self, scope: Scope, history: History) -> None:
        self.scope = scope
        self.history = history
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
    nodes = format1.chain(parent, [info.identity for _, info in messages])
    # An answer is known before its echo arrives, and is kept as the model gave it.
    known = {node for (node,) in select_among(db, "SELECT id FROM nodes WHERE id", nodes)}

    rows = []
    originals = []
    for offset, (raw, info) in enumerate(messages):
        node = nodes[offset]
        if node not in known:
            key = format1.message_key(branch.root, info.content)
            position = start + offset + 1
            rows.append(_Row(node, parent, position, key, conversation, at))
            originals.append((key, raw))
        parent = node

    if rows:
        blobs.put(db, originals)
        db.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
    return parent
