"""The proxies of one run: one for each upstream, found running or started in this process."""

import contextlib
import json
import logging
import socket
from collections import defaultdict
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from yarl import URL

from tierwise.commands.launch import savings
from tierwise.common import identity
from tierwise.settings import Settings

LOG_FILE = "run.log"
_LOOPBACK = "127.0.0.1"
_TIMEOUT_SECONDS = 5

_Identity = dict[str, object]


class Proxies(contextlib.ExitStack):
    """Finds or starts proxies as they are asked for. Those that it started stop when it is left."""

    def __init__(self, settings_for: Callable[..., Settings], port_was_given: bool) -> None:
        super().__init__()
        self._settings_for = settings_for
        self._port_was_given = port_was_given
        self._bases: dict[object, str] = {}  # by upstream, and whether there are routes
        self._earlier_metrics: dict[int, str] = {}  # by port
        self._identities: dict[int | None, _Identity] = {}  # by port
        self.shared = False
        self.notes: list[str] = []

    def via(self, base: str | None) -> str:
        """Returns the base URL of a proxy in front of `base`."""
        return self._with(self._settings_for(base))

    def straight_to(self, base: str | None) -> str:
        """Returns that of a proxy which sends everything to `base` or, without one, to each API's vendor."""
        return self._with(self._settings_for(base, is_straight=True))

    def _with(self, settings: Settings) -> str:
        wanted = identity.describe(settings)
        upstream = wanted["upstream"]
        way = (upstream, wanted["routes"] if "routes" in settings.model_fields_set else "any")
        if way not in self._bases:
            base = self._at_upstream(settings) or self._at_port(settings) or self._start(settings)
            has_routes = self._identities[URL(base).port].get("routes")
            self._bases[way] = self._bases[upstream, has_routes] = base
        return self._bases[way]

    def reaches_anthropic(self, proxied: str) -> bool:
        """Goes by the word of the proxy at a URL that `via` gave, since one that was running has its own routes."""
        return bool(self._identities[URL(proxied).port].get("reaches_anthropic"))

    def totals(self) -> savings.Totals:
        """Sums what the proxies have counted since this run began to use them."""
        totals: savings.Totals = defaultdict(float)
        for port, earlier in self._earlier_metrics.items():
            page = _get(port, "/metrics")
            if page:
                savings.add(totals, page)
                savings.add(totals, earlier, sign=-1)
        return totals

    def _at_upstream(self, settings: Settings) -> str | None:
        """Uses the upstream itself if it is already a proxy, which needs no second one in front of it."""
        upstream = URL(settings.upstream or "")
        port = upstream.port
        if upstream.host not in (_LOOPBACK, "localhost") or not port:
            return None
        found = _identity(port)
        if not found:
            return None
        path = upstream.raw_path.rstrip("/").removesuffix("/v1")
        return self._share(port, found) + path

    def _at_port(self, settings: Settings) -> str | None:
        """Uses the proxy on the port in the settings, if it fits them and is not another run's own."""
        port = settings.port
        if not port or port in self._earlier_metrics:
            return None
        found = _identity(port)
        if not found:
            return None
        different = " and ".join(_differences(settings, found))
        if different:
            self._note_of_first(f"the proxy on port {port} differs in {different}; starting another.")
            return None
        if found.get("private"):
            return None
        return self._share(port, found)

    def _share(self, port: int, found: _Identity) -> str:
        self.shared = True
        self._identities[port] = found
        self._earlier_metrics.setdefault(port, _get(port, "/metrics"))
        self.notes.append(f"using the proxy on port {port}.")
        if not found["single_user"]:
            self.notes.append("it runs without --single-user, so a refreshed sign-in starts a new conversation.")
        return f"http://{_LOOPBACK}:{port}"

    def _start(self, settings: Settings) -> str:
        from tierwise.server.app import create_app
        from tierwise.server.serving import in_thread

        app = create_app(settings, private=True)
        _log_to_file(settings.data_dir)
        wanted_port = settings.port if self._port_was_given else 0
        listener = self.enter_context(self._listen(wanted_port))
        _, port = listener.getsockname()
        self.enter_context(in_thread(app, listener))
        self._earlier_metrics[port] = ""
        self._identities[port] = identity.describe(settings)
        return f"http://{_LOOPBACK}:{port}"

    def _listen(self, port: int) -> socket.socket:
        try:
            return socket.create_server((_LOOPBACK, port))
        except OSError:
            self._note_of_first(f"port {port} is taken; using a free one.")
            return socket.create_server((_LOOPBACK, 0))

    def _note_of_first(self, note: str) -> None:
        """Only one proxy can have the port, and the later ones are for APIs that the command may never use."""
        if not self._bases:
            self.notes.append(note)


def _differences(settings: Settings, found: _Identity) -> list[str]:
    """Names the settings in which a running proxy differs, among the upstream and those that the user gave."""
    compared = settings.model_fields_set | {"upstream"}
    compared.discard("single_user")
    different = []
    for name, wanted in identity.describe(settings).items():
        if name in compared and found.get(name) != wanted:
            different.append(name)
    return sorted(different)


def _log_to_file(data_dir: Path) -> None:
    """Keeps our log off the terminal, which is the command's."""
    if logging.getLogger().handlers:
        return
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    logging.basicConfig(filename=data_dir / LOG_FILE, format="%(asctime)s %(message)s")
    logging.getLogger("tierwise").setLevel(logging.INFO)


def _identity(port: int) -> _Identity | None:
    """Returns what the proxy on a port tells of itself, or None if there is no proxy there."""
    try:
        found = json.loads(_get(port, identity.PATH))
    except ValueError:
        return None
    if isinstance(found, dict) and "single_user" in found:
        return found
    return None


def _get(port: int, path: str) -> str:
    """Fetches a page from loopback. It is empty if nothing there answers well."""
    connection = HTTPConnection(_LOOPBACK, port, timeout=_TIMEOUT_SECONDS)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != 200:
            return ""
        return response.read().decode(errors="replace")
    except (OSError, HTTPException):
        return ""
    finally:
        connection.close()
