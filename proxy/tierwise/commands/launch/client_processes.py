"""The processes that may still send to a run's proxies, however they have left their parent."""

import contextlib
import re
import time
from dataclasses import dataclass, field

import psutil

VARIABLE = "_TIERWISE_PROXIES"
"""Holds the proxies' addresses, for a command that is given them in a way that its children don't inherit."""

_PAUSE_SECONDS = 0.1


@dataclass
class ClientProcesses:
    """Finds the processes that began after the run, and have a proxy's address in their environment or arguments."""

    since: float
    ports: list[int] = field(default_factory=list)

    @property
    def addresses(self) -> str:
        return " ".join(f"127.0.0.1:{port}" for port in self.ports)

    def find(self, keeper: psutil.Process) -> list[psutil.Process]:
        others = (each for each in psutil.process_iter() if each.pid not in (keeper.pid, keeper.ppid()))
        return [each for each in others if self.includes(each)]

    def staying(self, keeper: psutil.Process, seconds: float) -> list[psutil.Process]:
        """Finds those that are still there after a while. A client's helpers take a moment to follow it."""
        deadline = time.monotonic() + seconds
        while (found := self.find(keeper)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
        return found

    def includes(self, process: psutil.Process) -> bool:
        try:
            if process.create_time() < self.since:
                return False
            known = " ".join([*process.environ().values(), *process.cmdline()])
        except (psutil.Error, OSError):  # it has ended, or is another user's
            return False
        return any(re.search(rf"127\.0\.0\.1:{port}\b", known) for port in self.ports)

    def are_connected(self, keeper: psutil.Process) -> bool:
        """Covers a client that was given the address in some other way."""
        with contextlib.suppress(psutil.Error):
            connections = keeper.net_connections("tcp4")
            return any(each.status == psutil.CONN_ESTABLISHED and each.laddr.port in self.ports for each in connections)
        return False
