"""Start the servers that a trial needs, on loopback, and stop them afterwards."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
FILES = CHECKOUT / ".trials"
TIERWISE = Path(sys.executable).with_name("tierwise")
HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 10


def require(condition: object, failure: str) -> None:
    """End the trial with a message and a failing status unless the condition holds."""
    if not condition:
        raise SystemExit(f"Trial failed: {failure}")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextmanager
def server(
    command: Sequence[object], *, port: int, health_path: str, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Run a server in the directory of its log, and yield its origin once it is healthy."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=log.parent,
            env=env,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_healthy(port, health_path):
            if process.poll() is not None or time.monotonic() > deadline:
                ending = log.read_text(errors="replace")[-2000:]
                raise SystemExit(f"{command[0]} did not start. The end of {log}:\n{ending}")
            time.sleep(0.1)
        yield f"http://{HOST}:{port}"
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def tierwise(upstream: str, directory: Path, *flags: object, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Run `tierwise serve` with its data and log in the directory, and yield the base URL for a client."""
    port = free_port()
    command = [TIERWISE, "serve", "--port", port, "--upstream", upstream, "--data-dir", directory / "data", *flags]
    # The developer's own settings would change what the trial measures.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TIERWISE_")}
    log = directory / "tierwise.log"
    with server(command, port=port, health_path="/healthz", log=log, env={**inherited, **(env or {})}) as origin:
        yield f"{origin}/v1"


def _is_healthy(port: int, path: str) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    with suppress(OSError, HTTPException):
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        finally:
            connection.close()
    return False
