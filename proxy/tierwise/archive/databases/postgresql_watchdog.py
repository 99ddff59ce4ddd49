"""Notices a PostgreSQL server that has gone silent.

A server that has stopped refuses connections, which costs nothing. One that is frozen or cut off says nothing, and a
statement would wait for ever. So when work is slow, the watchdog tries a new connection. If that meets silence too, it
breaks all that are in use, and goes on trying until the server answers again.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout

_SLOW = 1.0  # seconds
_TICK = 0.25

Link = psycopg.Connection[Any]


class Watchdog:
    def __init__(self, connect: Callable[[], Link], on_silence: Callable[[], None]) -> None:
        self.is_silent = False
        self._connect = connect
        self._on_silence = on_silence
        self._busy_since: dict[Link, float] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="watchdog", daemon=True).start()

    @contextlib.contextmanager
    def watching(self, link: Link) -> Iterator[None]:
        """Makes statements on this connection fail, and not hang, if the server goes silent."""
        with self._lock:
            self._busy_since[link] = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                del self._busy_since[link]

    def probe(self) -> None:
        """Tries a new connection, and raises the driver's error if there is none to be had."""
        try:
            self._connect().close()
        except psycopg.Error as error:
            self.is_silent = isinstance(error, ConnectionTimeout)
            raise
        self.is_silent = False

    def close(self) -> None:
        self._closed.set()
        self._break_all()

    def _run(self) -> None:
        probed_at = 0.0
        while not self._closed.wait(_TICK):
            if not self.is_silent and not self._is_work_slow(probed_at):
                continue
            # After a refusal, work in hand either fails by itself or is sound.
            with contextlib.suppress(psycopg.Error):
                self.probe()
            if self.is_silent:
                self._break_all()
                self._on_silence()
            probed_at = time.monotonic()

    def _is_work_slow(self, probed_at: float) -> bool:
        """Tells whether any work has gone on for long, both since it began and since the last probe."""
        now = time.monotonic()
        with self._lock:
            oldest = min(self._busy_since.values(), default=now)
        return now - max(oldest, probed_at) > _SLOW

    def _break_all(self) -> None:
        with self._lock:
            for link in self._busy_since:
                with contextlib.suppress(OSError, psycopg.Error):
                    _shut_socket(link)


def _shut_socket(link: Link) -> None:
    """Wakes a thread that waits on this connection, which can't be closed under it."""
    with socket.fromfd(link.fileno(), socket.AF_INET, socket.SOCK_STREAM) as copy:
        copy.shutdown(socket.SHUT_RDWR)
