"""What a live request reads from the archive and writes to it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec import structs

from tierwise.archive import attachments, blobs
from tierwise.archive.attachments import Attachment
from tierwise.archive.database import Connection, Database, StoreError, slots
from tierwise.common.scope import Scope
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import Bytes, dumps, printable
from tierwise_core.common.transcript import Command, MessageInfo, Text
from tierwise_core.conversation.history import History, digest, preamble_json
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.tiers.excerpts import start_of

_NO_VIEW = View()
_LOOKUP_SIZES = (8, 500)  # nearly every request extends one of the last few messages


class Branch:
    """A history's place in the tree."""

    def __init__(self, scope: Scope, history: History) -> None:
        self.scope, self.history, self.key = scope, history, scope.key
        self.root = digest(self.key, history.api.name.encode())
        self.nodes = history.chain(self.root)


@dataclass(frozen=True)
class Entry:
    """A stored request, and the state that it left."""

    conversation: str
    number: int
    node: bytes
    state: State
    view_key: bytes | None
    is_tip: bool = True
    attached: Sequence[Attachment] = ()
    command: Command | None = None  # for the next request to carry out
    damage: str | None = None  # why its state can't be read, and is a blank one


class Figures(NamedTuple):
    original: int
    sent: int
    cached: int
    written: int
    output: int
    cost: float
    direct_cost: float


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._views: BoundedCache[bytes, View] = BoundedCache(24_000_000)  # bytes

    def find(self, branch: Branch) -> Entry | None:
        """The latest request for the longest known prefix."""
        end, size = len(branch.nodes), _LOOKUP_SIZES[0]
        with self.database.read() as db:
            while end > 0:
                nodes = branch.nodes[max(0, end - size) : end]
                row = db.execute(
                    "SELECT conversation, number, node, position, view, state, tip, updated, command,"
                    " EXISTS (SELECT 1 FROM attachments a WHERE a.node = requests.node)"
                    " FROM requests JOIN conversations ON id = conversation"
                    f" WHERE node IN ({slots(nodes)}) ORDER BY position DESC, at DESC, number DESC LIMIT 1",
                    nodes,
                ).fetchone()
                if row:
                    conversation, number, node, position, view_key, state, tip, updated, command, has_attached = row
                    try:
                        state, view = msgspec.json.decode(state, type=State), self._view(db, view_key)
                        attached = attachments.at(db, [node]) if has_attached else ()
                    except (blobs.DamagedItem, msgspec.DecodeError, UnicodeError) as error:
                        damage = f"the view of conversation {conversation} is damaged ({error})"
                        return Entry(conversation, number, node, State(length=position), None, damage=damage)
                    # Later requests of the conversation may have kept this prefix in the provider's cache.
                    state = structs.replace(state, view=view, at=updated)
                    waiting = msgspec.json.decode(command, type=Command) if command and tip == node else None
                    return Entry(conversation, number, node, state, view_key, tip == node, attached, waiting)
                end, size = end - size, _LOOKUP_SIZES[1]
        return None

    def commit(self, branch: Branch, found: Entry | None, state: State, action: str, reason: str | None) -> Entry:
        """Stores a request's new messages and its view, in one transaction, before the request leaves."""
        history, node = branch.history, branch.nodes[-1]
        with self.database.write(lock=branch.key) as db:
            row = (
                found
                and db.execute("SELECT tip, requests FROM conversations WHERE id = ?", [found.conversation]).fetchone()
            )
            if not row:  # new, or erased a moment ago
                found = None
            if found and row and (row[0] in (found.node, node) or node == found.node):
                conversation, number = found.conversation, row[1] + 1
                self._extend(db, conversation, branch, moves=node not in (found.node, row[0]), at=state.at)
                if found.command and action not in ("off", "shadow", "command"):
                    db.execute("UPDATE conversations SET command = NULL WHERE id = ?", [conversation])
            else:
                conversation, number = self._begin(db, branch, found, state.at), 1

            known = found.state.length if found else 0
            added = list(zip(history.messages[known:], history.info[known:], strict=True))
            _add_nodes(db, branch, conversation, known, added, state.at)
            preamble = digest(branch.key, history.preamble.identity)
            if not found or found.state.preamble != history.preamble.identity:
                blobs.put(db, [(preamble, preamble_json(history.body))])
            is_stored = found and found.state.view is state.view and blobs.has(db, found.view_key)
            view_key = found.view_key if found and is_stored else self._put(db, branch, state.view)
            db.execute(
                "INSERT INTO requests (conversation, number, node, position, at, preamble, view, state, action, reason)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    conversation,
                    number,
                    node,
                    len(history),
                    state.at,
                    preamble,
                    view_key,
                    _packed(state),
                    action,
                    reason,
                ],
            )
        return Entry(conversation, number, node, state, view_key)

    def amend(self, branch: Branch, entry: Entry, state: State, action: str, reason: str | None) -> Entry:
        """Another view for a stored request, which the provider refused."""
        with self.database.write(lock=branch.key) as db:
            view_key = self._put(db, branch, state.view)
            updated = db.execute(
                "UPDATE requests SET view = ?, state = ?, action = ?, reason = ? WHERE conversation = ? AND number = ?",
                [view_key, _packed(state), action, reason, entry.conversation, entry.number],
            )
            if not updated.rowcount:
                raise StoreError("the conversation has been erased")
            sql = "SELECT 1 FROM requests WHERE conversation = ? AND view = ?"
            if entry.view_key and not db.execute(sql, [entry.conversation, entry.view_key]).fetchone():
                blobs.release_views(db, branch.key, [entry.view_key])  # or erasing would never find it
        return Entry(entry.conversation, entry.number, entry.node, state, view_key)

    def finish(
        self,
        branch: Branch,
        entry: Entry,
        answers: Sequence[Sequence[tuple[Bytes, MessageInfo]]],
        figures: Figures | None,
        rounds: Attachment | None,
        at: float,
    ) -> None:
        """Stores the model's answers, the request's figures, and what the provider's count taught us."""
        with self.database.write(lock=branch.key) as db:
            updated = db.execute(
                "UPDATE requests SET state = ?, original = ?, sent = ?, cached = ?, written = ?, output = ?, cost = ?,"
                " direct_cost = ? WHERE conversation = ? AND number = ?",
                [_packed(entry.state), *(figures or [None] * len(Figures._fields)), entry.conversation, entry.number],
            )
            if not updated.rowcount:  # erased in the meantime
                return
            if rounds:
                attachments.put(db, entry.conversation, rounds)
            length = len(branch.nodes)
            heads = [_add_nodes(db, branch, entry.conversation, length, answer, at) for answer in answers]
            if heads:
                db.execute(
                    "UPDATE conversations SET head = ?, length = ? WHERE id = ? AND tip = ?",
                    [heads[0], length + len(answers[0]), entry.conversation, entry.node],
                )

    def attach(self, branch: Branch, entry: Entry, attachment: Attachment) -> None:
        with self.database.write(lock=branch.key) as db:
            attachments.put(db, entry.conversation, attachment)

    def queue(self, conversation: str, command: Command) -> None:
        with self.database.write() as db:
            db.execute("UPDATE conversations SET command = ? WHERE id = ?", [dumps(command).decode(), conversation])

    def charge(self, entry: Entry, side_cost: float) -> None:
        with self.database.write() as db:
            sql = "UPDATE requests SET side_cost = side_cost + ? WHERE conversation = ? AND number = ?"
            db.execute(sql, [side_cost, entry.conversation, entry.number])

    def _begin(self, db: Connection, branch: Branch, parent: Entry | None, at: float) -> str:
        history, conversation, node = branch.history, secrets.token_hex(6), branch.nodes[-1]
        about = [history.api.name, _model(history), _title(history), parent and parent.conversation]
        db.execute(
            "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, 0, NULL)",
            [conversation, branch.key, *branch.scope, *about, node, node, len(history), at, at],
        )
        return conversation

    def _extend(self, db: Connection, conversation: str, branch: Branch, moves: bool, at: float) -> None:
        node, history = branch.nodes[-1], branch.history
        tip, place = (", tip = ?, head = ?, length = ?", [node, node, len(history)]) if moves else ("", [])
        db.execute(
            f"UPDATE conversations SET requests = requests + 1, updated = ?, model = ?{tip} WHERE id = ?",
            [at, _model(history), *place, conversation],
        )

    def _view(self, db: Connection, key: bytes | None) -> View:
        return _NO_VIEW if key is None else self._views.get(key) or self._remember(key, blobs.get_view(db, key))

    def _put(self, db: Connection, branch: Branch, view: View) -> bytes | None:
        if view == _NO_VIEW:
            return None
        key = blobs.put_view(db, branch.key, view)
        self._remember(key, view)
        return key

    def _remember(self, key: bytes, view: View) -> View:
        return self._views.put(key, view, sum(300 + sum(map(len, bucket.messages)) for bucket in view.buckets))


def _add_nodes(
    db: Connection, branch: Branch, conversation: str, start: int, added: Sequence[tuple[Bytes, MessageInfo]], at: float
) -> bytes:
    """Adds messages after the branch's first `start`, and returns the last one's id."""
    node, rows, contents = branch.nodes[start - 1] if start else branch.root, [], {}
    for position, (raw, info) in enumerate(added, start + 1):
        parent, node, key = node, digest(node, info.identity), digest(branch.root, info.content)
        rows.append((node, parent, position, key, conversation, at))
        contents[node] = key, raw
    # An answer is known before its echo arrives, and is kept as the model gave it.
    for first in range(0, len(rows), _LOOKUP_SIZES[1]):
        ids = [row[0] for row in rows[first : first + _LOOKUP_SIZES[1]]]
        for (known,) in db.execute(f"SELECT id FROM nodes WHERE id IN ({slots(ids)})", ids).fetchall():
            del contents[known]
    if contents:
        blobs.put(db, contents.values())
        new = [row for row in rows if row[0] in contents]
        db.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", new)
    return node


def _packed(state: State) -> bytes:
    return msgspec.json.encode(structs.replace(state, view=_NO_VIEW))


def _model(history: History) -> str:
    return history.body.model[:200].replace("\0", "")


def _title(history: History) -> str:
    """Clients put their own notes before the user's words, so the title is the opening's last text."""
    opening = (index for index in range(history.opening_end) if history.info[index].role == "user")
    texts = [part.text for index in opening for part in history.parts(index) if isinstance(part, Text)]
    return printable(start_of(texts[-1], 80)).replace("\0", "") if texts else ""
