"""Reads a body into a History. Work beyond hashing follows the new messages, not the history."""

from hashlib import sha256
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.common import format1
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import Count, MessageInfo
from tierwise_core.conversation.history import History, Preamble, preamble_json
from tierwise_core.conversation.studying import study_message, study_preamble

_OPENING_MESSAGES = 4  # that tell most conversations apart
_LATEST_BYTES = 24_000_000  # of the bodies that are kept for comparing
_INFO_BYTES = 200  # that a MessageInfo takes, roughly
_MOST_PREAMBLES = 2000
_QUICK_HASH_BYTES = 200_000


class _LastRead(NamedTuple):
    """The latest body of a conversation, which its next body nearly always starts with."""

    messages: list[Bytes]
    info: list[MessageInfo]


class Reader:
    """Reads bodies, and remembers what it has worked out about each message. Threads may share it."""

    def __init__(self, count: Count, capacity: int = 40_000) -> None:
        self.count = count
        self._capacity = capacity  # messages, for each API
        self._seen_by_api: dict[str, BoundedCache[bytes, MessageInfo]] = {}
        self._preambles: BoundedCache[bytes, Preamble] = BoundedCache(_MOST_PREAMBLES)
        self._latest: BoundedCache[bytes, _LastRead] = BoundedCache(_LATEST_BYTES)

    def read(self, body: Body) -> History:
        info = self._shared_start(body)
        for raw in body.messages[len(info) :]:
            info.append(self.info(body.api, raw))
        preamble = self._preamble(body.api, preamble_json(body))
        return self._history(body, preamble, info)

    def read_if_quick(self, body: Body, new_bytes: int) -> History | None:
        """Reads a body, unless more than `new_bytes` of it have not been seen before, or hashing would take long."""
        info = self._shared_start(body)
        rest = body.messages[len(info) :]
        if sum(map(len, rest)) > _QUICK_HASH_BYTES:
            return None

        packed = preamble_json(body)
        preamble = self._preambles.get(_key(packed))
        if preamble is None:
            new_bytes -= len(packed)
        new_bytes -= sum(map(len, self._unseen_among(body.api, rest)))
        if new_bytes < 0:
            return None

        info += [self.info(body.api, raw) for raw in rest]
        if preamble is None:
            preamble = self._preamble(body.api, packed)
        return self._history(body, preamble, info)

    def unseen(self, body: Body) -> list[Bytes]:
        """Returns the messages of a body that reading it would have to study."""
        shared = len(self._shared_start(body))
        return self._unseen_among(body.api, body.messages[shared:])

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

    def _unseen_among(self, api: Api, messages: list[Bytes]) -> list[Bytes]:
        seen = self._seen(api)
        return [raw for raw in messages if seen.get(_key(raw)) is None]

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

    def _history(self, body: Body, preamble: Preamble, info: list[MessageInfo]) -> History:
        """Makes the History, and remembers the body as its conversation's latest."""
        size = len(body.raw) + _INFO_BYTES * len(info)
        self._latest.put(_conversation_key(body), _LastRead(body.messages, info), size)
        return History(body, preamble, info, self.count)

    def _preamble(self, api: Api, packed: bytes) -> Preamble:
        key = _key(packed)
        preamble = self._preambles.get(key)
        if preamble is None:
            preamble = self._preambles.put(key, study_preamble(api, packed, self.count))
        return preamble


def _key(raw: Bytes) -> bytes:
    return sha256(raw).digest()


def _conversation_key(body: Body) -> bytes:
    opening = body.messages[:_OPENING_MESSAGES]
    return format1.digest(body.api.name.encode(), *opening)
