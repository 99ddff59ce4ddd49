"""Posts a side call the way that its conversation goes, with a credential that is held in memory only."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from tierwise.common.errors import Rejected, SideError
from tierwise.common.scope import CREDENTIAL_HEADERS
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.target import HeaderList, Target
from tierwise_core.apis.api import Api
from tierwise_core.apis.refusals import without_refused_fields
from tierwise_core.apis.replies import StreamOptions
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.sse import EventReader

_PROVIDER_HEADERS = frozenset(
    {
        *CREDENTIAL_HEADERS,
        "anthropic-version",
        "anthropic-beta",
        "openai-organization",
        "openai-project",
        "openai-beta",
        "chatgpt-account-id",
    }
)
_TIMEOUT = 120  # seconds


class _Response(NamedTuple):
    status: int
    raw: bytes
    is_stream: bool


@dataclass(frozen=True)
class SidePoster:
    """An `ask_model` over HTTP. It raises SideError if no answer comes."""

    api: Api
    find_target: Callable[[], Target]  # called late, since few requests lead to a side call
    path: str
    query: str
    headers: HeaderList
    streams: bool = False  # some backends take only streams, and the client's request shows what works

    async def __call__(self, body: bytes) -> bytes:
        request = object_in(body)
        if self.streams:
            request |= {"stream": True} | self.api.usage_option(None)
        try:
            async with asyncio.timeout(_TIMEOUT):
                response = await self._post_and_mend(request)
        except (Rejected, UpstreamError) as error:
            raise SideError(str(error)) from None
        except TimeoutError:
            raise SideError(f"the model took more than {_TIMEOUT} seconds") from None
        if response.status != 200:
            raise SideError(f"the upstream answered with status {response.status}")
        return self._assembled(response.raw) if response.is_stream else response.raw

    async def _post_and_mend(self, request: Json) -> _Response:
        """Posts once more if the server refuses a field that the call can do without."""
        response = await self._post(request)
        if response.status not in (400, 422):
            return response
        mended = without_refused_fields(request, response.raw)
        return response if mended == request else await self._post(mended)

    async def _post(self, request: Json) -> _Response:
        headers = [*self.headers, ("content-type", "application/json")]
        answer = await self.find_target().post(self.path, self.query, headers, dumps(request))
        try:
            is_stream = answer.is_stream or (self.streams and not answer.is_json)
            return _Response(answer.status, await answer.read(), is_stream)
        finally:
            answer.close()

    def _assembled(self, events: bytes) -> bytes:
        stream = self.api.stream(StreamOptions())
        for event in EventReader().feed(events + b"\n\n"):
            stream.feed(event)
        if stream.error or not stream.is_complete:
            raise SideError("the upstream's stream broke off")
        return dumps(stream.reply)


def provider_headers(headers: HeaderList) -> HeaderList:
    """Keeps those of a client's headers that say who calls the provider, and in which version of its API."""
    return [(name, value) for name, value in headers if name in _PROVIDER_HEADERS]


def path_for(model: str, path: str) -> str:
    """Puts another model in a path that names one, as Azure's do."""
    return re.sub("/deployments/[^/]+", f"/deployments/{quote(model, safe='')}", path)
