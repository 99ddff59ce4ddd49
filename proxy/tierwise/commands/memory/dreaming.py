"""Sets up dreaming for a command. No client lends its key, so the key comes from the environment, and is not stored."""

import contextlib
import os
import re
import time
from collections.abc import AsyncIterator

from yarl import URL

from tierwise.archive.databases.database import Database
from tierwise.archive.tables.jobs import Jobs
from tierwise.common.catalog import Catalog, token_counter
from tierwise.common.metrics import Metrics
from tierwise.common.routes import model_behind, route_for
from tierwise.jobs.background import Background
from tierwise.jobs.side_calls import SideCalls, SideModel
from tierwise.memory.dreamer import Dreamer
from tierwise.settings import Route, Settings, SettingsError
from tierwise.upstream import envelopes, litellm_library
from tierwise.upstream.direct import Direct, WithHeldKey
from tierwise.upstream.http import Http
from tierwise.upstream.router import held_key
from tierwise.upstream.side_posts import SidePoster
from tierwise.upstream.target import Target
from tierwise.upstream.translated import Translated
from tierwise_core.apis import APIS, native_api
from tierwise_core.apis.api import Api
from tierwise_core.conversation.reader import Reader

_BEDROCK = re.compile(r"(.*\.)?bedrock-runtime[.-]")
_VERTEX = re.compile(r"aiplatform\.(\w+\.rep\.)?googleapis\.com$")
_CLOUDS_NAME = re.compile(r"^arn:|(^|\.)anthropic\.claude-|^claude-.*@")


class OnCommand:
    """What a command needs to dream without a proxy: a dreamer, its jobs, and a way to each model."""

    def __init__(self, settings: Settings, database: Database, http: Http) -> None:
        self._settings = settings
        self._http = http
        self._catalog = Catalog(settings.model_overrides)
        self.jobs = Jobs(database)
        metrics = Metrics()
        reader = Reader(token_counter())
        calls = SideCalls(settings.side_tokens_per_day, self.jobs, metrics, reader.count, time.time)
        background = Background(self.jobs, time.time)
        self.dreamer = Dreamer(settings, self.jobs, reader, calls, background, metrics, time.time)

    def side_model(self, tenant: str, model: str, api_name: str | None) -> SideModel:
        """Finds the way to a model. Raises SettingsError if a key is needed and missing."""
        route = route_for(self._settings, model)
        api = APIS[api_name] if api_name else native_api(model)
        target: Target
        if route and route.litellm:
            api = Translated.api
            target = Translated(route.litellm, model, held_key(route), self._settings.upstream_timeout)
        else:
            upstream = route.upstream if route else self._settings.upstream
            api = api_at(upstream, api, model)
            target = self._direct(upstream or api.vendor, route, api)
        poster = SidePoster(envelopes.usual(api, model), target, "", api.version_headers)
        profile = self._catalog.profile(model_behind(self._settings, model), alias=model)
        return SideModel(api, model, profile, tenant, poster)

    def _direct(self, base: str, route: Route | None, api: Api) -> Target:
        if not base:
            raise SettingsError(f"The {api.name} API has no default host: set upstream, or give the model a route.")
        is_vendor = URL(base).host == URL(api.vendor).host
        key = held_key(route) if route else None
        if key is None and (is_vendor or route is None):  # a route elsewhere is not shown the vendor's key
            key = _vendor_key(api, is_needed=is_vendor)
        if key:
            return WithHeldKey(self._http, base, api, key)
        return Direct(self._http, base, api)


@contextlib.asynccontextmanager
async def on_command(settings: Settings, database: Database) -> AsyncIterator[OnCommand]:
    http = Http(settings.upstream_timeout)
    try:
        yield OnCommand(settings, database, http)
    finally:
        await http.close()
        await litellm_library.close()


def api_at(upstream: str | None, api: Api, model: str) -> Api:
    """Returns the API in which to ask a model at an upstream, since the archive doesn't keep a conversation's host."""
    if not upstream:
        if api.vendor and _CLOUDS_NAME.search(model):
            raise SettingsError(
                f"{model} is a name at Bedrock or Vertex AI. For Bedrock, give"
                " --upstream https://bedrock-runtime.REGION.amazonaws.com; or name another model with --model."
            )
        return api
    url = URL(upstream)
    if _VERTEX.search(url.host or "") and api.name in ("anthropic", "gemini"):
        raise SettingsError(
            "This command can't call Vertex AI. Leave the dreaming to the proxy, which goes the client's way,"
            " or name another model and host with --model and --upstream."
        )
    is_invoked = api.name == "anthropic" and _BEDROCK.match(url.host or "") and "anthropic" not in url.parts
    return APIS["converse"] if is_invoked else api  # it takes the same models and keys as InvokeModel


def _vendor_key(api: Api, is_needed: bool) -> str:
    name = api.key_variable
    key = os.environ.get(name, "").strip()
    if is_needed and not key:
        raise SettingsError(f"set {name}, or name a server that needs no key with --upstream")
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{name} should hold one line of ASCII")
    return key
