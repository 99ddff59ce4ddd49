"""A lock across processes and threads, quick enough to take twice in every request."""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, locked: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _set(descriptor: int, locked: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)


class Busy(TimeoutError):
    """Someone else has the lock."""


class Lock:
    def __init__(self, path: Path) -> None:
        self._threads, self._descriptor = threading.Lock(), os.open(path, os.O_CREAT | os.O_RDWR, 0o600)

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):
            os.close(self._descriptor)

    @property
    def is_ours(self) -> bool:
        """Whether a thread of this process has it, or is waiting for it."""
        return self._threads.locked()

    def held(self, timeout: float) -> "Lock":
        """For a `with` statement. Raises Busy."""
        deadline = time.monotonic() + timeout
        if not self._threads.acquire(timeout=timeout):
            raise Busy("another write is taking too long")
        try:
            retry_until(self._take, deadline - time.monotonic())
        except BaseException:
            self._threads.release()
            raise
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _set(self._descriptor, locked=False)
        self._threads.release()

    def _take(self) -> bool:
        try:
            _set(self._descriptor, locked=True)
        except (BlockingIOError, PermissionError):
            return False
        return True


def retry_until(attempt: Callable[[], bool], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not attempt():
        if time.monotonic() >= deadline:
            raise Busy("it is locked by another program")
        time.sleep(0.001)
