"""Which upstream serves a model, and who may spend a key that we hold."""

import os
from collections.abc import Mapping

from tierwise.common.errors import Rejected
from tierwise.common.routes import route_for
from tierwise.common.scope import Scopes
from tierwise.settings import Route, Settings, SettingsError
from tierwise.upstream.direct import Direct, WithHeldKey
from tierwise.upstream.http import Http
from tierwise.upstream.target import Target
from tierwise.upstream.translated import Translated
from tierwise_core.apis.api import Api


class Router:
    http: Http  # set once the event loop runs

    def __init__(self, settings: Settings, scopes: Scopes) -> None:
        self._settings = settings
        self._scopes = scopes
        self._keys = {route.key_env: held_key(route) for route in settings.routes}

    def target(self, api: Api, model: str, headers: Mapping[str, str]) -> Target:
        """Finds the way to a model, and raises Rejected if a client with these headers can't use it."""
        route = route_for(self._settings, model)
        if route is None:
            return Direct(self.http, self.fallback(api))
        if route.holds_key and self._scopes.named(headers) is None:
            raise Rejected(401, "This model needs a client key that the proxy's settings list under 'tenants'.")

        key = self._keys[route.key_env]
        if route.litellm:
            if api is not Translated.api:
                raise Rejected(400, "This model's route goes through litellm, which serves only /v1/chat/completions.")
            return Translated(route.litellm, model, key, self._settings.upstream_timeout)
        assert route.upstream
        if key:
            return WithHeldKey(self.http, route.upstream, api, key)
        return Direct(self.http, route.upstream)

    def fallback(self, api: Api) -> str:
        """The base URL for what no route takes."""
        return self._settings.upstream or api.vendor


def held_key(route: Route) -> str | None:
    """Reads the key that a route names from the environment."""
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
