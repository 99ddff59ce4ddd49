"""The simulator with the real proxy in front of it, and an archive that goes when they do."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tierwise.commands.caller import Caller, calling
from tierwise.server.embedded import serving
from tierwise.simulator import Simulator

_AGENT_HEADER = "x-demo-request-id"  # side calls go without a request id


class Clock:
    """A clock that starts in the past, so that a morning's work can be skipped through."""

    def __init__(self) -> None:
        self._behind = 3 * 3600.0

    def __call__(self) -> float:
        return time.time() - self._behind

    def skip(self, seconds: float) -> None:
        self._behind -= seconds


class Stage(NamedTuple):
    """The running simulator and proxy, and a client of the proxy."""

    clock: Clock
    provider: Simulator
    origin: str
    data_dir: Path
    proxy: Caller

    @property
    def port(self) -> int:
        return int(self.origin.rpartition(":")[2])


@contextlib.contextmanager
def staged(**settings: Any) -> Iterator[Stage]:
    """Runs the simulator, and a proxy with these settings in front of it."""
    clock = Clock()
    with (
        tempfile.TemporaryDirectory(prefix="tierwise-demo-") as data_dir,
        # The header tells the agent from the summariser, which must not take the script's next line.
        Simulator(clock=clock, client_header=_AGENT_HEADER) as provider,
        serving(provider.url, clock=clock, data_dir=data_dir, **settings) as origin,
        calling(origin, headers=[(_AGENT_HEADER, "1")]) as proxy,
    ):
        yield Stage(clock, provider, origin, Path(data_dir), proxy)
