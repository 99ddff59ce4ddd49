"""The process that holds a run's own proxies, so that they can outlive it for a client that has detached."""

import contextlib
import pickle
import subprocess
import sys
from pathlib import Path
from typing import IO

import psutil

from tierwise.commands.launch.client_processes import ClientProcesses
from tierwise.settings import Settings, SettingsError

LOG_FILE = "run.log"
_PROGRAM = "tierwise.commands.launch.keeper_main"
_PARTING_SECONDS = 1.0


class Keeper:
    """Starts that process, and gives it orders. Without an order to stop, it ends when its last client has."""

    def __init__(self, data_dir: Path) -> None:
        self.clients = ClientProcesses(since=psutil.Process().create_time())
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", *_marks(data_dir), repr(self.clients.since)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # whoever reads ours would wait for it to close
            start_new_session=True,  # the terminal's signals are for the command
        )
        assert self._process.stdin and self._process.stdout
        self._orders: IO[bytes] = self._process.stdin
        self._answers: IO[bytes] = self._process.stdout

    def start(self, settings: Settings, port: int) -> int:
        """Starts a proxy on a port or, if that is taken, on a free one. Returns which."""
        try:
            self._order((settings, port))
            answer: int | Exception = pickle.load(self._answers)
        except (EOFError, BrokenPipeError):
            raise SettingsError("the proxy did not start; `tierwise doctor` may say why") from None
        if isinstance(answer, Exception):
            raise answer
        self.clients.ports.append(answer)
        return answer

    def leave(self) -> str | None:
        """Stops the proxies unless a client is left. Then they stay, and it returns what to tell the user."""
        staying = self._staying_clients()
        with contextlib.suppress(BrokenPipeError), self._orders, self._answers:
            if not staying:
                self._order(None)
        if not staying:
            self._process.wait()
            return None
        return f"the proxy stays in the background, as process {self._process.pid}, until the end of {staying}."

    def _staying_clients(self) -> str:
        """Names the clients that outlive the command, for a sentence. The text is empty if there is none."""
        if self._process.poll() is not None:
            return ""
        keeper = psutil.Process(self._process.pid)
        names = set()
        for process in self.clients.staying(keeper, _PARTING_SECONDS):
            with contextlib.suppress(psutil.Error):
                names.add(repr(process.name()))
        if not names and self.clients.are_connected(keeper):
            return "its last connection"
        return ", ".join(sorted(names))

    def _order(self, order: tuple[Settings, int] | None) -> None:
        pickle.dump(order, self._orders)
        self._orders.flush()


def ports_left_open(data_dir: Path) -> list[int]:
    """Returns the ports of the proxies that earlier runs with this data directory have left to their clients."""
    marks = _marks(data_dir)
    ports = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[-3:-1] == marks and _is_left_by_our_user(process):
                sockets = process.net_connections("tcp4")
                ports += [each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN]
    return ports


def _marks(data_dir: Path) -> list[str]:
    """Returns the arguments by which a later run knows a keeper, which may have no file open."""
    return [_PROGRAM, str(data_dir.resolve())]


def _is_left_by_our_user(keeper: psutil.Process) -> bool:
    """Says whether its run has ended. A keeper's last argument is the time at which its run began."""
    if keeper.username() != psutil.Process().username():
        return False
    parent = keeper.parent()
    return parent is None or repr(parent.create_time()) != keeper.cmdline()[-1]
