"""Puts stored items in the place of references to them. The work follows what is new to a conversation."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from operator import is_
from typing import NamedTuple

from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables.responses import Stored
from tierwise.common.scope import Scope
from tierwise.engine.failures import report_failure
from tierwise.engine.parts import Parts
from tierwise_core.apis.api import Api
from tierwise_core.apis.responses import stored
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.common.working_set import WorkingSet
from tierwise_core.conversation.history import History

_MESSAGE_BYTES = 300  # about what one takes, beside its text
_FEW_ITEMS = 32  # more are read in a thread


class _Item(NamedTuple):
    raw: bytes
    is_answer: bool
    unseen_tokens: int = 0


_Items = dict[bytes, _Item]  # by the bytes of the reference


@dataclass
class Resolved:
    """A history cut as if the client had sent the items themselves, so that each answer is one message."""

    given: list[MessageInfo]  # of the client's messages
    messages: list[Bytes] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # for each message, how many of the client's it completes
    unseen: dict[int, int] = field(default_factory=dict)  # by index, tokens of reasoning that only the provider has
    unknown: list[int] = field(default_factory=list)  # the indexes of the references that are left
    own: dict[bytes, bytes] = field(default_factory=dict)  # our replies, by the references that the provider lacks
    newest: bytes | None = None  # of the references that were found

    @property
    def length(self) -> int:
        """How many of the client's messages are done."""
        return self.ends[-1] if self.ends else 0

    def carried_to(self, history: History) -> "Resolved":
        """Returns what still holds for a later history. The reader gives equal messages the very same info."""
        shared = sum(takewhile(bool, map(is_, self.given, history.info)))
        kept = bisect_right(self.ends, shared)
        if kept and self._may_grow(kept - 1):
            kept -= 1
        return Resolved(
            given=history.info,
            messages=self.messages[:kept],
            ends=self.ends[:kept],
            unseen={index: tokens for index, tokens in self.unseen.items() if index < kept},
            unknown=[index for index in self.unknown if index < kept],
            own=dict(self.own),
            newest=self.newest,
        )

    def complete(self, history: History, items: _Items) -> None:
        """Adds the rest of a history's messages."""
        runs: list[list[bytes]] = []
        follows_answer = False
        for position in range(self.length, len(history)):
            message = history.info[position]
            raw = bytes(history.messages[position])  # a copy, so that we don't hold on to each request's body
            item = self._item_for(raw, items) if message.refers else _Item(raw, message.role == "assistant")
            if item and item.is_answer and follows_answer:
                self.ends.pop()
            else:
                runs.append([])
            index = len(self.ends)
            self.ends.append(position + 1)
            runs[-1].append(item.raw if item else raw)
            follows_answer = item is not None and item.is_answer
            if item is None:
                self.unknown.append(index)
            elif item.unseen_tokens:
                self.unseen[index] = self.unseen.get(index, 0) + item.unseen_tokens
        self.messages += map(b",".join, runs)

    def _may_grow(self, index: int) -> bool:
        """An answer is joined anew, since more of its items may follow."""
        last = self.given[self.ends[index] - 1]
        return last.role == "assistant" or (last.refers and index not in self.unknown)

    def _item_for(self, reference: bytes, items: _Items) -> _Item | None:
        item = items.get(reference)
        if item:
            self.newest = reference
        if stored.names_own_item(reference):
            item = item or _Item(stored.own_stand_in(), is_answer=True)
            self.own[reference] = item.raw
        return item


class References:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        # By each conversation's first reference.
        self._latest: WorkingSet[tuple[Scope, bytes], Resolved] = WorkingSet(48_000_000, 96_000_000)  # bytes

    async def resolved(self, scope: Scope, history: History) -> Resolved:
        """Returns a history's messages with each item that we have. An unknown reference stays as it is."""
        first = next(index for index, message in enumerate(history.info) if message.refers)
        key = (scope, bytes(history.messages[first]))
        latest = self._latest.get(key)
        resolved = latest.carried_to(history) if latest else Resolved(history.info)
        try:
            items = await self._look_up(scope, history, resolved)
            if resolved.newest and resolved.newest not in items:  # what has been erased must not come back
                resolved = Resolved(history.info)
                items = await self._look_up(scope, history, resolved)
        except Exception as error:
            report_failure(self._parts.metrics, "store", error)
            resolved.complete(history, {})
            return resolved
        resolved.complete(history, items)
        size = sum(map(len, resolved.messages)) + _MESSAGE_BYTES * len(history)
        return self._latest.put(key, resolved, size)

    def forget(self) -> None:
        self._latest.clear()

    async def _look_up(self, scope: Scope, history: History, resolved: Resolved) -> _Items:
        """Asks for the references that are yet to be resolved, and once more for the newest that has been."""
        rest = range(resolved.length, len(history))
        references = [bytes(history.messages[index]) for index in rest if history.info[index].refers]
        if resolved.newest:
            references.append(resolved.newest)
        database = self._parts.database
        await database.read_ahead(partial(self._foresee, scope, references))
        read = database.look if len(references) <= _FEW_ITEMS else database.run
        return await read(self._read, history.api, scope, references)

    def _foresee(self, scope: Scope, references: Sequence[bytes], questions: Questions) -> None:
        ids = [an_id for an_id in map(stored.id_in, references) if an_id]
        if ids:
            self._parts.store.responses.foresee_items(questions, scope.tenant, ids)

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
