"""Makes work that can wait give way to requests, since they share one interpreter."""

import time

_QUIET_SECONDS = 0.1


class IdleGate:
    """Requests hold it, as a context manager, while they are being planned."""

    def __init__(self) -> None:
        self._requests = 0
        self._last_left = 0.0

    def __enter__(self) -> None:
        self._requests += 1

    def __exit__(self, *exception: object) -> None:
        self._requests -= 1
        self._last_left = time.monotonic()

    def wait(self, timeout: float) -> None:
        """Blocks until there has been a quiet moment, or the time is up."""
        deadline = time.monotonic() + timeout
        while not self._is_quiet() and time.monotonic() < deadline:
            time.sleep(_QUIET_SECONDS / 4)

    def _is_quiet(self) -> bool:
        return not self._requests and time.monotonic() - self._last_left >= _QUIET_SECONDS
