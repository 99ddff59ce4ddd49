"""Connections to PostgreSQL, lent and checked by psycopg_pool.

When the server is away, that library waits out its whole timeout and doesn't say why. A request must fail open at
once, so if no connection is at hand we ask the server ourselves before we wait. The library's own check of a
connection takes a round trip, so we only look whether the server has hung up.
"""

import contextlib
import logging
import re
import selectors
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import IntLoader
from psycopg_pool import ConnectionPool, PoolTimeout

from tierwise.archive.databases.database import StoreError
from tierwise.archive.databases.postgresql_watchdog import Link, Watchdog

SCHEMA = "tierwise"
CONNECTIONS = 10
_MOMENT = 0.02  # seconds to wait for a connection before we ask whether the server is there
_SILENT = "the server doesn't answer"
_DEFAULTS = {
    "connect_timeout": 2,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 30,
    "application_name": "tierwise",
}


class LostConnection(StoreError):
    """A connection broke, but the server may well be there."""


class Pool:
    def __init__(self, url: str) -> None:
        parameters: dict[str, Any] = {**_DEFAULTS, **_parsed(url), "client_encoding": "utf8", "autocommit": True}
        self.name = _name(parameters)
        _quieten_library()
        self._pool: ConnectionPool[Link] = ConnectionPool(
            kwargs=parameters,
            min_size=1,  # to open one takes several round trips
            max_size=CONNECTIONS,
            configure=self._configure,
            check=self._check,
            reconnect_timeout=0,  # the next request tries again, so an outage ends without a back-off
            open=True,
        )
        self._watchdog = Watchdog(lambda: psycopg.connect(**parameters), on_silence=self._pool.drain)

    @contextlib.contextmanager
    def borrowed(self, timeout: float) -> Iterator[Link]:
        """Lends a connection for a `with` statement. Whatever is not committed is rolled back."""
        with self._as_store_errors():
            link = self._take(timeout)
            try:
                with self._watchdog.watching(link):
                    try:
                        yield link
                    finally:
                        with contextlib.suppress(psycopg.Error):
                            link.rollback()
            except psycopg.Error as error:
                if not link.broken or self._watchdog.is_silent:
                    raise
                self._pool.drain()  # the others are likely lost too
                raise LostConnection(f"{self.name}: {self._cause(error)}") from None
            finally:
                self._pool.putconn(link)

    def close(self) -> None:
        self._watchdog.close()
        self._pool.close(timeout=0)  # its threads may be waiting for a silent server

    def _take(self, timeout: float) -> Link:
        self._refuse_if_silent()
        with contextlib.suppress(PoolTimeout):
            return self._pool.getconn(_MOMENT)
        self._refuse_if_silent()
        self._watchdog.probe()
        return self._pool.getconn(timeout)

    def _refuse_if_silent(self) -> None:
        if self._watchdog.is_silent:
            raise StoreError(f"{self.name}: {_SILENT}")

    def _configure(self, link: Link) -> None:
        link.adapters.register_loader("numeric", IntLoader)  # our only numerics are sums of integers
        with self._watchdog.watching(link):
            link.execute(f"SET search_path = {SCHEMA}; SET jit = off")  # compiling takes longer than any of our queries

    def _check(self, link: Link) -> None:
        if not _has_news(link):
            return
        try:
            with self._watchdog.watching(link):
                ConnectionPool.check_connection(link)
        except psycopg.Error:
            # The others are likely lost too, and the library would pause between one and the next.
            self._pool.drain()
            raise

    @contextlib.contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise StoreError(f"{self.name}: {self._cause(error)}") from None

    def _cause(self, error: psycopg.Error) -> str:
        if self._watchdog.is_silent:
            return _SILENT
        if isinstance(error, PoolTimeout):
            return "every connection is busy"
        first_line, _, _ = str(error).partition("\n")  # the others may quote a row
        return first_line


def _has_news(link: Link) -> bool:
    """Tells whether the server has sent something to an idle connection, which is nearly always its farewell."""
    with selectors.DefaultSelector() as selector:
        selector.register(link, selectors.EVENT_READ)
        return bool(selector.select(timeout=0))


def _quieten_library() -> None:
    """Hides the library's warnings unless someone has asked for them, since we report each failure ourselves."""
    logger = logging.getLogger("psycopg.pool")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.ERROR)


def _name(parameters: dict[str, Any]) -> str:
    address = parameters.get("host") or "its default address"
    if parameters.get("port"):
        address += f":{parameters['port']}"
    database = parameters.get("dbname") or ""
    return f"PostgreSQL at {address}/{database}"


def _parsed(url: str) -> dict[str, Any]:
    with contextlib.suppress(psycopg.Error, ValueError):  # its text would repeat the password
        parameters = conninfo_to_dict(url)
        if not _has_spilled_password(parameters):
            return parameters
    raise StoreError(
        "store: should be a URL such as postgresql://user:password@host:5432/database,"
        " with @ / ? % and spaces in the password percent-encoded"
    )


def _has_spilled_password(parameters: dict[str, Any]) -> bool:
    """Tells whether a password with a bare @ or / in it has run into the parts that errors show."""
    host = str(parameters.get("host", ""))
    port = str(parameters.get("port", ""))
    database = str(parameters.get("dbname", ""))
    return "@" in host + database or not re.fullmatch(r"[\d,]*", port)
