"""Reads a body into a History. Work beyond hashing follows the new messages, not the history."""

import re
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.media import PDF_START
from tierwise_core.common.transcript import Count, MessageInfo
from tierwise_core.common.working_set import WorkingSet
from tierwise_core.conversation.history import History, Preamble, preamble_json
from tierwise_core.conversation.studied import Studied, key_of
from tierwise_core.conversation.studying import study_message, study_preamble

_OPENING_MESSAGES = 4  # that tell most conversations apart
_SAMPLE_BYTES = 512  # from each end of those
_INFO_BYTES = 350  # that a MessageInfo and its key take, roughly
_MOST_PREAMBLES = 2000
_QUICK_TO_HASH = 2_000_000  # bytes
_PDF = re.compile(PDF_START.encode())

_ConversationKey = tuple[str | int | bytes, ...]


class _LastRead(NamedTuple):
    """The latest body of a conversation, which its next body nearly always starts with."""

    messages: list[Bytes]
    keys: list[bytes]
    info: list[MessageInfo]

    def start(self, length: int) -> "_LastRead":
        return _LastRead(self.messages[:length], self.keys[:length], self.info[:length])


class _Known(NamedTuple):
    """What is known of a body's messages before any is studied."""

    keys: list[bytes]
    shared: list[MessageInfo]  # of those at its start that its conversation's latest body has too
    rest: list[MessageInfo | None]

    def missing(self, body: Body) -> list[Bytes]:
        rest = zip(body.messages[len(self.shared) :], self.rest, strict=True)
        return [raw for raw, info in rest if info is None]


class Reader:
    """Reads bodies, and remembers what it has worked out about each message. Threads may share it."""

    def __init__(self, count: Count, takes_commands: bool = True) -> None:
        self.count = count
        self._takes_commands = takes_commands
        self._studied = Studied()
        self._preambles: BoundedCache[bytes, Preamble] = BoundedCache(_MOST_PREAMBLES)
        self._latest: WorkingSet[_ConversationKey, _LastRead] = WorkingSet(24_000_000, 64_000_000)  # bytes

    def drop_bodies(self) -> None:
        """Lets go of the bodies that were read last. Their counts stay, so reading them again is quick."""
        self._latest.clear()

    def read(self, body: Body) -> History:
        known = self._known(body, self._shared_start(body))
        return self._history(body, preamble_json(body), known)

    def read_if_quick(self, body: Body, most_bytes: int) -> History | None:
        """Reads a body, unless it would have to study a PDF or more than `most_bytes`."""
        start = self._shared_start(body)
        if sum(map(len, body.messages[len(start.info) :])) > _QUICK_TO_HASH:
            return None
        known = self._known(body, start)
        new = known.missing(body)
        packed = preamble_json(body)
        if self._preambles.get(key_of(packed)) is None:
            new.append(packed)
        if sum(map(len, new)) > most_bytes or any(map(_PDF.search, new)):
            return None
        return self._history(body, packed, known)

    def unseen(self, body: Body, longer_than: int) -> list[Bytes]:
        """Returns the long messages of a body that reading it would have to study."""
        known = self._known(body, self._shared_start(body))
        return [raw for raw in known.missing(body) if len(raw) > longer_than]

    def info(self, api: Api, raw: Bytes, tokens: int | None = None) -> MessageInfo:
        """Returns what is known about one message, which is worked out only the first time.

        A caller who knows the message's `tokens` saves counting them.
        """
        return self._info(api, raw, key_of(raw), tokens)

    def _info(self, api: Api, raw: Bytes, key: bytes, tokens: int | None = None) -> MessageInfo:
        return self._studied.get(api, key) or self._studied.put(api, key, study_message(api, raw, self.count, tokens))

    def _shared_start(self, body: Body) -> _LastRead:
        """Returns the messages that a body shares with its conversation's latest one.

        Comparing their bytes is far quicker than hashing them.
        """
        latest = self._latest.get(_conversation_key(body))
        if latest is None:
            return _LastRead([], [], [])
        are_equal = map(eq, latest.messages, body.messages)
        return latest.start(sum(takewhile(bool, are_equal)))

    def _known(self, body: Body, start: _LastRead) -> _Known:
        shared = len(start.info)
        keys = start.keys + list(map(key_of, body.messages[shared:]))
        return _Known(keys, start.info, self._studied.in_history(body.api, keys, shared))

    def _history(self, body: Body, packed_preamble: bytes, known: _Known) -> History:
        """Studies the messages that are not known, and remembers the body as its conversation's latest."""
        info = list(known.shared)
        for index, found in enumerate(known.rest, len(info)):
            info.append(found or self._info(body.api, body.messages[index], known.keys[index]))
        self._studied.put_history(body.api, known.keys, info, len(known.shared))
        preamble = self._preamble(body.api, packed_preamble)
        size = len(body.raw) + _INFO_BYTES * len(info)
        self._latest.put(_conversation_key(body), _LastRead(body.messages, known.keys, info), size)
        return History(body, preamble, info, self.count, self._takes_commands)

    def _preamble(self, api: Api, packed: bytes) -> Preamble:
        key = key_of(packed)
        preamble = self._preambles.get(key)
        if preamble is None:
            preamble = self._preambles.put(key, study_preamble(api, packed, self.count))
        return preamble


def _conversation_key(body: Body) -> _ConversationKey:
    """Tells conversations apart by samples of their first messages. Two that share a key are only slower to read."""
    key: list[str | int | bytes] = [body.api.name]
    for raw in body.messages[:_OPENING_MESSAGES]:
        message = memoryview(raw)
        key.append(len(message))
        key.append(bytes(message[:_SAMPLE_BYTES]))
        key.append(bytes(message[-_SAMPLE_BYTES:]))
    return tuple(key)
