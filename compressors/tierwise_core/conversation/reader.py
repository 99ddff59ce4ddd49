"""Reads a body into a History. Work beyond hashing follows the new messages, not the history."""

import re
from hashlib import sha256
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.media import PDF_START
from tierwise_core.common.transcript import Count, MessageInfo
from tierwise_core.conversation.history import History, Preamble, preamble_json
from tierwise_core.conversation.studying import study_message, study_preamble

_OPENING_MESSAGES = 4  # that tell most conversations apart
_SAMPLE_BYTES = 512  # from each end of those
_LATEST_BYTES = 24_000_000  # of the bodies that are kept for comparing
_INFO_BYTES = 200  # that a MessageInfo takes, roughly
_MOST_PREAMBLES = 2000
_PDF = re.compile(PDF_START.encode())

_ConversationKey = tuple[str | int | bytes, ...]


class _LastRead(NamedTuple):
    """The latest body of a conversation, which its next body nearly always starts with."""

    messages: list[Bytes]
    info: list[MessageInfo]


class Reader:
    """Reads bodies, and remembers what it has worked out about each message. Threads may share it."""

    def __init__(self, count: Count, capacity: int = 40_000, takes_commands: bool = True) -> None:
        self.count = count
        self._takes_commands = takes_commands
        self._capacity = capacity  # messages, for each API
        self._seen_by_api: dict[str, BoundedCache[bytes, MessageInfo]] = {}
        self._preambles: BoundedCache[bytes, Preamble] = BoundedCache(_MOST_PREAMBLES)
        self._latest: BoundedCache[_ConversationKey, _LastRead] = BoundedCache(_LATEST_BYTES)

    def read(self, body: Body) -> History:
        return self._history(body, preamble_json(body), self._shared_start(body))

    def read_if_quick(self, body: Body, most_bytes: int) -> History | None:
        """Reads a body, unless it adds a PDF or more than `most_bytes` to its conversation's latest body."""
        known = self._shared_start(body)
        new = body.messages[len(known) :]
        packed = preamble_json(body)
        if self._preambles.get(_key(packed)) is None:
            new.append(packed)
        if sum(map(len, new)) > most_bytes or any(map(_PDF.search, new)):
            return None
        return self._history(body, packed, known)

    def unseen(self, body: Body, longer_than: int) -> list[Bytes]:
        """Returns the long messages of a body that reading it would have to study."""
        seen = self._seen(body.api)
        shared = len(self._shared_start(body))
        long = [raw for raw in body.messages[shared:] if len(raw) > longer_than]
        return [raw for raw in long if seen.get(_key(raw)) is None]

    def info(self, api: Api, raw: Bytes, tokens: int | None = None) -> MessageInfo:
        """Returns what is known about one message, which is worked out only the first time.

        A caller who knows the message's `tokens` saves counting them.
        """
        seen = self._seen(api)
        key = _key(raw)
        message = seen.get(key)
        if message is None:
            message = seen.put(key, study_message(api, raw, self.count, tokens))
        return message

    def _seen(self, api: Api) -> BoundedCache[bytes, MessageInfo]:
        if api.name not in self._seen_by_api:
            self._seen_by_api[api.name] = BoundedCache(self._capacity)
        return self._seen_by_api[api.name]

    def _shared_start(self, body: Body) -> list[MessageInfo]:
        """Returns what is known of the messages that a body shares with its conversation's latest one.

        Comparing their bytes is far quicker than hashing them.
        """
        latest = self._latest.get(_conversation_key(body))
        if latest is None:
            return []
        are_equal = map(eq, latest.messages, body.messages)
        shared = sum(takewhile(bool, are_equal))
        return latest.info[:shared]

    def _history(self, body: Body, packed_preamble: bytes, known: list[MessageInfo]) -> History:
        """Reads the messages after the known ones, and remembers the body as its conversation's latest."""
        added = [self.info(body.api, raw) for raw in body.messages[len(known) :]]
        info = known + added
        preamble = self._preamble(body.api, packed_preamble)
        size = len(body.raw) + _INFO_BYTES * len(info)
        self._latest.put(_conversation_key(body), _LastRead(body.messages, info), size)
        return History(body, preamble, info, self.count, self._takes_commands)

    def _preamble(self, api: Api, packed: bytes) -> Preamble:
        key = _key(packed)
        preamble = self._preambles.get(key)
        if preamble is None:
            preamble = self._preambles.put(key, study_preamble(api, packed, self.count))
        return preamble


def _key(raw: Bytes) -> bytes:
    return sha256(raw).digest()


def _conversation_key(body: Body) -> _ConversationKey:
    """Tells conversations apart by samples of their first messages. Two that share a key are only slower to read."""
    key: list[str | int | bytes] = [body.api.name]
    for raw in body.messages[:_OPENING_MESSAGES]:
        message = memoryview(raw)
        key.append(len(message))
        key.append(bytes(message[:_SAMPLE_BYTES]))
        key.append(bytes(message[-_SAMPLE_BYTES:]))
    return tuple(key)
