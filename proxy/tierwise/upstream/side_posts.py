"""Posts a side call the way that its conversation goes, with a credential that is held in memory only."""

import asyncio
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tierwise.common.errors import SideError
from tierwise.upstream import vendors
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.framings.framing import Framing
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.target import HeaderList, Target
from tierwise_core.apis import side_requests
from tierwise_core.apis.replies import StreamOptions
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.sse import Event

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
    framing: Framing | None  # if it is a stream


@dataclass(frozen=True)
class SidePoster:
    """An `ask_model` over HTTP. It raises SideError if no answer comes."""

    envelope: Envelope
    target: Target
    query: str = field(repr=False)
    headers: HeaderList = field(repr=False)  # as the client's request had them
    fields: Json = field(default_factory=dict)  # that the host wants in every body

    @property
    def spends_subscription(self) -> bool:
        if self.target.holds_key:
            return False
        return vendors.is_subscription(self.target.name, self.envelope.path, dict(self.headers))

    async def __call__(self, body: bytes) -> bytes:
        request = self.envelope.side_request(object_in(body)) | self.fields
        try:
            async with asyncio.timeout(_TIMEOUT):
                response = await self._post_and_mend(request)
        except UpstreamError as error:
            raise SideError(str(error)) from None
        except TimeoutError:
            raise SideError(f"the model took more than {_TIMEOUT} seconds") from None
        if response.status != 200:
            raise SideError(f"the upstream answered with status {response.status}")
        if response.framing:
            return self._assembled(response.raw, response.framing)
        return dumps(self.envelope.opened_reply(response.raw))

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
        answer = await self.target.post(self.envelope.path, self.query, headers, self.envelope.sealed(dumps(request)))
        try:
            streams = self.envelope.streams or request.get("stream") is True
            return _Response(answer.status, await answer.read(), self.envelope.framing_of(answer, streams))
        finally:
            answer.close()

    def _assembled(self, raw: bytes, framing: Framing) -> bytes:
        stream = self.envelope.api.stream(StreamOptions())
        reader = framing.reader()
        for event in [*reader.feed(raw), Event(reader.rest())]:
            stream.feed(event)
        if stream.error or not stream.is_complete:
            raise SideError("the upstream's stream broke off")
        return dumps(stream.reply)
