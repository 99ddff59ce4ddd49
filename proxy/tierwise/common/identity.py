"""The paths at which the commands ask a running proxy, and what it tells `tierwise run` of its settings.

The settings and the APIs are imported late, since `tierwise status` needs only the paths, and must start fast.
"""

import hashlib
from typing import TYPE_CHECKING

from yarl import URL

if TYPE_CHECKING:
    from tierwise.settings import Settings

PATH = "/_tierwise/identity"
TODAY_PATH = "/_tierwise/today"
SERVED_PATH = "/_tierwise/served"
VERTEX_PREFIX = "/via.googleapis.com"
"""May end the base URL, and means nothing to us. google-genai signs in only at one that ends in Google's domain."""


def describe(settings: "Settings") -> dict[str, object]:
    """Returns the settings that matter to a client. Addresses and paths are hashed, since a query may hold a key."""
    upstream = settings.upstream or ""
    upstream = upstream.rstrip("/").removesuffix("/v1")
    return {
        "upstream": _hashed(upstream),
        "routes": bool(settings.routes),
        "data_dir": _hashed(str(settings.data_dir.resolve())),
        "store": "memory" if settings.stores_in_memory else settings.store is not None,
        "archive_key_env": settings.archive_key_env is not None,
        "keep_days": settings.keep_days,
        "budget": settings.budget,
        "shadow": settings.shadow,
        "holdout": settings.holdout,
        "self_manage": settings.self_manage,
        "memory": settings.memory,
        "single_user": settings.single_user,
        "sigv4": settings.sigv4,
        "reaches_anthropic": reaches_anthropic(settings),
    }


def reaches_anthropic(settings: "Settings") -> bool:
    """Says whether Anthropic itself answers all requests for the Messages API, whichever model they name."""
    from tierwise_core.apis import APIS

    if settings.upstream and not is_anthropic(settings.upstream):
        return False
    # Neither litellm's routes nor the other vendors serve that API.
    vendors = {_server(api.vendor) for api in APIS.values()}
    return all(_server(route.upstream) in vendors for route in settings.routes if route.upstream)


def is_anthropic(base: str) -> bool:
    from tierwise_core.apis import APIS

    return _server(base) == _server(APIS["anthropic"].vendor)


def _server(base: str) -> tuple[str | None, int | None] | None:
    try:
        url = URL(base)
        return url.host, url.port
    except ValueError:
        return None


def _hashed(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    return hashlib.sha256(raw).hexdigest()
