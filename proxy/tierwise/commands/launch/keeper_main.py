"""The program that a `Keeper` starts. It reads orders on its input, and answers each with a port or an error."""

import contextlib
import os
import pickle
import signal
import socket
import sys
import time
from typing import IO

import psutil

from tierwise.archive.databases.database import StoreError
from tierwise.commands.launch.client_processes import ClientProcesses
from tierwise.commands.launch.keeper import LOG_FILE
from tierwise.commands.launch.loopback import HOST
from tierwise.common import logs
from tierwise.server.app import create_app
from tierwise.server.serving import in_thread, port_of
from tierwise.settings import Settings, SettingsError

_PAUSE_SECONDS = 1.0


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    clients = ClientProcesses(since=float(sys.argv[-1]))
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no library prints among the answers
    with contextlib.ExitStack() as proxies:
        try:
            _obey(sys.stdin.buffer, answers, proxies, clients)
        except EOFError:  # the run has left us to its clients, or was killed
            _outlast(clients)


def _obey(orders: IO[bytes], answers: IO[bytes], proxies: contextlib.ExitStack, clients: ClientProcesses) -> None:
    while order := pickle.load(orders):
        settings, wanted_port = order
        try:
            clients.ports.append(_start(settings, wanted_port, proxies))
            pickle.dump(clients.ports[-1], answers)
        except (SettingsError, StoreError, OSError) as error:
            pickle.dump(SettingsError(str(error)), answers)


def _start(settings: Settings, port: int, proxies: contextlib.ExitStack) -> int:
    if not settings.stores_in_memory:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        logs.set_up(settings.log_format, settings.data_dir / LOG_FILE)
    app = create_app(settings, private=True)
    listener = proxies.enter_context(_listen(port))
    proxies.enter_context(in_thread(app, listener))
    return port_of(listener)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError:
        return socket.create_server((HOST, 0))


def _outlast(clients: ClientProcesses) -> None:
    """Returns when two looks in a row find no client. A single one can miss a client that is handing over."""
    keeper = psutil.Process()
    known: list[psutil.Process] = []
    empty_looks = 0
    while empty_looks < 2:
        time.sleep(_PAUSE_SECONDS)
        known = list(filter(clients.includes, known)) or clients.find(keeper)
        empty_looks = 0 if known or clients.are_connected(keeper) else empty_looks + 1


if __name__ == "__main__":
    main()
