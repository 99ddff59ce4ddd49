"""Writing a reply to the wire, with the delays, stalls and breaks that its script asks for."""

import asyncio
import contextlib
from dataclasses import dataclass, replace

from aiohttp import web

from tierwise.simulator.apis import Turn
from tierwise.simulator.envelopes.base import Envelope, as_json
from tierwise.simulator.record import Request
from tierwise.simulator.script import Raw


@dataclass(frozen=True)
class Delivery:
    """The way back to one caller. All that is sent is also recorded in `request.response`."""

    http: web.Request
    request: Request
    resumed: asyncio.Event

    async def answer(self, envelope: Envelope, turn: Turn) -> web.StreamResponse:
        answer = turn.answer
        if answer.delay:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.resumed.wait(), answer.delay)
        if turn.body.get("stream"):
            return await self._stream(envelope, turn)
        reply = as_json(200, envelope.api.whole(turn))
        return self.respond(replace(reply, headers=answer.headers))

    def respond(self, reply: Raw) -> web.Response:
        self.request.response = reply.body
        response = web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        response.headers.setdefault("content-type", "application/json")
        return response

    def hang_up(self) -> web.Response:
        if self.http.transport:
            self.http.transport.close()
        return web.Response()  # aiohttp needs one, and finds the connection gone

    async def _stream(self, envelope: Envelope, turn: Turn) -> web.StreamResponse:
        answer = turn.answer
        headers = {"content-type": envelope.stream_type, **answer.headers}
        response = web.StreamResponse(headers=headers)
        await response.prepare(self.http)
        for sent, event in enumerate(envelope.framed(envelope.api.stream(turn))):
            if sent == answer.stall_after:
                await self.resumed.wait()
            if sent == answer.cut_after:
                return self.hang_up()
            self.request.response += event
            await response.write(event)
        return response
