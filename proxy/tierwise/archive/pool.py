"""Connections to PostgreSQL. The pool is our own, since it must fail at once during an outage and heal at once after.

A server that has stopped refuses connections, which costs nothing. One that is frozen or cut off says nothing, and a
statement would wait for ever. So when work is slow, a watchdog tries a new connection. If that meets silence too, it
breaks all that are open, and everyone fails at once until the server answers it again.
"""

import contextlib
import re
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ConnectionTimeout
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import IntLoader

from tierwise.archive.database import StoreError

SCHEMA = "tierwise"
CONNECTIONS = 10
_SLOW, _TICK = 1.0, 0.25  # seconds
_DEFAULTS = {"connect_timeout": 2, "tcp_user_timeout": 10_000, "keepalives_idle": 30, "application_name": "tierwise"}

Link = psycopg.Connection[Any]


class Pool:
    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _DEFAULTS | _parsed(url) | {"client_encoding": "utf8"}
        host, port, database = (self._parameters.get(name) for name in ("host", "port", "dbname"))
        self.name = f"PostgreSQL at {host or 'its default address'}{f':{port}' if port else ''}/{database or ''}"
        self._free, self._lock, self._closed = threading.Semaphore(CONNECTIONS), threading.Lock(), threading.Event()
        self._idle: list[Link] = []
        self._busy: dict[Link, float] = {}  # and since when
        self._is_silent = False
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextlib.contextmanager
    def borrowed(self, timeout: float) -> Iterator[Link]:
        """Whatever is not committed is rolled back."""
        if not self._free.acquire(timeout=timeout):
            raise StoreError(f"{self.name}: every connection is busy")
        link = None
        try:
            if self._is_silent:
                raise StoreError(f"{self.name}: the server doesn't answer")
            link = (reused := self._reused()) or self._connect()
            with self._lock:
                self._busy[link] = time.monotonic()
            if not reused:
                link.execute(f"SET search_path = {SCHEMA}")
            yield link
        except psycopg.Error as error:
            # The lines after the first may quote a row.
            cause = "the server doesn't answer" if self._is_silent else str(error).partition("\n")[0]
            raise StoreError(f"{self.name}: {cause}") from None
        finally:
            if link is not None:
                self._take_back(link)
            self._free.release()

    def close(self) -> None:
        self._closed.set()
        self._break_all()

    def _take_back(self, link: Link) -> None:
        with contextlib.suppress(psycopg.Error):
            link.rollback()
        with self._lock:
            del self._busy[link]
            if link.info.transaction_status == TransactionStatus.IDLE and not self._closed.is_set():
                self._idle.append(link)
            else:
                link.close()

    def _reused(self) -> Link | None:
        """An idle connection has something to read only if the server has said goodbye."""
        with self._lock:
            while self._idle:
                link = self._idle.pop()
                with selectors.DefaultSelector() as selector:
                    selector.register(link.fileno(), selectors.EVENT_READ)
                    if not selector.select(0):
                        return link
                link.close()
        return None

    def _connect(self) -> Link:
        try:
            link = psycopg.connect(autocommit=True, **self._parameters)
        except psycopg.Error as error:
            self._is_silent = isinstance(error, ConnectionTimeout)
            raise
        self._is_silent = False
        link.adapters.register_loader("numeric", IntLoader)  # our only numerics are sums of integers
        return link

    def _watch(self) -> None:
        checked = 0.0
        while not self._closed.wait(_TICK):
            with self._lock:
                is_slow = bool(self._busy) and time.monotonic() - max(checked, min(self._busy.values())) > _SLOW
            if is_slow or self._is_silent:
                try:
                    self._connect().close()
                except ConnectionTimeout:
                    self._break_all()
                except psycopg.Error:  # a refusal: work in hand either fails by itself or is sound
                    pass
                checked = time.monotonic()

    def _break_all(self) -> None:
        """A connection that another thread waits on can't be closed, but its socket can be shut."""
        with self._lock:
            for link in self._busy:
                with (
                    contextlib.suppress(OSError, psycopg.Error),
                    socket.fromfd(link.fileno(), socket.AF_INET, socket.SOCK_STREAM) as copy,
                ):
                    copy.shutdown(socket.SHUT_RDWR)
            while self._idle:
                self._idle.pop().close()


def _parsed(url: str) -> dict[str, Any]:
    """A password with a bare @ or / in it spills into the parts that errors show, so that is refused here."""
    with contextlib.suppress(psycopg.Error, ValueError):  # its text would repeat the password
        parts = conninfo_to_dict(url)
        host, port, database = (str(parts.get(name, "")) for name in ("host", "port", "dbname"))
        if "@" not in host + database and re.fullmatch(r"[\d,]*", port):
            return parts
    raise StoreError(
        "store: should be a URL such as postgresql://user:password@host:5432/database,"
        " with @ / ? % and spaces in the password percent-encoded"
    )
