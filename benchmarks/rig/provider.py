"""provider.py PORT: a model's server that never parses a request, so that its own time hardly counts.

Request headers say what to answer:

x-client  any value; a request without it is a side call, and gets filler for a summary
x-answer  an index into the messages last sent to PUT /script
x-reply   the same, of whole replies in any API
x-chain-bytes  the size of the prompt, if the request goes on from a stored response
x-events  stream this many events, each holding the time at which it left
x-hold    after the first event, wait for POST /release
"""

import asyncio
import contextlib
import sys
import time

from aiohttp import web
from msgspec import json

EVENT_SECONDS = 0.002
_OK = {"role": "assistant", "content": "ok"}
_SUMMARY = {"role": "assistant", "content": " ".join(f"Step {n} read a module and ran its tests." for n in range(60))}


def _reply(kind: str, choices: list[dict], **more: object) -> bytes:
    fields = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "gpt-5.4", "choices": choices}
    return json.encode(fields | more)


def _event(delta: dict | None, finish: str | None = None, **more: object) -> bytes:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return b"data: %b\n\n" % _reply("chat.completion.chunk", choices, **more)


class Provider:
    def __init__(self) -> None:
        self.script: list[dict] = []
        self.released = asyncio.Event()
        self.streams = 0

    async def complete(self, request: web.Request) -> web.StreamResponse:
        tokens, headers = len(await request.read()) // 4, request.headers
        if "x-reply" in headers:
            return await self._scripted(request)
        usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
        usage["prompt_tokens_details"] = {"cached_tokens": tokens * 9 // 10}
        if "x-events" in headers:
            return await self._stream(request, usage)
        message = _OK if "x-client" in headers else _SUMMARY
        if "x-answer" in headers:
            message = self.script[int(headers["x-answer"])]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return web.Response(body=_reply("chat.completion", [choice], usage=usage), content_type="application/json")

    async def _scripted(self, request: web.Request) -> web.Response:
        body = await request.read()
        size = int(request.headers["x-chain-bytes"]) if b"previous_response_id" in body[:100] else len(body)
        tokens = size // 4
        reply = json.encode(self.script[int(request.headers["x-reply"])])
        for name, count in {"prompt": tokens, "cached": tokens - tokens // 10, "fresh": tokens // 10}.items():
            reply = reply.replace(f'"<<{name}>>"'.encode(), b"%d" % count)
        return web.Response(body=reply, content_type="application/json")

    async def _stream(self, request: web.Request, usage: dict) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        self.streams += 1
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await response.write(_event({"role": "assistant", "content": ""}))
            if "x-hold" in request.headers:
                await self.released.wait()
            for _ in range(int(request.headers["x-events"])):
                await asyncio.sleep(EVENT_SECONDS)
                await response.write(_event({"content": f"@{time.monotonic():.6f}"}))
            await response.write_eof(_event({}, "stop") + _event(None, usage=usage) + b"data: [DONE]\n\n")
        self.streams -= 1
        return response

    async def count_streams(self, _: web.Request) -> web.Response:
        return web.Response(text=str(self.streams))

    async def set_script(self, request: web.Request) -> web.Response:
        self.script = json.decode(await request.read())
        return web.Response()

    async def release(self, _: web.Request) -> web.Response:
        self.released.set()
        return web.Response()


if __name__ == "__main__":
    provider, app = Provider(), web.Application(client_max_size=2**30)
    app.router.add_put("/script", provider.set_script)
    app.router.add_post("/release", provider.release)
    app.router.add_get("/streams", provider.count_streams)
    app.router.add_post("/{path:.*}", provider.complete)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=2048, access_log=None, shutdown_timeout=0.1)
