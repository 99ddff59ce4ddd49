"""Work that can wait gives way to requests, since they share one interpreter."""

import time

_QUIET_SECONDS = 0.1


class IdleGate:
    """Requests enter it while they are being planned."""

    def __init__(self) -> None:
        self._busy, self._last = 0, 0.0

    def __enter__(self) -> None:
        self._busy += 1

    def __exit__(self, *exception: object) -> None:
        self._busy, self._last = self._busy - 1, time.monotonic()

    def wait(self, patience: float) -> None:
        """Blocks until there has been a quiet moment, or the patience is spent."""
        deadline = time.monotonic() + patience
        while (self._busy or time.monotonic() - self._last < _QUIET_SECONDS) and time.monotonic() < deadline:
            time.sleep(_QUIET_SECONDS / 4)
