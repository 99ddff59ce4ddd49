"""The proxies of one run: one for each upstream, found running or started in this process."""

import contextlib
import json
import logging
import socket
from collections import defaultdict
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException

from yarl import URL

from tierwise.commands.launch import savings
from tierwise.common import identity
from tierwise.settings import Settings

LOG_FILE = "run.log"
_LOOPBACK = "127.0.0.1"
_PATIENCE_SECONDS = 5


class Proxies(contextlib.ExitStack):
    def __init__(self, settings_for: Callable[[str | None], Settings], port_was_given: bool) -> None:
        super().__init__()
        self._settings_for, self._port_was_given = settings_for, port_was_given
        self._bases: dict[object, str] = {}
        self._earlier_metrics: dict[int, str] = {}  # by port
        self.shared = False
        self.notes: list[str] = []

    def via(self, base: str | None) -> str:
        settings = self._settings_for(base)
        key = identity.describe(settings)["upstream"]
        if key not in self._bases:
            self._bases[key] = self._running(settings) or self._start(settings)
        return self._bases[key]

    def totals(self) -> savings.Totals:
        totals: savings.Totals = defaultdict(float)
        for port, earlier in self._earlier_metrics.items():
            if page := _get(port, "/metrics"):
                savings.add(totals, page)
                savings.add(totals, earlier, -1)
        return totals

    def _running(self, settings: Settings) -> str | None:
        upstream, port = URL(settings.upstream or ""), settings.port
        # A base URL that is already a proxy's needs no second one in front of it.
        if upstream.host in (_LOOPBACK, "localhost") and upstream.port and (found := _identity(upstream.port)):
            return self._share(upstream.port, found) + upstream.raw_path.rstrip("/").removesuffix("/v1")
        if not port or port in self._earlier_metrics or not (found := _identity(port)):
            return None
        wanted = identity.describe(settings)
        compared = (settings.model_fields_set | {"upstream"}) & (wanted.keys() - {"single_user"})
        if different := sorted(name for name in compared if found.get(name) != wanted[name]):
            self.notes.append(f"the proxy on port {port} differs in {' and '.join(different)}; starting another.")
        return None if different or found.get("private") else self._share(port, found)

    def _share(self, port: int, found: dict[str, object]) -> str:
        self.shared = True
        self._earlier_metrics.setdefault(port, _get(port, "/metrics"))
        self.notes.append(f"using the proxy on port {port}.")
        if not found["single_user"]:
            self.notes.append("it runs without --single-user, so a refreshed sign-in starts a new conversation.")
        return f"http://{_LOOPBACK}:{port}"

    def _start(self, settings: Settings) -> str:
        from tierwise.server.app import create_app
        from tierwise.server.serving import in_thread

        app = create_app(settings, private=True)
        if not logging.getLogger().handlers:  # the terminal is the command's
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            logging.basicConfig(filename=settings.data_dir / LOG_FILE, format="%(asctime)s %(message)s")
            logging.getLogger("tierwise").setLevel(logging.INFO)
        listener = self.enter_context(self._listen(settings.port if self._port_was_given else 0))
        port = listener.getsockname()[1]
        self.enter_context(in_thread(app, listener))
        self._earlier_metrics[port] = ""
        return f"http://{_LOOPBACK}:{port}"

    def _listen(self, port: int) -> socket.socket:
        try:
            return socket.create_server((_LOOPBACK, port))
        except OSError:
            if port not in self._earlier_metrics:
                self.notes.append(f"port {port} is taken; using a free one.")
            return socket.create_server((_LOOPBACK, 0))


def _identity(port: int) -> dict[str, object] | None:
    try:
        found = json.loads(_get(port, identity.PATH))
    except ValueError:
        return None
    return found if isinstance(found, dict) and "single_user" in found else None


def _get(port: int, path: str) -> str:
    """Empty if nothing there answers well."""
    try:
        with contextlib.closing(HTTPConnection(_LOOPBACK, port, timeout=_PATIENCE_SECONDS)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode(errors="replace") if response.status == 200 else ""
    except (OSError, HTTPException):
        return ""
