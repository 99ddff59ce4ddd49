"""The HTTP server: one process, or several workers on one socket."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import multiprocessing
import os
import platform
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from tierwise.archive.databases.database import StoreError
from tierwise.common import logs
from tierwise.server.app import create_app
from tierwise.server.shared import Shared
from tierwise.server.upgrades import DecliningUpgrades
from tierwise.settings import Settings, SettingsError

log = logging.getLogger("tierwise")

DRAIN_SECONDS = 120
_KEEP_ALIVE_SECONDS = 75  # longer than clients' and load balancers' own, so that they close first
_RETRY_SECONDS = 2
_M_ARENA_MAX = -8  # from glibc's malloc.h
_BACKLOG = 2048
_WORKER_CHECK_SECONDS = 60  # a worker that is silent for longer is replaced
_OPEN_FILES = 10_240
_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


def serve(settings: Settings, on_ready: Callable[[int], None]) -> None:
    """Serves until a signal comes and the open streams have ended. `on_ready` is given the port."""
    logs.set_up(settings.log_format)
    listener = bind(settings)
    _allow_many_sockets()

    def listen() -> None:
        listener.listen(_BACKLOG)
        on_ready(port_of(listener))

    if settings.workers == 1:
        config = _config(_app_for_this_process(settings))
        listen()
        uvicorn.Server(config).run([listener])
        return

    asyncio.run(_try_starting(settings))
    with tempfile.TemporaryDirectory(prefix="tierwise-metrics-") as metrics_dir:
        os.environ[_METRICS_VARIABLE] = metrics_dir
        listen()
        _Supervisor(_config_for_workers(settings), [listener]).run()


@contextlib.contextmanager
def in_thread(app: ASGIApp, listener: socket.socket, drain_seconds: int = 5) -> Iterator[None]:
    """Serves in a thread while the block runs. It is for a command's one client, whose connection may stay idle."""
    config = _config(app, timeout_keep_alive=3600, timeout_graceful_shutdown=drain_seconds)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=partial(server.run, [listener]), daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise SettingsError("the proxy did not start; its log says why")
            time.sleep(0.01)
        yield
    finally:
        server.should_exit = True
        thread.join()


def port_of(listener: socket.socket) -> int:
    """Returns the port that a socket was given, which is news if it asked for port 0."""
    port: int = listener.getsockname()[1]
    return port


def _config(app: Any, **options: Any) -> uvicorn.Config:
    """Sets uvicorn up so that it adds nothing to a response, and believes no forwarding header."""
    options.setdefault("timeout_keep_alive", _KEEP_ALIVE_SECONDS)
    options.setdefault("timeout_graceful_shutdown", DRAIN_SECONDS)
    return uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        http=DecliningUpgrades,
        ws="none",
        lifespan="on",
        **options,
    )


def _config_for_workers(settings: Settings) -> uvicorn.Config:
    return _config(
        partial(_app_for_a_worker, settings),
        factory=True,
        workers=settings.workers,
        timeout_worker_healthcheck=_WORKER_CHECK_SECONDS,
    )


def _app_for_this_process(settings: Settings) -> ASGIApp:
    """Builds the app, and tunes the log and the interpreter, which only a process that does nothing else may do."""
    logs.set_up(settings.log_format)
    if platform.libc_ver()[0] == "glibc":  # it gives each thread a heap, whose free space no other thread can use
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    app = create_app(settings)
    # These keep a rewrite, which runs in a thread and makes many objects, from stalling the streams.
    gc.freeze()
    sys.setswitchinterval(0.001)
    gc.set_threshold(20_000)
    return app


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        """Closes the port first, so that a new connection is refused and not left waiting while the workers drain."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def _app_for_a_worker(settings: Settings) -> ASGIApp:
    """Builds a worker's app. If the store is away, the worker ends and is replaced again, while the others serve."""
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    try:
        return _app_for_this_process(settings)
    except StoreError as error:
        log.error("A worker can't start, and will be tried again: %s", error)
        time.sleep(_RETRY_SECONDS)
        raise SystemExit(1) from None


def _end_with_supervisor() -> None:
    """Ends this worker once its supervisor has gone. The workers of a killed one would otherwise keep the port."""
    supervisor = multiprocessing.parent_process()
    if supervisor:
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


async def _try_starting(settings: Settings) -> None:
    """Starts and stops once without serving, so that whatever would stop every worker is reported only once."""
    async with Shared(settings, time.time).running():
        pass


def _allow_many_sockets() -> None:
    """Raises the limit on open files, which is usually 1,024, since each stream takes two."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES
    if hard >= 0:  # a negative one means no limit
        wanted = min(wanted, hard)
    if wanted > soft:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def bind(settings: Settings) -> socket.socket:
    """Takes the port without listening yet, so that no client connects before we can serve it."""
    host = settings.host
    port = settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise SettingsError(f"can't listen on {host} port {port}: {error.strerror}") from None
    return listener
