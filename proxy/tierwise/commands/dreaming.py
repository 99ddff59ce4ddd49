"""Dreaming for the operator. No client lends its key, so the key comes from the environment, and stays in memory."""

import contextlib
import os
import time
from collections.abc import AsyncIterator
from fnmatch import fnmatchcase

from yarl import URL

from tierwise.archive.database import Database
from tierwise.archive.jobs import Jobs
from tierwise.common.catalog import Catalog, token_counter
from tierwise.common.metrics import Metrics
from tierwise.common.scope import Scopes
from tierwise.jobs.background import Background
from tierwise.jobs.side_calls import Line, SideCalls
from tierwise.memory.dreamer import Dreamer
from tierwise.settings import Settings, SettingsError
from tierwise.upstream import litellm_library, urls
from tierwise.upstream.direct import Direct, WithHeldKey
from tierwise.upstream.http import Http
from tierwise.upstream.router import Router, held_key
from tierwise.upstream.target import Target
from tierwise.upstream.translated import Translated
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.conversation.reader import Reader


class OnCommand:
    def __init__(self, settings: Settings, database: Database, http: Http) -> None:
        self._settings, self._http, self._catalog = settings, http, Catalog(settings.model_overrides)
        self.jobs, metrics, reader = Jobs(database), Metrics(), Reader(token_counter())
        # Without routes, so that only the key of the one in use need be set.
        router = Router(settings.model_copy(update={"routes": []}), Scopes(settings, database.secret))
        calls = SideCalls(settings, router, self._catalog, self.jobs, metrics, reader.count, time.time)
        self.dreamer = Dreamer(settings, self.jobs, reader, calls, Background(self.jobs, time.time), metrics, time.time)

    def line(self, tenant: str, model: str, api_name: str | None) -> Line:
        """Raises SettingsError if a key is needed and missing."""
        route = next((route for route in self._settings.routes if fnmatchcase(model, route.model)), None)
        api = APIS[api_name or ("anthropic" if model.startswith("claude") else "chat")]
        key, behind = held_key(route) if route else None, model
        target: Target
        if route and route.litellm:
            api, behind = APIS["chat"], route.litellm.model or model
            target = Translated(route.litellm, model, key, self._settings.upstream_timeout)
        else:
            base = (route.upstream if route else self._settings.upstream) or urls.vendor(api)
            is_vendor = URL(base).host == URL(urls.vendor(api)).host
            if key is None and (is_vendor or route is None):  # a route elsewhere is not shown the vendor's key
                key = _vendor_key(api, is_needed=is_vendor)
            target = WithHeldKey(self._http, base, api, key) if key else Direct(self._http, base)
        headers = [("content-type", "application/json")]
        headers += [("anthropic-version", "2023-06-01")] if api.name == "anthropic" else []
        return Line(api, model, self._catalog.profile(behind), target, f"/v1{api.path}", "", headers, False, tenant)


@contextlib.asynccontextmanager
async def on_command(settings: Settings, database: Database) -> AsyncIterator[OnCommand]:
    http = Http(settings.upstream_timeout)
    try:
        yield OnCommand(settings, database, http)
    finally:
        await http.close()
        await litellm_library.close()


def _vendor_key(api: Api, is_needed: bool) -> str:
    name = "ANTHROPIC_API_KEY" if api.name == "anthropic" else "OPENAI_API_KEY"
    key = os.environ.get(name, "").strip()
    if is_needed and not key:
        raise SettingsError(f"set {name}, or name a server that needs no key with --upstream")
    if not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{name} should hold one line of ASCII")
    return key
