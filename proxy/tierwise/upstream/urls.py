"""Which API a path belongs to, and its address at the upstream."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import unquote

from yarl import URL

from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"

Purpose = Literal["answer", "count", "compact"]
_PREFIX = r"(?:/(?:api|openai|anthropic|backend-api|codex|v\d\w*|deployments/[^/]+))*"
_ENDPOINTS: list[tuple[re.Pattern[str], str, Purpose]] = [
    (re.compile(r".*/chat/completions/?"), "chat", "answer"),
    (re.compile(_PREFIX + r"/messages/?"), "anthropic", "answer"),
    (re.compile(_PREFIX + r"/messages/count_tokens/?"), "anthropic", "count"),
    (re.compile(_PREFIX + r"/responses/?"), "responses", "answer"),
    (re.compile(_PREFIX + r"/responses/input_tokens/?"), "responses", "count"),
    (re.compile(_PREFIX + r"/responses/compact/?"), "responses", "compact"),
]
_COMPLETE_BASE = re.compile(r"/v\d\w*(/|$)|/deployments/|/codex$")
_OUTSIDE_VERSION = re.compile(r"/(api|openai|v\d\w*)(/|$)")


class Endpoint(NamedTuple):
    api: Api
    purpose: Purpose


def endpoint(method: str, path: str) -> Endpoint | None:
    for pattern, name, purpose in _ENDPOINTS if method == "POST" else ():
        if pattern.fullmatch(path):
            return Endpoint(APIS[name], purpose)
    return None


def likely_api(path: str, headers: Mapping[str, str]) -> Api:
    """For a route that we only pass on: whose vendor it goes to, and in whose shape its errors come."""
    if found := endpoint("POST", path):
        return found.api
    is_anthropic = "anthropic-version" in headers or "x-api-key" in headers or path.startswith("/api/")
    return APIS["anthropic" if is_anthropic else "chat"]


def vendor(api: Api) -> str:
    return ANTHROPIC if api.name == "anthropic" else OPENAI


def deployment(path: str) -> str:
    """Azure names the model in the path."""
    found = re.search(r"/deployments/([^/]+)", path)
    return unquote(found[1]) if found else ""


def address(base: str, path: str, query: str) -> URL:
    """`base` is the URL that the app used before, with or without /v1; so may the app's new one be."""
    url = URL(base)
    prefix = url.raw_path.rstrip("/")
    if prefix and path.startswith(f"{prefix}/"):
        prefix = ""
    elif _COMPLETE_BASE.search(prefix) and path.startswith("/v1/"):
        path = path.removeprefix("/v1")
    elif _OUTSIDE_VERSION.match(path):
        prefix = prefix.removesuffix("/v1")
    elif not _COMPLETE_BASE.search(prefix) and any(path == api.path for api in APIS.values()):
        prefix += "/v1"
    query = "&".join(filter(None, (url.raw_query_string, query)))
    return URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=prefix + path, query_string=query, encoded=True
    )
