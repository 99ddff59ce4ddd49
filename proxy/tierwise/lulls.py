"""Work that can wait gives way to requests, since they share one interpreter."""

import time

_QUIET_SECONDS = 0.05


class Lulls:
    def __init__(self) -> None:
        self._last = 0.0

    def disturb(self) -> None:
        self._last = time.monotonic()

    def wait(self, patience: float) -> None:
        """Blocks until no request has arrived for a moment, or the patience is spent."""
        deadline = time.monotonic() + patience
        while (pause := min(self._last + _QUIET_SECONDS, deadline) - time.monotonic()) > 0:
            time.sleep(pause)
