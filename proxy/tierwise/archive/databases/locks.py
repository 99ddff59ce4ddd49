"""A lock across processes and threads.

It is our own because every request takes it twice: the filelock package needs about 230 µs to take and release a
lock, since it opens the file each time, where this one keeps the file open and needs about 4 µs.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_RETRY_PAUSE = 0.001  # seconds

if sys.platform == "win32":
    import msvcrt

    def _lock_file(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock_file(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _lock_file(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock_file(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class Busy(TimeoutError):
    """Someone else has the lock."""


class Lock:
    def __init__(self, path: Path) -> None:
        self._among_threads = threading.Lock()  # they share the descriptor, so the file's lock can't tell them apart
        self._descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):  # opening may have failed
            os.close(self._descriptor)

    @contextlib.contextmanager
    def held(self, timeout: float) -> Iterator[None]:
        """Holds the lock for a `with` statement. Raises Busy if it isn't free within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        if not self._among_threads.acquire(timeout=timeout):
            raise Busy("another write is taking too long")
        try:
            retry_until(self._try_to_lock, deadline - time.monotonic())
            try:
                yield
            finally:
                _unlock_file(self._descriptor)
        finally:
            self._among_threads.release()

    def _try_to_lock(self) -> bool:
        try:
            _lock_file(self._descriptor)
        except (BlockingIOError, PermissionError):
            return False
        return True


def retry_until(attempt: Callable[[], bool], timeout: float) -> None:
    """Calls `attempt` until it returns True, and at least once. Raises Busy after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not attempt():
        if time.monotonic() >= deadline:
            raise Busy("it is locked by another program")
        time.sleep(_RETRY_PAUSE)
