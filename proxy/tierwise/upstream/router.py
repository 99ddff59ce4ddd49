"""Which upstream serves a model, and who may spend a key that we hold."""

import os
from collections.abc import Mapping

from tierwise.common.errors import Rejected
from tierwise.common.routes import route_for
from tierwise.common.scope import Scopes
from tierwise.settings import Route, Settings, SettingsError
from tierwise.upstream import urls, vendors
from tierwise.upstream.direct import Direct, WithHeldKey
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.http import Http
from tierwise.upstream.sigv4 import claims
from tierwise.upstream.sigv4.signer import Signer
from tierwise.upstream.target import Target
from tierwise.upstream.translated import Translated

_TO_BEDROCK = "Start Tierwise with --upstream https://bedrock-runtime.REGION.amazonaws.com."


class Router:
    http: Http  # set once the event loop runs

    def __init__(self, settings: Settings, scopes: Scopes) -> None:
        self._settings = settings
        self._scopes = scopes
        self._keys = {route.key_env: held_key(route) for route in settings.routes}

    def target(
        self, envelope: Envelope, model: str, headers: Mapping[str, str], signer: Signer | None = None
    ) -> Target:
        """Finds the way to a model, and raises Rejected if a client with these headers can't use it."""
        api = envelope.api
        route = route_for(self._settings, model)
        if route is None:
            return Direct(self.http, self._fallback(envelope, headers), api, signer)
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
        return Direct(self.http, route.upstream, api, signer)

    def base_to_pass_to(self, envelope: Envelope, model: str, headers: Mapping[str, str]) -> str:
        """Finds the base URL for a request that we only pass on, with its client's key. It may name no model."""
        route = route_for(self._settings, model)
        if route and route.upstream and not route.holds_key:
            return route.upstream
        usual = self._settings.upstream or envelope.api.vendor
        if route and model and not urls.are_same(route.upstream or "", usual):
            raise Rejected(400, "This model's route holds a key, which serves only requests with a history.")
        could_be_routed = not model and self._settings.routes and vendors.has_unknown_key(headers)
        if could_be_routed and not self._settings.upstream:
            raise vendors.doubt(usual, "it names no model, and its key may be for one of the routes")
        return self._fallback(envelope, headers)

    def _fallback(self, envelope: Envelope, headers: Mapping[str, str]) -> str:
        """Returns the base URL for what no route takes. We never sign for a host that is only our guess."""
        if not self._settings.upstream and claims.is_signed(headers):
            raise Rejected(400, f"A request with an AWS signature is sent only where the settings say. {_TO_BEDROCK}")
        return self._settings.upstream or envelope.default_upstream(headers)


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
