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
        return self._history(body, info)

    def read_if_quick(self, body: Body, new_bytes: int) -> History | None:
        """Reads a body, unless more than `new_bytes` of its messages have not been seen before."""
        info = self._shared_start(body)
        seen = self._seen(body.api)
        for raw in body.messages[len(info) :]:
            key = sha256(raw).digest()
            message = seen.get(key)
            if message is None:
                new_bytes -= len(raw)
                if new_bytes < 0:
                    return None
                message = seen.put(key, study_message(body.api, raw, self.count))
            info.append(message)
        return self._history(body, info)

    def info(self, api: Api, raw: Bytes) -> MessageInfo:
        """Returns what is known about one message, which is worked out only the first time."""
        seen = self._seen(api)
        key = sha256(raw).digest()
        message = seen.get(key)
        if message is None:
            message = seen.put(key, study_message(api, raw, self.count))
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

    def _history(self, body: Body, info: list[MessageInfo]) -> History:
        """Makes the History, and remembers the body as its conversation's latest."""
        size = len(body.raw) + _INFO_BYTES * len(info)
        self._latest.put(_conversation_key(body), _LastRead(body.messages, info), size)
        return History(body, self._preamble(body), info, self.count)

    def _preamble(self, body: Body) -> Preamble:
        raw = preamble_json(body)
        key = sha256(raw).digest()
        preamble = self._preambles.get(key)
        if preamble is None:
            preamble = self._preambles.put(key, study_preamble(body.api, raw, self.count))
        return preamble


def _conversation_key(body: Body) -> bytes:
    opening = body.messages[:_OPENING_MESSAGES]
    return format1.digest(body.api.name.encode(), *opening)
