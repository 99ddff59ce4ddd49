"""Choosing the service's proxies, as the clients ask for them."""

import socket

from pydantic import TypeAdapter, ValidationError

from tierwise.commands.launch import loopback
from tierwise.commands.service import environment
from tierwise.commands.service.record import ServiceError, Way
from tierwise.common import identity
from tierwise.settings import HttpUrl, Settings

_LAST_PORT = 65535


class Ways:
    """A port keeps its upstream from one install to the next, since a running client keeps the port."""

    def __init__(self, settings: Settings, earlier: list[Way]) -> None:
        self.settings = settings
        self._earlier = earlier
        self.all = [Way(settings.port)]
        if any(way.port == settings.port for way in earlier[1:]):
            raise ServiceError(f"port {settings.port} serves another upstream's clients. Choose another with --port")

    def via(self, base: str | None) -> str:
        return self._origin(base, is_straight=False)

    def straight_to(self, base: str | None) -> str:
        return self._origin(base, is_straight=bool(self.settings.upstream or self.settings.routes))

    def reaches_anthropic(self, proxied: str) -> bool:
        [way] = [way for way in self.all if way.port == loopback.port_in(proxied)]
        return identity.reaches_anthropic(environment.of_way(way, self.settings))

    def _origin(self, base: str | None, is_straight: bool) -> str:
        if base:
            self._check(base)
        wanted = (base, is_straight)
        way = next((way for way in self.all if (way.upstream, way.is_straight) == wanted), None)
        if way is None:
            kept = next((way for way in self._earlier if (way.upstream, way.is_straight) == wanted), None)
            way = kept or Way(self._new_port(base), base, is_straight)
            self.all.append(way)
        return loopback.origin(way.port)

    def _check(self, base: str) -> None:
        if environment.may_hold_secret(base):
            raise ServiceError("its base URL has a query or a user name, which may be a secret. Use `tierwise run`")
        try:
            TypeAdapter(HttpUrl).validate_python(base)
        except ValidationError:
            raise ServiceError("its base URL is no http:// or https:// URL") from None
        port = loopback.port_in(base)
        if port in self._ports():
            raise ServiceError(f"it points at the service's port {port} already, by a setting of your own")
        if port and loopback.identity(port):
            raise ServiceError(f"it goes through another Tierwise already, on port {port}")

    def _ports(self) -> set[int]:
        return {way.port for way in self.all + self._earlier}

    def _new_port(self, base: str | None) -> int:
        """Passes over a local upstream's own port, which is free while that server is down."""
        taken = self._ports() | {loopback.port_in(each) for each in (base, *(way.upstream for way in self.all))}
        for port in range(self.settings.port + 1, _LAST_PORT + 1):
            if port not in taken and is_free(port):
                return port
        raise ServiceError(f"no port above {self.settings.port} is free for its upstream")


def is_free(port: int) -> bool:
    try:
        socket.create_server((loopback.HOST, port)).close()
    except OSError:
        return False
    return True
