"""The proxies of one run: one for each upstream, found running or started for it."""

from collections.abc import Callable

from yarl import URL

from tierwise.commands.launch import client_processes, loopback, savings
from tierwise.commands.launch.keeper import Keeper, ports_left_open
from tierwise.commands.launch.loopback import Identity
from tierwise.common import identity
from tierwise.settings import Settings


class Proxies:
    """Finds or starts proxies as they are asked for."""

    def __init__(self, settings_for: Callable[..., Settings], port_was_given: bool) -> None:
        self._settings_for = settings_for
        self._port_was_given = port_was_given
        self._bases: dict[object, str] = {}  # by upstream, and whether there are routes
        self._meters: dict[int, savings.Meter] = {}  # by port
        self._identities: dict[int | None, Identity] = {}  # by port
        self._keeper: Keeper | None = None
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
            running = self._at_upstream(settings) or self._at_port(settings) or self._left_open(settings)
            base = running or self._start(settings)
            has_routes = self._identities[URL(base).port].get("routes")
            self._bases[way] = self._bases[upstream, has_routes] = base
        return self._bases[way]

    def reaches_anthropic(self, proxied: str) -> bool:
        """Goes by the word of the proxy at a URL that `via` gave, since one that was running has its own routes."""
        return bool(self._identities[URL(proxied).port].get("reaches_anthropic"))

    @property
    def variables(self) -> dict[str, str]:
        """What to add to the command's environment, so that its processes can be found later."""
        return {client_processes.VARIABLE: self._keeper.clients.addresses} if self._keeper else {}

    def leave(self) -> str | None:
        """Stops those that it started. If they must stay for a client, it returns what to tell the user."""
        return self._keeper.leave() if self._keeper else None

    def readings(self) -> list[savings.Reading]:
        """Returns what each proxy has served since this run began to use it."""
        return [meter.read() for meter in self._meters.values()]

    def _at_upstream(self, settings: Settings) -> str | None:
        """Uses the upstream itself if it is already a proxy, which needs no second one in front of it."""
        port = loopback.port_in(settings.upstream)
        if not port:
            return None
        found = loopback.identity(port)
        if not found:
            return None
        different = " and ".join(name for name in _differences(settings, found) if name != "upstream")
        if different:
            self.notes.append(f"the client points at a proxy already, which keeps its own {different}.")
        path = URL(settings.upstream or "").raw_path.rstrip("/").removesuffix("/v1")
        return self._share(port, found) + path

    def _at_port(self, settings: Settings) -> str | None:
        """Uses the proxy on the port in the settings, if it fits them and is not another run's own."""
        port = settings.port
        if not port or port in self._meters:
            return None
        found = loopback.identity(port)
        if not found:
            return None
        different = " and ".join(_differences(settings, found))
        if different:
            self._note_of_first(f"the proxy on port {port} differs in {different}; starting another.")
            return None
        if found.get("private"):
            return None
        return self._share(port, found)

    def _left_open(self, settings: Settings) -> str | None:
        """Uses one that stayed for a detached client. Claude Code's background sessions must all have one address."""
        if settings.routes:  # a proxy doesn't tell which it has
            return None
        for port in ports_left_open(settings.data_dir):
            found = loopback.identity(port)
            if found and identity.describe(settings).items() <= found.items():
                return self._share(port, found)
        return None

    def _share(self, port: int, found: Identity) -> str:
        self.shared = True
        self._identities[port] = found
        self._meters.setdefault(port, savings.Meter(port, from_now=True))
        self.notes.append(f"using the proxy on port {port}.")
        if not found["single_user"]:
            self.notes.append("it runs without --single-user, so a refreshed sign-in starts a new conversation.")
        return loopback.origin(port)

    def _start(self, settings: Settings) -> str:
        self._keeper = self._keeper or Keeper(settings.data_dir)
        wanted_port = settings.port if self._port_was_given else 0
        port = self._keeper.start(settings, wanted_port)
        if wanted_port not in (0, port):
            self._note_of_first(f"port {wanted_port} is taken; using a free one.")
        self._meters[port] = savings.Meter(port)
        self._identities[port] = identity.describe(settings)
        return loopback.origin(port)

    def _note_of_first(self, note: str) -> None:
        """Only one proxy can have the port, and the later ones are for APIs that the command may never use."""
        if not self._bases:
            self.notes.append(note)


def _differences(settings: Settings, found: Identity) -> list[str]:
    """Names the settings in which a running proxy differs, among the upstream and those that the user gave."""
    compared = settings.model_fields_set | {"upstream"}
    compared.discard("single_user")
    different = []
    for name, wanted in identity.describe(settings).items():
        if name in compared and found.get(name) != wanted:
            different.append(name)
    return sorted(different)
