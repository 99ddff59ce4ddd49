"""The real model that probes are put to."""

import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from tierwise.commands.caller import CallError
from tierwise.upstream import urls
from tierwise.upstream.http import Http, UpstreamError
from tierwise.upstream.redaction import masked
from tierwise_core.apis.api import Api

_SILENCE_SECONDS = 600


class Response(NamedTuple):
    status: int
    body: bytes


class Endpoint:
    """Posts bodies of one API to a base URL. `connected` makes one."""

    def __init__(self, http: Http, api: Api, base: str, key: str) -> None:
        self._http = http
        self._url = urls.address(base, api.path, "", api)
        self._key = key
        self._headers = [("content-type", "application/json"), *api.version_headers]
        if key:
            self._headers.append(api.key_header(key))

    async def post(self, body: bytes) -> Response:
        """Returns the response with the key masked, since some providers quote it. Raises CallError if none came."""
        try:
            answer = await self._http.post(self._url, self._headers, body)
            with contextlib.closing(answer):
                raw = await answer.read()
        except UpstreamError as error:
            raise CallError(str(error)) from None
        return Response(answer.status, masked(raw, self._key.encode()))


@contextlib.asynccontextmanager
async def connected(api: Api, base: str, key: str) -> AsyncIterator[Endpoint]:
    http = Http(_SILENCE_SECONDS)
    try:
        yield Endpoint(http, api, base, key)
    finally:
        await http.close()
