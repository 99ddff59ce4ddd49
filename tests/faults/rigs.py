"""Proxies that can be killed or hurried, and a wire to the provider that can break at any byte."""

import asyncio
import multiprocessing
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.faults import child
from tests.support import Proxy, ProxyProcess, eventually

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["pytest", child.__name__])


class ForkedProxy(ProxyProcess):
    """Starts quickly in a process of its own."""

    def start(self, doom=None):
        arguments = self.settings | {"port": self.port}, dict(os.environ), self._log, doom
        self.process = _forks.Process(target=child.serve, args=arguments)
        self.process.start()
        try:
            eventually(self._is_up)
        except AssertionError:
            self.stop()
            raise

    def stop(self):
        self.process.kill()
        self.process.join()

    def _is_up(self):
        assert self.process.is_alive(), self.output
        try:
            return self.http.get(f"{self.url}/healthz").is_success
        except httpx.TransportError:
            return False


class SkippingLoop(asyncio.SelectorEventLoop):
    skipped = 0

    def time(self):
        return super().time() + self.skipped

    def skip(self, seconds):
        self.skipped += seconds


class SkippingProxy(Proxy):
    """Its timeouts run out when the test says so. A short real one could run out too early on a busy machine."""

    event_loop = f"{__name__}:SkippingLoop"

    def skip(self, seconds):
        self.http.get(f"{self.url}/healthz")  # by its answer, the loop has set the timers of what came before
        loop = self._server.loop
        loop.call_soon_threadsafe(loop.skip, seconds)


class Wire(ThreadingHTTPServer):
    """Each of `cuts` takes one response's bytes and returns those that get through; None lets all of them pass.

    Then the connection is `broken`, `stalled`, or `ended` as if that were all.
    """

    def __init__(self, provider, http):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.provider, self.http, self.url = provider, http, f"http://127.0.0.1:{self.server_port}"
        self.cuts, self.ending, self.passed = [], "broken", b""
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        wire, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        response = wire.http.post(wire.provider.url + self.path, content=body, headers=self.headers.items())
        cut = wire.cuts.pop(0) if wire.cuts else None
        wire.passed = cut(response.content) if cut else response.content
        self.send_response(response.status_code)
        self.send_header("content-type", response.headers["content-type"])
        if wire.ending != "ended":
            self.send_header("content-length", str(len(response.content)))
        self.end_headers()
        self.wfile.write(wire.passed)
        if cut and wire.ending == "stalled":
            self.rfile.read()  # until the proxy gives up

    def log_message(self, *arguments):
        pass
