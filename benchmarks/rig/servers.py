"""Servers as child processes on loopback, and the client that times them."""

import asyncio
import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil

KEY = f"sk-{secrets.token_hex(24)}"  # LiteLLM's proxy demands a strong one
_START_SECONDS = 120
_HERE = Path(__file__).parent


class Failed(Exception):
    """A server did not do what was being measured, so there is no figure."""


class Place(NamedTuple):
    port: int
    upstream: str
    directory: Path


class Launch(NamedTuple):
    command: list[object]
    environment: dict[str, str] | None = None
    probe: str | None = None  # a path that answers 200 when it is ready; otherwise any answer will do


Recipe = Callable[[Place], Launch]


def provider(place: Place) -> Launch:
    return Launch([sys.executable, "-P", _HERE / "provider.py", place.port])


def floor(place: Place) -> Launch:
    return Launch([sys.executable, "-P", _HERE / "floor.py", place.port, place.upstream])


def tierwise(place: Place) -> Launch:
    flags = ["--port", place.port, "--upstream", f"{place.upstream}/v1", "--data-dir", place.directory / "data"]
    path = os.pathsep.join(map(os.path.abspath, sys.path))  # the code that this process would import
    return Launch([sys.executable, "-m", "tierwise", "serve", *flags], {"PYTHONPATH": path}, "/readyz")


class Timing(NamedTuple):
    ms: float
    action: str | None  # Tierwise's


class Server:
    def __init__(self, name: str, place: Place, process: psutil.Popen, session: aiohttp.ClientSession) -> None:
        self.name, self.directory, self.process, self.session = name, place.directory, process, session
        self.url = f"http://127.0.0.1:{place.port}"
        self.seconds_to_ready = 0.0

    @contextlib.asynccontextmanager
    async def ask(
        self, body: bytes, path: str = "/v1/chat/completions", **orders: object
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`orders` are for the provider."""
        headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}", "x-client": "1"}
        headers |= {f"x-{name}": str(value) for name, value in orders.items()}
        async with self.session.post(self.url + path, data=body, headers=headers) as response:
            if response.status != 200:
                raise Failed(f"{self.name} answered {response.status}: {(await response.read())[:300]!r}")
            if response.headers.get("x-tierwise-action") == "fail-open":
                raise Failed(f"{self.name} failed open: {self.log()!r}")
            yield response

    async def timed(self, body: bytes, **orders: object) -> Timing:
        began = time.perf_counter()
        async with self.ask(body, **orders) as response:
            await response.read()
        return Timing((time.perf_counter() - began) * 1000, response.headers.get("x-tierwise-action"))

    async def script(self, answers: list[dict]) -> None:
        """Gives the provider what `x-answer` and `x-reply` choose from."""
        async with self.session.put(f"{self.url}/script", json=answers) as response:
            response.raise_for_status()

    async def settle(self, patience: float = 15) -> None:
        """Waits out its background work, which would otherwise be charged to whatever is timed next."""
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            before = sum(self.process.cpu_times()[:2])
            await asyncio.sleep(0.15)
            if sum(self.process.cpu_times()[:2]) - before < 0.015:
                return

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")[-1000:]

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(10)
            except psutil.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    async def until_ready(self, probe: str | None) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(aiohttp.ClientConnectionError):
                async with self.session.get(self.url + (probe or "/")) as response:
                    if response.status == 200 or not probe:
                        return
            await asyncio.sleep(0.02)
        raise Failed(f"{self.name} did not start: {self.log()!r}")


@contextlib.asynccontextmanager
async def running(recipe: Recipe, upstream: Server | None = None, name: str = "") -> AsyncIterator[Server]:
    """In an empty home and environment, so that it finds none of the user's keys or settings."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="tierwise-benchmark-") as home, Path(home, "log").open("wb") as log:
        place = Place(port, upstream.url if upstream else "", Path(home))
        command, environment, probe = recipe(place)
        environment = {"HOME": home, "PATH": os.defpath, **(environment or {})}
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3)) as session:
            began = time.perf_counter()
            process = psutil.Popen(
                list(map(str, command)), cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            server = Server(name or recipe.__name__, place, process, session)
            try:
                await server.until_ready(probe)
                server.seconds_to_ready = time.perf_counter() - began
                yield server
            finally:
                await session.close()
                server.stop()
