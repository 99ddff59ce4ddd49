"""The proxy on a real loopback socket: in this process, or in its own for tests that kill it."""

import asyncio
import socket
import subprocess
import sys
import threading

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from tests.support.agent import Agent
from tests.support.archive import Archive
from tests.support.ports import reserve_port
from tests.support.waiting import TIMEOUT, eventually
from tierwise.server.app import create_app
from tierwise.settings import Settings

BUDGET = 8000
"""Small, so that a dozen steps reach it."""

SHORT_SHARE = 1 / 4
"""Of the budget. The docs promise that a shorter history is forwarded as it came."""

_KEEP_ALIVE_SECONDS = 86_400  # a server that closes an idle connection races with the client that reuses it


class _Running:
    def __init__(self, http, provider, settings):
        self.http, self.provider, self.settings = http, provider, settings
        self.port = reserve_port(self)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def data_dir(self):
        return self.settings["data_dir"]

    @property
    def archive(self):
        return Archive(self.data_dir, self.settings.get("store"))

    def agent(self, path="", **options):
        return Agent(self.http, self.url + path, self.provider, **options)

    def restart(self, **changes):
        """Come back on the same port and data directory, so agents carry on."""
        self.stop()
        self.settings |= changes
        self.start()

    def is_closed(self):
        """Whether its port takes no new connection."""
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) != 0

    def samples(self):
        families = text_string_to_metric_families(self.http.get(f"{self.url}/metrics").raise_for_status().text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items())


class _Server(uvicorn.Server):
    """Starts and stops on events, where uvicorn would poll and sleep."""

    def __init__(self, config):
        super().__init__(config)
        self.ready = threading.Event()
        self.leave = asyncio.Event()

    def run(self, sockets):
        try:
            super().run(sockets)
        finally:
            self.ready.set()

    async def main_loop(self):
        self.loop = asyncio.get_running_loop()
        self.ready.set()
        await self.leave.wait()

    async def shutdown(self, sockets):
        """Hangs up on every client, which ends any request that a test has left open."""
        for server in self.servers:
            server.close()
        for listener in sockets:
            listener.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await self.finish_requests()
        await self.lifespan.shutdown()

    async def finish_requests(self):
        await asyncio.gather(*self.server_state.tasks, return_exceptions=True)


class Proxy(_Running):
    """Runs in a thread of this process, on the test's clock."""

    event_loop = "auto"

    def __init__(self, http, provider, settings, clock):
        super().__init__(http, provider, settings)
        self.clock = clock

    def start(self):
        self.app = create_app(Settings(**self.settings), clock=self.clock)
        config = uvicorn.Config(
            self.app,
            loop=self.event_loop,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        listener = socket.create_server(("127.0.0.1", self.port))
        self._server = _Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        self._server.ready.wait(TIMEOUT)
        assert self._server.started

    def stop(self):
        if not self._thread.is_alive():
            return
        self._server.loop.call_soon_threadsafe(self._server.leave.set)
        self._thread.join(TIMEOUT)
        assert not self._thread.is_alive(), "the proxy never stopped"

    def settle(self):
        """Waits until every request has ended, and every background job with it."""
        self.settling().result(TIMEOUT)

    def settling(self):
        """Returns a future of that moment, for a test whose job may be held up by the provider."""
        return asyncio.run_coroutine_threadsafe(self._finish_work(), self._server.loop)

    async def _finish_work(self):
        await self._server.finish_requests()
        await self.app.engine.finish_jobs()


class ProxyProcess(_Running):
    """`tierwise serve`, with settings given as flags. Stopping it is a SIGKILL."""

    def __init__(self, http, provider, settings, log):
        super().__init__(http, provider, settings)
        self._log = log

    @property
    def output(self):
        return self._log.read_text()

    def start(self):
        command = [sys.executable, "-X", "faulthandler", "-m", "tierwise", "serve", f"--port={self.port}"]
        for name, value in self.settings.items():
            flag = "--" + name.replace("_", "-")
            command.append(flag if value is True else f"{flag}={value}")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._log.parent)
        try:
            eventually(self._is_up)
        except AssertionError:
            self.stop()
            raise

    def stop(self):
        if self.process.poll():  # pytest shows this if the test fails
            print(f"The proxy had ended with status {self.process.returncode}:\n{self.output}")
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        assert self.process.poll() is None, self.output
        try:
            return self.http.get(f"{self.url}/healthz").is_success
        except httpx.TransportError:
            return False
