"""The real model that probes are put to."""

import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from tierwise.commands.caller import CallError
from tierwise.upstream import urls
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.http import Http, UpstreamError
from tierwise.upstream.redaction import masked
from tierwise_core.common.exact_json import dumps, split

_SILENCE_SECONDS = 600


class Response(NamedTuple):
    status: int
    body: bytes


class Endpoint:
    """Posts bodies of one API to a base URL. `connected` makes one."""

    def __init__(self, http: Http, envelope: Envelope, base: str, key: str) -> None:
        api = envelope.api
        self._envelope = envelope
        self._http = http
        self._url = urls.address(base, api.path or envelope.path, "", api)
        self._key = key
        self._headers = [("content-type", "application/json"), *api.version_headers]
        if key:
            self._headers.append(envelope.key_header(key))

    async def post(self, body: bytes) -> Response:
        """Returns the response with the key masked, since some providers quote it. Raises CallError if none came."""
        request = self._envelope.side_request(split(body))
        try:
            answer = await self._http.post(self._url, self._headers, dumps(request))
            with contextlib.closing(answer):
                raw = await answer.read()
        except UpstreamError as error:
            raise CallError(str(error)) from None
        return Response(answer.status, masked(raw, self._key.encode()))


@contextlib.asynccontextmanager
async def connected(envelope: Envelope, base: str, key: str) -> AsyncIterator[Endpoint]:
    http = Http(_SILENCE_SECONDS)
    try:
        yield Endpoint(http, envelope, base, key)
    finally:
        await http.close()
