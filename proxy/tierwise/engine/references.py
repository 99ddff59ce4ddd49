"""Puts stored items in the place of references to them. Only those that are new to a conversation are read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tierwise.archive.responses import Stored
from tierwise.common.scope import Scope
from tierwise.engine.failures import report_failure
from tierwise.engine.parts import Parts
from tierwise_core.apis.api import Api
from tierwise_core.apis.responses import stored
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import Bytes
from tierwise_core.conversation.history import History

_KNOWN_BYTES = 24_000_000
_ITEM_BYTES = 300  # about what one takes, beside its text
_FEW_ITEMS = 32  # more are read in a thread


class _Item(NamedTuple):
    raw: bytes
    is_answer: bool
    unseen_tokens: int = 0


_Items = dict[bytes, _Item]  # by the bytes of the reference


class Resolved(NamedTuple):
    messages: list[Bytes]
    unseen: Mapping[int, int]  # by a message's index, the tokens of its reasoning that only the provider has
    own: Mapping[bytes, bytes]  # our replies, by the references to them, which the provider would refuse
    has_known: bool
    has_unknown: bool


class References:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._known: BoundedCache[tuple[Scope, bytes], _Items] = BoundedCache(_KNOWN_BYTES)  # by the first reference

    async def resolved(self, scope: Scope, history: History) -> Resolved:
        """Returns a history's messages with each item that we have. An unknown reference stays as it is."""
        places = zip(history.messages, history.info, strict=True)
        references = [bytes(raw) for raw, message in places if message.refers]
        items = await self._items(history.api, scope, references)
        own = {}
        for reference in filter(stored.names_own_item, references):
            own[reference] = items[reference].raw if reference in items else stored.own_stand_in()
        with_own = items | {reference: _Item(raw, is_answer=True) for reference, raw in own.items()}
        messages, unseen = _joined(history, with_own)
        return Resolved(messages, unseen, own, bool(items), has_unknown=not all(map(with_own.get, references)))

    def forget(self) -> None:
        self._known.clear()

    async def _items(self, api: Api, scope: Scope, references: Sequence[bytes]) -> _Items:
        """The newest item that we remember is asked for again, so that an erased conversation doesn't come back."""
        key = (scope, references[0])
        known = self._known.get(key) or {}
        items = {each: known[each] for each in references if each in known}
        newest = list(items)[-1:]
        try:
            found = await self._look_up(api, scope, newest + [each for each in references if each not in items])
            if newest and newest[0] not in found:
                items = {}
                found = await self._look_up(api, scope, references)
        except Exception as error:
            report_failure(self._parts.metrics, "store", error)
            return items
        items = found | items
        return self._known.put(key, items, sum(_ITEM_BYTES + len(item.raw) for item in items.values()))

    async def _look_up(self, api: Api, scope: Scope, references: Sequence[bytes]) -> _Items:
        database = self._parts.database
        read = database.look if len(references) <= _FEW_ITEMS else database.run
        return await read(self._read, api, scope, references)

    def _read(self, api: Api, scope: Scope, references: Sequence[bytes]) -> _Items:
        ids = {reference: an_id for reference in references if (an_id := stored.id_in(reference))}
        with self._parts.database.read() as db:
            messages = self._parts.store.responses.answers_with(db, scope.tenant, scope.key, list(ids.values()))
        by_id: dict[str, _Item] = {}
        for message in messages:
            by_id |= _items_of(api, message)
        return {reference: by_id[an_id] for reference, an_id in ids.items() if an_id in by_id}


def _items_of(api: Api, message: Stored) -> dict[str, _Item]:
    """Returns a message's items by their ids, for each response that has given it."""
    items = api.items(message.raw)
    by_id = {}
    for labels in message.labels.values():
        if not stored.are_all(labels, items):
            continue
        for item, label in zip(stored.relabelled(items, labels), labels, strict=True):
            is_answer = api.role([item]) == "assistant"
            by_id[label.id] = _Item(api.pack([item]), is_answer, stored.unseen_tokens(item, label))
    return by_id


def _joined(history: History, items: _Items) -> tuple[list[Bytes], dict[int, int]]:
    """Cuts the history as if the client had sent the items themselves, so that each answer is one message."""
    runs: list[list[Bytes]] = []
    unseen: dict[int, int] = {}
    follows_answer = False
    for raw, message in zip(history.messages, history.info, strict=True):
        item = items.get(bytes(raw)) if message.refers else None
        is_answer = item.is_answer if item else message.role == "assistant"
        if not (is_answer and follows_answer):
            runs.append([])
        runs[-1].append(item.raw if item else raw)
        follows_answer = is_answer
        if item and item.unseen_tokens:
            unseen[len(runs) - 1] = unseen.get(len(runs) - 1, 0) + item.unseen_tokens
    return [run[0] if len(run) == 1 else b",".join(run) for run in runs], unseen
