"""The tree of histories. Each message is a node, named by a hash of that message and all before it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from tierwise.archive.databases.database import Connection
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables import blobs
from tierwise.common.scope import Scope
from tierwise_core.common import format1, format2
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.format2 import Place
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.conversation import personas
from tierwise_core.conversation.history import History
from tierwise_core.conversation.tails import Overlap

Messages = Sequence[tuple[Bytes, MessageInfo]]

_NEAR = 8  # messages
_ENDING = 2  # messages
_COMMON_PLACE = Place()
# An answer is known before its echo arrives, and is kept as the model gave it.
_ADD_ORIGINAL = (
    "INSERT INTO blobs SELECT ?, ? WHERE NOT EXISTS (SELECT 1 FROM nodes WHERE id = ?) ON CONFLICT DO NOTHING"
)
_PATH = """WITH RECURSIVE path AS (
    SELECT id, parent, position FROM nodes WHERE id = ?
    UNION ALL SELECT n.id, n.parent, n.position FROM path
    JOIN nodes n ON n.id = CASE WHEN path.parent = ? THEN ? ELSE path.parent END WHERE n.position > ?
) SELECT id, parent, position FROM path ORDER BY position DESC"""


class Branch:
    """A history's place in the tree. It starts under the root of its scope, and moves once we know whose it is."""

    def __init__(
        self, scope: Scope, history: History, session: str | None = None, named_conversation: str | None = None
    ) -> None:
        self.scope = scope
        self.history = history
        self.session = session  # the key of the client's id for it
        self.named_conversation = named_conversation  # that of the stored response which the client goes on from
        self.key = scope.key
        self.root = format1.root_node(self.key, history.api.name)
        self.preamble_key = format1.preamble_key(self.key, history.preamble.identity)
        self.persona = format2.persona(self.root, personas.system_key(history), session)
        self.trails = history.chain(self.root)  # these depend on the messages alone
        self.place = _COMMON_PLACE
        self.nodes = self.trails

    @property
    def own_place(self) -> Place:
        return Place(format2.own_root(self.root, self.preamble_key, self.persona))

    def move(self, place: Place) -> None:
        """Takes another place. The gap in a window's is taken only by a history that has its pinned messages."""
        if place == self.place:
            return
        root = place.root or self.root
        if place.skipped:
            pinned = self.history.chain(root, end=place.pinned)
            if len(self.history) > place.pinned and (not pinned or pinned[-1] == place.last_pinned):
                self.place = place
                self.nodes = pinned + self.history.chain(place.last_skipped, first=place.pinned)
                return
        self.place = Place(place.root)
        self.nodes = self.history.chain(root) if place.root else self.trails

    def position(self, count: int) -> int:
        """Returns the position in the tree at which the first `count` messages end."""
        return count + self.place.skipped if count > self.place.pinned else count

    def ending(self, count: int) -> bytes:
        """Returns a hash of the last few of the first `count` messages."""
        last_few = self.history.info[max(0, count - _ENDING) : count]
        return format2.ending(self.root, [info.identity for info in last_few])


class Step(NamedTuple):
    """A node on a stored path."""

    node: bytes
    parent: bytes
    position: int

    def holds(self, message: MessageInfo) -> bool:
        return [self.node] == format1.chain(self.parent, [message.identity])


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
    parent = branch.nodes[start - 1] if start else branch.place.root or branch.root
    return add_after(db, branch.root, parent, conversation, branch.position(start), messages, at)


def add_after(
    db: Connection, root: bytes, parent: bytes, conversation: str, start: int, messages: Messages, at: float
) -> bytes:
    """Adds messages after the node that ends a history of `start`, and returns the node at which they end."""
    nodes = format1.chain(parent, [info.identity for _, info in messages])
    rows = []
    originals = []
    for offset, (raw, info) in enumerate(messages):
        node = nodes[offset]
        key = format1.message_key(root, info.content)
        rows.append(_Row(node, parent, start + offset + 1, key, conversation, at))
        originals.append((key, blobs.packed(raw), node))
        parent = node

    db.executemany(_ADD_ORIGINAL, originals)
    db.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
    return parent


def foresee_paths(questions: Questions, rows: str, places: Iterable[Place], known: str) -> None:
    """Foresees `path` and `overlap` for those of some requests that are at one of these places.

    `known` is a query for the position up to which the tree has the history that they are compared with.
    """
    columns = zip(*((pack_place(place) or b"", place.last_skipped, place.last_pinned) for place in places), strict=True)
    questions.ask_each(
        _PATH,
        f"SELECT node, last_skipped, last_pinned, floor FROM {rows}"
        " JOIN unnest(?::bytea[], ?::bytea[], ?::bytea[]) p (packed, last_skipped, last_pinned)"
        " ON packed = COALESCE(place, '')"
        f" CROSS JOIN (SELECT 0 UNION SELECT position - {_NEAR} FROM ({known}) k) f (floor)",
        [list(column) for column in columns],
    )


def path(db: Connection, end: bytes, place: Place, floor: int = 0) -> list[Step]:
    """Returns the nodes of a stored request above a position, the last first."""
    rows = db.execute(_PATH, [end, place.last_skipped, place.last_pinned, floor]).fetchall()
    return [Step(*row) for row in rows]


def overlap(db: Connection, branch: Branch, end: bytes, place: Place, at_most: int) -> Overlap:
    """Compares a branch with the stored request that ends at a node. They share no more than `at_most` messages."""
    info = branch.history.info
    unchanged: set[int] = set()
    floors = (at_most - _NEAR, 0) if at_most else ()  # they nearly always part close to there
    for floor in floors:
        for step in path(db, end, place, branch.position(floor)):
            count = count_at(place, step.position)
            if count > len(info):
                continue
            if step.node == branch.nodes[count - 1]:
                return Overlap(count, unchanged)
            if step.holds(info[count - 1]):
                unchanged.add(count - 1)
    return Overlap(0, unchanged)


def count_at(place: Place, position: int) -> int:
    """Returns how many of a request's messages end at a position in the tree."""
    return position - place.skipped if position > place.pinned else position


def pack_place(place: Place) -> bytes | None:
    return None if place == _COMMON_PLACE else msgpack.encode(place)


def unpack_place(data: bytes | None) -> Place:
    try:
        return msgpack.decode(data, type=Place) if data else _COMMON_PLACE
    except DecodeError:
        raise blobs.DamagedItem("the place of a stored request is damaged") from None
