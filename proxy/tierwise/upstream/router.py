"""Which upstream serves a model, and who may spend a key that we hold."""

import os
from fnmatch import fnmatchcase

from tierwise.common.errors import Rejected
from tierwise.common.scope import Scopes
from tierwise.server.client import Client
from tierwise.settings import Route, Settings, SettingsError
from tierwise.upstream import urls
from tierwise.upstream.direct import Direct, WithHeldKey
from tierwise.upstream.http import Http
from tierwise.upstream.target import Target
from tierwise.upstream.translated import Translated
from tierwise_core.apis.api import Api


class Router:
    http: Http  # set once the event loop runs

    def __init__(self, settings: Settings, scopes: Scopes) -> None:
        self._settings, self._scopes = settings, scopes
        self._routes = [(route, held_key(route)) for route in settings.routes]

    def target(self, api: Api, model: str, client: Client) -> Target:
        """Raises Rejected if this client can't use the model's route."""
        for route, key in self._routes:
            if fnmatchcase(model, route.model):
                return self._routed(route, key, api, model, client)
        return Direct(self.http, self.fallback(api))

    def model_behind(self, model: str) -> str:
        """A route may give the client's name to another model, whose prices and rules then apply."""
        route = next((route for route, _ in self._routes if fnmatchcase(model, route.model)), None)
        return (route and route.litellm and route.litellm.model) or model

    def fallback(self, api: Api) -> str:
        return self._settings.upstream or urls.vendor(api)

    def _routed(self, route: Route, key: str | None, api: Api, model: str, client: Client) -> Target:
        if route.holds_key and self._scopes.named(client.headers) is None:
            raise Rejected(401, "This model needs a client key that the proxy's settings list under 'tenants'.")
        if route.litellm:
            if api.name != "chat":
                raise Rejected(400, "This model's route goes through litellm, which serves only /v1/chat/completions.")
            return Translated(route.litellm, model, key, self._settings.upstream_timeout)
        assert route.upstream
        return WithHeldKey(self.http, route.upstream, api, key) if key else Direct(self.http, route.upstream)


def held_key(route: Route) -> str | None:
    if route.key_env is None:
        return None
    key = os.environ.get(route.key_env, "").strip()
    # The variable goes unnamed, in case a key was pasted where its name belongs.
    where = f"the route for {route.model!r}: the variable that key_env names"
    if not key:
        raise SettingsError(f"{where} is not set; set it to the upstream's key")
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{where} should hold one line of ASCII")
    return key
