"""The search's index: a sieve for each run of a conversation's messages. No request reads or writes it.

A sieve is stored under the hash of its run, so a fork shares those of the messages that it shares. Any may be deleted
at any time: a conversation that lacks one, or has changed, is behind, and is never ruled out.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tierwise.archive.databases.database import LONG_TIMEOUT, Connection, Database, StoreError, column, select_among
from tierwise.archive.search import matching, sieves
from tierwise.archive.tables import blobs
from tierwise_core.common import format1

if TYPE_CHECKING:
    from tierwise.archive.browse import Archive, Conversation, Node

_RUN = 32  # positions
# Its own nodes only ever grow in number, and its head settles the others, so these two say if it has changed.
_OWN_NODES = "(SELECT COUNT(*) FROM nodes WHERE conversation = c.id)"
SCRUBS = "COALESCE((SELECT value FROM meta WHERE name = 'scrubs'), '0')"  # how often forgetting has changed originals
_STATE = f"SELECT scope, head, {_OWN_NODES}, {SCRUBS} FROM conversations c WHERE id = ?"
_IS_CURRENT = f"""(
    (SELECT MIN(nodes) FROM sieved WHERE conversation = c.id AND head = c.head) = {_OWN_NODES}
    AND NOT EXISTS (
        SELECT 1 FROM sieved WHERE conversation = c.id AND NOT EXISTS (SELECT 1 FROM sieves WHERE key = sieve)
    )
)"""


class _State(NamedTuple):
    scope: bytes
    head: bytes
    nodes: int
    scrubs: str


def behind(database: Database, since: float, until: float) -> list[str]:
    """Returns the conversations that were last used between these times, and are behind, newest first."""
    condition = f"updated BETWEEN ? AND ? AND {_IS_CURRENT} IS NOT TRUE"
    with database.read() as db:
        return column(db, f"SELECT id FROM conversations c WHERE {condition} ORDER BY updated DESC", [since, until])


def ruled_out(database: Database, conversations: Sequence[str], probe: sieves.Probe) -> set[str]:
    """Returns those of the conversations in which no message can have the words."""
    with database.read() as db:
        current = select_among(db, f"SELECT id FROM conversations c WHERE {_IS_CURRENT} AND id", conversations)
        sql = "SELECT conversation, bits FROM sieved LEFT JOIN sieves ON key = sieve WHERE conversation"
        rows = select_among(db, sql, [conversation for (conversation,) in current])
    possible = {conversation for conversation, packed in rows if probe.passes(_unpacked(packed))}
    return {conversation for conversation, _ in rows} - possible


def sieved(archive: "Archive", conversation: "Conversation", may_make: Callable[[], bool]) -> "dict[Node, bytes]":
    """Returns a conversation's nodes with their sieves. It makes and stores each that is lacking, if it may."""
    with archive.database.read() as db:
        row = db.execute(_STATE, [conversation.id]).fetchone()  # first, so that what comes later counts as a change
    if row is None:
        return {}
    state = _State(*row)
    nodes = archive.nodes(conversation)
    runs = _by_run(nodes)
    with archive.database.read() as db:
        stored = dict(select_among(db, "SELECT key, bits FROM sieves WHERE key", list(runs)))
        is_current = column(db, f"SELECT id FROM conversations c WHERE id = ? AND {_IS_CURRENT}", [conversation.id])

    sieve_of: dict[Node, bytes] = {}
    made = {}
    for key, run in runs.items():
        bits = _unpacked(stored.get(key))
        if bits == sieves.NONE and may_make():
            bits = made[key] = sieves.sieve(_texts(archive, conversation, run))
        sieve_of |= dict.fromkeys(run, bits)
    is_complete = sieves.NONE not in sieve_of.values()
    if made or (is_complete and not is_current):
        # A search must work on a full disk too.
        with contextlib.suppress(StoreError), archive.database.write(lock=state.scope) as db:
            _store(db, conversation.id, state, list(runs), made)
    return {node: sieve_of[node] for node in nodes}


def erase(db: Connection, conversation: str) -> None:
    """Deletes a conversation's sieves. A fork that shared some makes them again, from what it has kept."""
    db.execute("DELETE FROM sieves WHERE key IN (SELECT sieve FROM sieved WHERE conversation = ?)", [conversation])
    db.execute("DELETE FROM sieved WHERE conversation = ?", [conversation])


def scrub(database: Database, conversations: Iterable[str]) -> None:
    """Deletes the sieves of conversations whose originals have been changed, and voids any that are being made."""
    with database.write(LONG_TIMEOUT) as db:
        (scrubs,) = db.execute(f"SELECT {SCRUBS}").fetchone()
        sql = "INSERT INTO meta VALUES ('scrubs', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        db.execute(sql, [str(int(scrubs) + 1)])
    with database.read() as db:
        scopes = select_among(db, "SELECT id, scope FROM conversations WHERE id", list(conversations))
    for conversation, scope in scopes:
        with database.write(LONG_TIMEOUT, lock=scope) as db:
            erase(db, conversation)


def _by_run(nodes: "Sequence[Node]") -> "dict[bytes, list[Node]]":
    """Groups nodes under their sieves' keys. Those off the path are kept apart, since no fork has them."""
    groups = defaultdict(list)
    for node in nodes:
        groups[node.position // _RUN, node.on_path].append(node)
    return {format1.digest(*(node.key + node.blob for node in run)): run for run in groups.values()}


def _texts(archive: "Archive", conversation: "Conversation", nodes: "Sequence[Node]") -> Iterator[str]:
    for message in archive.messages(conversation, nodes):
        yield from matching.readings(message.dialect, message.raw)


def _unpacked(packed: bytes | None) -> bytes:
    """Returns a stored sieve, or one that lets every word pass if it is missing or damaged."""
    try:
        return blobs.unpacked(packed) if packed else sieves.NONE
    except blobs.DamagedItem:
        return sieves.NONE


def _store(db: Connection, conversation: str, state: _State, keys: Sequence[bytes], made: dict[bytes, bytes]) -> None:
    now = db.execute(_STATE, [conversation]).fetchone()
    if now is None or _State(*now).scrubs != state.scrubs:  # what was read may have been erased or forgotten since
        return
    outgrown = set(column(db, "SELECT sieve FROM sieved WHERE conversation = ?", [conversation])) - set(keys)
    db.executemany("DELETE FROM sieves WHERE key = ?", [(key,) for key in [*outgrown, *made]])
    db.executemany("INSERT INTO sieves VALUES (?, ?)", [(key, blobs.packed(bits)) for key, bits in made.items()])
    db.execute("DELETE FROM sieved WHERE conversation = ?", [conversation])
    rows = [(conversation, key, state.head, state.nodes) for key in keys]
    db.executemany("INSERT INTO sieved VALUES (?, ?, ?, ?)", rows)
