"""The HTTP server: one process, or several workers on one socket."""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import os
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

from tierwise.archive.database import StoreError
from tierwise.server.app import create_app
from tierwise.server.shared import Shared
from tierwise.settings import Settings, SettingsError

log = logging.getLogger("tierwise")

DRAIN_SECONDS = 120
_KEEP_ALIVE_SECONDS = 75  # longer than clients' and load balancers' own, so that they close first
_RETRY_SECONDS = 2
_OPEN_FILES = 10_240
_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


def serve(settings: Settings, on_ready: Callable[[int], None]) -> None:
    """Until a signal, and then until the open streams have ended. `on_ready` is given the port."""
    listener = _bind(settings)
    _allow_many_sockets()
    if settings.workers == 1:
        app = _for_a_process_of_its_own(settings)
        listener.listen(2048)
        on_ready(listener.getsockname()[1])
        uvicorn.Server(_config(app)).run([listener])
        return
    # Whatever would stop the workers is said once, here.
    asyncio.run(_rehearse(settings))
    with tempfile.TemporaryDirectory(prefix="tierwise-metrics-") as shared:
        os.environ[_METRICS_VARIABLE] = shared
        listener.listen(2048)
        on_ready(listener.getsockname()[1])
        factory = partial(_for_a_worker, settings)
        _Supervisor(
            _config(factory, factory=True, workers=settings.workers, timeout_worker_healthcheck=60), [listener]
        ).run()


@contextlib.contextmanager
def in_thread(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """For a command that has one client, which may keep its connection as long as it likes."""
    server = uvicorn.Server(_config(app, log_config=None, timeout_keep_alive=3600, timeout_graceful_shutdown=5))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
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


def _config(app: Any, **options: Any) -> uvicorn.Config:
    """Uvicorn adds nothing to a response, and believes no forwarding header."""
    ours: dict[str, Any] = {"timeout_keep_alive": _KEEP_ALIVE_SECONDS, "timeout_graceful_shutdown": DRAIN_SECONDS}
    return uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="on",
        **ours | options,
    )


def _for_a_process_of_its_own(settings: Settings) -> ASGIApp:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    app = create_app(settings)
    # These keep a rewrite, which runs in a thread and makes many objects, from stalling the streams.
    gc.freeze()
    sys.setswitchinterval(0.001)
    gc.set_threshold(20_000)
    return app


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        """While the workers drain, a new connection is refused and not left waiting."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def _for_a_worker(settings: Settings) -> ASGIApp:
    """One that starts during an outage of the store is replaced again, while the others serve."""
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    try:
        return _for_a_process_of_its_own(settings)
    except StoreError as error:
        log.error("A worker can't start, and will be tried again: %s", error)
        time.sleep(_RETRY_SECONDS)
        raise SystemExit(1) from None


def _end_with_supervisor() -> None:
    """If it is killed, its workers would otherwise keep the port."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)


async def _rehearse(settings: Settings) -> None:
    async with Shared(settings, time.time).running():
        pass


def _allow_many_sockets() -> None:
    """Each stream takes two, and the usual limit on open files is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (max(soft, _OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES)), hard)
            )


def _bind(settings: Settings) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        raise SettingsError(f"can't listen on {settings.host} port {settings.port}: {error.strerror}") from None
    return listener
