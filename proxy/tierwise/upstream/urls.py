"""The address at the upstream for a client's path."""

import re

from yarl import URL

from tierwise_core.apis import APIS, DEFAULT_API
from tierwise_core.apis.api import Api

_ENDS_IN_VERSION = re.compile(r"/v\d\w*$")
_KNOWN_AS_COMPLETE = re.compile(r"/v\d\w*(/|$)|/deployments/|/(codex|serving-endpoints)$")
_ROOTS = ("", "/api", "/openai")  # of a server that has its /v1 below them
_OUTSIDE_VERSION = re.compile(r"/(api|openai|v\d\w*)(/|$)")  # a path that starts at the server's root
_API_PATHS = {api.path for api in APIS.values()}


def without_query(base: str) -> str:
    """Returns a base URL in a form that is safe to show, since a query can hold a key."""
    return base.partition("?")[0]


def are_same(base: str, other: str) -> bool:
    return base.rstrip("/").removesuffix("/v1") == other.rstrip("/").removesuffix("/v1")


def address(base: str, path: str, query: str, api: Api = DEFAULT_API, other_way: bool = False) -> URL:
    """Returns the URL at the upstream for the path and query that a client sent to us.

    Some base URLs don't show whether /v1 follows them. `other_way` gives the less likely reading of those.
    """
    url = URL(base)
    base_path = url.raw_path.rstrip("/")
    queries = [part for part in (url.raw_query_string, query) if part]
    return URL.build(
        scheme=url.scheme,
        authority=url.raw_authority,
        path=_joined_path(base_path, path, _is_complete(base_path, api, other_way)),
        query_string="&".join(queries),
        encoded=True,
    )


def _joined_path(base: str, path: str, is_complete: bool) -> str:
    """Joins two paths so that the version stands once. The app's old base URL and its new one may each have /v1."""
    if base and path.startswith(f"{base}/"):
        return path
    if is_complete and path.startswith("/v1/"):
        return base + path.removeprefix("/v1")
    if _OUTSIDE_VERSION.match(path):
        return base.removesuffix("/v1") + path
    if not is_complete and path in _API_PATHS:
        return f"{base}/v1{path}"
    return base + path


def _is_complete(base: str, api: Api, other_way: bool) -> bool:
    """Says whether an API's path comes straight after this base, with no /v1 between."""
    if base in _ROOTS:
        return False
    if _ENDS_IN_VERSION.search(base):
        return True
    is_likely = not api.sdk_adds_version and _KNOWN_AS_COMPLETE.search(base) is not None
    return is_likely != other_way
