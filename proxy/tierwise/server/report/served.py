"""The conversations that this process has served lately."""

import threading
from collections import OrderedDict

_MOST = 20_000


class Served:
    def __init__(self, began: float) -> None:
        self.began = began
        self._last: OrderedDict[str, float] = OrderedDict()
        self._lock = threading.Lock()

    def note(self, conversation: str, at: float) -> None:
        with self._lock:
            self._last[conversation] = at
            self._last.move_to_end(conversation)
            if len(self._last) > _MOST:
                self._last.popitem(last=False)

    def since(self, moment: float) -> list[str]:
        with self._lock:
            return [conversation for conversation, at in self._last.items() if at >= moment]
