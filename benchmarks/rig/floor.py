"""floor.py PORT UPSTREAM: the least that a proxy on our stack can do if it is to recognise a history."""

import contextlib
import sys
from hashlib import sha256

import aiohttp
import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_split = msgspec.json.Decoder(msgspec.defstruct("Split", [("messages", list[msgspec.Raw])])).decode


@contextlib.asynccontextmanager
async def connected(app: Starlette):
    async with aiohttp.ClientSession(sys.argv[2]) as app.state.upstream:
        yield


async def complete(request: Request) -> Response:
    body = await request.body()
    request.state.hashes = [sha256(message).digest() for message in _split(body).messages]
    headers = {"x-client": request.headers["x-client"]}
    async with request.app.state.upstream.post(request.url.path, data=body, headers=headers) as answer:
        return Response(await answer.read(), answer.status, media_type=answer.content_type)


if __name__ == "__main__":
    app = Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])], lifespan=connected)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", timeout_keep_alive=600)
