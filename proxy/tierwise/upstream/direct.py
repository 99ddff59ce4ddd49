"""Upstreams that speak the client's own API: with the client's key, or with one that we hold."""

import contextlib

from yarl import URL

from tierwise.common.scope import CREDENTIAL_HEADERS
from tierwise.upstream import envelopes, urls
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.http import Http
from tierwise.upstream.redaction import Redacted
from tierwise.upstream.sigv4.signer import SIGNATURE_HEADERS, Signer
from tierwise.upstream.target import Answer, HeaderList, Target
from tierwise_core.apis.api import Api, Header

ACCOUNT_HEADERS = ("openai-organization", "openai-project", "chatgpt-account-id", "x-goog-user-project")
_OF_THE_CLIENT = {*CREDENTIAL_HEADERS, *SIGNATURE_HEADERS, *ACCOUNT_HEADERS, "cookie"}
_HARMLESS_PARAMETERS = {"alt", "api-version", "beta"}
_NO_SUCH_PATH = (404, 405)


class Direct(Target):
    """An upstream that gets the client's own path, query and key, or a new signature in place of the client's."""

    holds_key = False
    translates = False

    def __init__(self, http: Http, base: str, api: Api, signer: Signer | None = None) -> None:
        self._http = http
        self._signer = signer
        self._base = base
        self._api = api
        self.name = urls.without_query(base)

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        """If the base URL can be read in two ways and nothing is found at the first, the second is tried and kept."""
        url = self.address(path, query)
        answer = await self._post(url, headers, body)
        if answer.status not in _NO_SUCH_PATH:
            return answer
        other_url = urls.address(self._base, path, query, self._api, other_way=True)
        if other_url == url:
            return answer

        with contextlib.ExitStack() as unused:
            unused.callback(answer.close)
            other = await self._post(other_url, headers, body)
            if other.status in _NO_SUCH_PATH:  # then it is the model that was not found
                unused.pop_all()
                other.close()
                return answer
        if other.status == 200:
            self._http.read_the_other_way.add((self._base, self._api.name))
        return other

    def address(self, path: str, query: str) -> URL:
        other_way = (self._base, self._api.name) in self._http.read_the_other_way
        return urls.address(self._base, path, query, self._api, other_way)

    async def _post(self, url: URL, headers: HeaderList, body: bytes) -> Answer:
        if self._signer:
            headers = await self._signer.signed("POST", url, headers, body)
        return await self._http.post(url, headers, body)


class WithHeldKey(Direct):
    """An upstream that gets our key. The path is ours too, so that the key opens nothing but the model's routes."""

    holds_key = True

    def __init__(self, http: Http, base: str, api: Api, key: str) -> None:
        super().__init__(http, base, api)
        self._key = key

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        sent = [(name, value) for name, value in headers if name not in _OF_THE_CLIENT]
        envelope = envelopes.likely(path, {})
        sent.append(key_header(self._base, envelope, self._key))
        answer = await super().post(envelope.own_path, self._harmless_query(query), sent, body)
        return Redacted(answer, self._key)

    def _harmless_query(self, query: str) -> str:
        """Keeps the harmless parameters of a client's query, unless the route sets them itself."""
        allowed = _HARMLESS_PARAMETERS.difference(URL(self._base).query)
        kept = []
        for parameter in query.split("&"):
            name = parameter.partition("=")[0]
            if name in allowed:
                kept.append(parameter)
        return "&".join(kept)


def key_header(base: str, way: Api | Envelope, key: str) -> Header:
    """Returns the header that carries a key to an upstream. Azure has a header of its own for a bearer's key."""
    name, value = way.key_header(key)
    if name == "authorization" and _is_azure(base):
        return "api-key", key
    return name, value


def _is_azure(base: str) -> bool:
    host = URL(base).host or ""
    return host.endswith(".azure.com") or "/deployments/" in base
