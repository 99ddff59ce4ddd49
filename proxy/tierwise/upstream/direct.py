"""Upstreams that speak the client's own API: with the client's key, or with one that we hold."""

import re

from yarl import URL

from tierwise.common.scope import CREDENTIAL_HEADERS
from tierwise.upstream import urls
from tierwise.upstream.http import Http
from tierwise.upstream.redaction import Redacted
from tierwise.upstream.target import Answer, HeaderList, Target
from tierwise_core.apis.api import Api

_OF_THE_ACCOUNT = {*CREDENTIAL_HEADERS, "cookie", "openai-organization", "openai-project", "chatgpt-account-id"}
_HARMLESS_PARAMETERS = ("api-version", "beta")
_SUBROUTE = re.compile(r"/(count_tokens|input_tokens|compact)(?=/?$)")


class Direct(Target):
    translates = False

    def __init__(self, http: Http, base: str) -> None:
        self._http, self._base = http, base
        self.name = base.partition("?")[0]

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        return await self._http.post(urls.address(self._base, path, query), headers, body)


class WithHeldKey(Direct):
    """The path is ours, not the client's, so that the key opens nothing but the model's own routes."""

    def __init__(self, http: Http, base: str, api: Api, key: str) -> None:
        super().__init__(http, base)
        self._api, self._key = api, key

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        subroute = _SUBROUTE.search(path)
        path = "/v1" + self._api.path + (subroute[0] if subroute else "")
        allowed = set(_HARMLESS_PARAMETERS) - set(URL(self._base).query)
        query = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] in allowed)
        kept = [(name, value) for name, value in headers if name not in _OF_THE_ACCOUNT]
        answer = await super().post(path, query, [*kept, key_header(self._base, self._api, self._key)], body)
        return Redacted(answer, self._key)


def key_header(base: str, api: Api, key: str) -> tuple[str, str]:
    if api.name == "anthropic":
        return "x-api-key", key
    is_azure = (URL(base).host or "").endswith(".azure.com") or urls.deployment(base)
    return ("api-key", key) if is_azure else ("authorization", f"Bearer {key}")
