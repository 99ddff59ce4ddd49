"""Finds the history that a stored response ends. Only the messages since the chain's last request are read."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from tierwise.archive.databases.database import StoreError
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables import blobs, responses
from tierwise.archive.tables.responses import Held, Link, Stored
from tierwise.common.scope import Scope
from tierwise.engine.failures import report_failure
from tierwise.engine.parts import Parts
from tierwise_core.apis.api import Api
from tierwise_core.apis.responses import stored
from tierwise_core.common import exact_json
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.format2 import Detour
from tierwise_core.common.working_set import WorkingSet

_ANSWERED_BYTES = 16_000_000
_ENTRY_BYTES = 500  # about what one takes, beside its messages
_FEW_MESSAGES = 32  # more are read in a thread
_MOST_HELD = 500  # chains whose lengths go with each look-up, so that their messages needn't come back


class Chain(NamedTuple):
    """A history with its last answer."""

    head: list[Bytes]
    messages: list[Bytes]
    unseen: Mapping[int, int]  # by a message's index, the tokens of its reasoning that only the provider has


class Found(NamedTuple):
    """What we know of a response's id."""

    chain: Chain | None = None
    is_held: bool = False  # the provider has that very history under the id
    detour: Detour | None = None
    failed: bool = False  # the archive may know more
    conversation: str | None = None


class _Loaded(NamedTuple):
    chain: Chain
    node: bytes
    preamble_key: bytes
    size: int


class _Answered(NamedTuple):
    found: Found
    scope: Scope
    is_stored: bool


class Chains:
    """Finds chains by id. It asks the archive every time, so that workers agree and nothing erased comes back."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._loaded: WorkingSet[str, _Loaded] = WorkingSet(24_000_000, 96_000_000)  # bytes, by conversation
        self._answered: BoundedCache[tuple[str, str], _Answered] = BoundedCache(_ANSWERED_BYTES)  # by tenant and id
        self._held: dict[str, Held] = {}  # of the chains that were loaded last, the newest at the end
        parts.on_release.append(self._release)

    async def find(self, api: Api, scope: Scope, response_id: str) -> Found:
        """Looks an id up. Another user's or project's has no chain, since its messages must stay in their scope."""
        answered = self._answered.get((scope.tenant, response_id))
        if answered and not answered.is_stored:
            return _within(scope, answered)
        link = None
        try:
            link = await self._parts.database.look(self._parts.store.responses.find, scope.tenant, response_id)
            if link is None:
                return Found()
            is_whole = link.scope == scope.key and not link.is_pending
            chain = await self._chain(api, link) if is_whole else None
            return Found(chain, link.is_held, link.detour, conversation=link.conversation)
        except Exception as error:
            report_failure(self._parts.metrics, "store" if isinstance(error, StoreError) else "read", error)
        if answered:
            return _within(scope, answered)
        return Found(detour=link.detour if link else None, failed=True)

    def foresee(self, scope: Scope, response_id: str, questions: Questions) -> str:
        return self._parts.store.responses.foresee_chain(questions, scope, response_id, self._held.values())

    def likely(self, scope: Scope, response_id: str) -> Chain | None:
        """Returns what `find` is likely to, if this process gave the response. It is good only for guessing."""
        answered = self._answered.get((scope.tenant, response_id))
        return _within(scope, answered).chain if answered else None

    def remember(self, scope: Scope, ids: Sequence[str], found: Found, size: int, is_stored: bool) -> None:
        """Keeps a response for a while, so that its chain outlasts a failure of the archive."""
        for each in ids:
            self._answered.put((scope.tenant, each), _Answered(found, scope, is_stored), _ENTRY_BYTES + size)

    def forget(self, tenant: str, response_id: str) -> None:
        self._answered.drop((tenant, response_id))

    def _release(self, erased: Set[Scope]) -> None:
        self._answered.drop_where(lambda answered: answered.scope in erased)
        self._loaded.clear()

    async def _chain(self, api: Api, link: Link) -> Chain | None:
        if link.conversation is None or link.node is None:
            return None
        database = self._parts.database
        earlier = self._loaded.get(link.conversation)
        loaded = None
        if earlier:
            is_near = link.position - len(earlier.chain.messages) <= _FEW_MESSAGES
            read = database.look if is_near else database.run
            loaded = await read(self._load, api, link, earlier)
        loaded = loaded or await database.run(self._load, api, link, None)
        if loaded is None:
            return None
        self._note_held(Held(link.conversation, len(loaded.chain.messages), loaded.preamble_key))
        return self._loaded.put(link.conversation, loaded, loaded.size).chain

    def _note_held(self, held: Held) -> None:
        self._held.pop(held.conversation, None)
        self._held[held.conversation] = held
        if len(self._held) > _MOST_HELD:
            del self._held[next(iter(self._held))]

    def _load(self, api: Api, link: Link, earlier: _Loaded | None) -> _Loaded | None:
        """Reads what a link adds to an earlier history. Returns None if it doesn't go on from that."""
        assert link.node
        head, messages, unseen = earlier.chain if earlier else Chain([], [], {})
        with self._parts.database.read() as db:
            added = responses.path(db, link.node, link.position, earlier.node if earlier else None, len(messages))
            if added is None:
                return None
            if earlier is None or earlier.preamble_key != link.preamble_key:
                head = exact_json.split(blobs.get_one(db, link.preamble_key))["head"]

        messages = list(messages)
        size = earlier.size if earlier else _ENTRY_BYTES + sum(map(len, head))
        for each in added:
            raw, tokens = as_given(api, each)
            if tokens:
                unseen = {**unseen, len(messages): tokens}
            messages.append(raw)
            size += len(raw)
        return _Loaded(Chain(head, messages, unseen), link.node, link.preamble_key, size)


def as_given(api: Api, message: Stored) -> tuple[bytes, int]:
    """Takes out of a message what may be an equal one's, and returns it with the tokens that it doesn't show."""
    if not message.labels and not stored.may_need_mending(message.raw):
        return message.raw, 0
    items = api.items(message.raw)
    was_marked = api.unmark(items)
    tokens = 0
    complete = [labels for labels in message.labels.values() if stored.are_all(labels, items)]
    if complete:  # several responses may have given this answer to this history, and any of them will do
        labels = max(complete, key=lambda labels: labels[0].id == items[0].get("id"))
        mended = stored.relabelled(items, labels)
        tokens = sum(map(stored.unseen_tokens, mended, labels))
    else:
        mended = stored.unlabelled(items)
    if not was_marked and mended == items:
        return message.raw, tokens
    return api.pack(mended), tokens


def _within(scope: Scope, answered: _Answered) -> Found:
    return answered.found if scope.key == answered.scope.key else answered.found._replace(chain=None)
