"""Posts a side call the way that its conversation goes, with a credential that is held in memory only."""

import asyncio
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from tierwise.common.errors import SideError
from tierwise.upstream import vendors
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.target import HeaderList, Target
from tierwise_core.apis import side_requests
from tierwise_core.apis.api import Api
from tierwise_core.apis.replies import StreamOptions
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.sse import EventReader

# Any other header may be one that a gateway needs, so only these are left out.
_OF_ONE_REQUEST = re.compile(
    r"(request|correlation|call|invocation|interaction)[-_]?(id|class)|idempoten|nonce|cache-key|retry-count"
    r"|-turn-(state|metadata|id)"
    r"|^trace(parent|state)$|-trace(-|$)|^(x-)?b3(-|$)|^x-datadog-"  # its place in a trace
    r"|^content-|-content-(sha|md5|length)|digest$|^signature|responses-lite"  # its body
    r"|^accept$|^prefer$|^if-|^x-stainless-(helper|raw|timeout|read-timeout)"  # the answer that it wants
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
    target: Target
    path: str
    query: str = field(repr=False)
    headers: HeaderList = field(repr=False)  # as the client's request had them
    streams: bool = False  # some backends take only streams, and the client's request shows what works

    @property
    def spends_subscription(self) -> bool:
        return not self.target.holds_key and vendors.is_subscription(self.target.name, self.path, dict(self.headers))

    async def __call__(self, body: bytes) -> bytes:
        request = object_in(body)
        if self.streams:
            request |= {"stream": True} | self.api.usage_option(None)
        try:
            async with asyncio.timeout(_TIMEOUT):
                response = await self._post_and_mend(request)
        except UpstreamError as error:
            raise SideError(str(error)) from None
        except TimeoutError:
            raise SideError(f"the model took more than {_TIMEOUT} seconds") from None
        if response.status != 200:
            raise SideError(f"the upstream answered with status {response.status}")
        return self._assembled(response.raw) if response.is_stream else response.raw

    async def _post_and_mend(self, request: Json) -> _Response:
        """Posts again while a refusal can be mended. That ends, since each of the few remedies works only once."""
        response = await self._post(request)
        if response.status not in (400, 422):
            return response
        mended = side_requests.mended(request, response.raw)
        return response if mended == request else await self._post_and_mend(mended)

    async def _post(self, request: Json) -> _Response:
        headers = [(name, value) for name, value in self.headers if not _OF_ONE_REQUEST.search(name)]
        headers.append(("content-type", "application/json"))
        answer = await self.target.post(self.path, self.query, headers, dumps(request))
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


def path_for(model: str, path: str) -> str:
    """Puts another model in a path that names one, as Azure's do."""
    return re.sub("/deployments/[^/]+", f"/deployments/{quote(model, safe='')}", path)
