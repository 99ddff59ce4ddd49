"""What has been worked out about messages, kept so tightly that a thousand long conversations fit."""

import pickle
from collections.abc import Sequence
from hashlib import sha256

from msgspec import structs

from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.common.working_set import WorkingSet

_KEY_BYTES = 16
_RUN = 32  # messages that are packed together, in a sixth of the memory that they take one by one
_RUN_OVERHEAD = 300  # bytes

_Key = tuple[str, bytes]  # an API's name, and a hash


def key_of(raw: Bytes) -> bytes:
    return sha256(raw).digest()[:_KEY_BYTES]


class Studied:
    """Two caches of MessageInfo, each by `key_of` a message's bytes.

    One has the newest messages, and finds them in any history. The other has far more, packed in runs, and finds them
    only behind the same earlier messages.
    """

    def __init__(self) -> None:
        self._messages: WorkingSet[_Key, MessageInfo] = WorkingSet(10_000, 60_000)
        self._runs: WorkingSet[_Key, bytes] = WorkingSet(6_000_000, 64_000_000)  # bytes

    def get(self, api: Api, key: bytes) -> MessageInfo | None:
        return self._messages.get((api.name, key))

    def put(self, api: Api, key: bytes, info: MessageInfo) -> MessageInfo:
        return self._messages.put((api.name, key), info)

    def in_history(self, api: Api, keys: Sequence[bytes], start: int) -> list[MessageInfo | None]:
        """Returns what is known of each of a history's messages from `start` on."""
        found = []
        for first in _run_starts(start, len(keys)):
            packed = self._runs.get(_run_key(api, keys, first))
            rows = pickle.loads(packed) if packed else {}
            for key in keys[max(start, first) : first + _RUN]:
                row = rows.get(key)
                found.append(MessageInfo(*row) if row else self.get(api, key))
        return found

    def put_history(self, api: Api, keys: Sequence[bytes], info: Sequence[MessageInfo], start: int) -> None:
        """Packs the runs that hold a history's messages from `start` on, but for those that are there already."""
        for first in _run_starts(start, len(keys)):
            run = slice(first, first + _RUN)
            run_key = _run_key(api, keys, first)
            packed = self._runs.get(run_key)
            is_packed = packed is not None and all(key in packed for key in keys[run])  # pickle keeps bytes as they are
            if not is_packed:
                rows = dict(zip(keys[run], map(structs.astuple, info[run]), strict=True))
                packed = pickle.dumps(rows)
                self._runs.put(run_key, packed, _RUN_OVERHEAD + len(packed))


def _run_starts(start: int, end: int) -> range:
    return range(start - start % _RUN, end, _RUN) if start < end else range(0)


def _run_key(api: Api, keys: Sequence[bytes], first: int) -> _Key:
    """Names a run by its first message and the run before, so that it keeps its name as it grows."""
    return api.name, key_of(b"".join(keys[max(0, first - _RUN) : first + 1]))
