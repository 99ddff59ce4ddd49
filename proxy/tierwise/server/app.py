"""The ASGI app: our own few routes, the model APIs, and everything else passed through."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import Receive, Scope, Send

from tierwise.archive.databases.database import StoreError
from tierwise.common.errors import Rejected
from tierwise.server.admin import site
from tierwise.server.client import Client, ClientLeft
from tierwise.server.exchange import exchange
from tierwise.server.passing import pass_signed, pass_through, refuse_websocket
from tierwise.server.report.record import Record
from tierwise.server.shared import Shared
from tierwise.server.stored_responses import named_response, serve_stored
from tierwise.settings import Settings
from tierwise.upstream import envelopes
from tierwise.upstream.http import UpstreamError

_OWN_PATHS = ("/metrics", "/healthz", "/readyz")


class App:
    def __init__(self, shared: Shared, private: bool) -> None:
        self.engine = shared.engine
        self._shared = shared
        self._own = _own_routes(shared, private)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _is_own(scope["path"]):
            await self._own(scope, receive, send)
        else:
            client = Client(scope, receive, send)
            with self._shared.reporter.recording(client) as record:
                await _proxy(self._shared, client, record)


def create_app(
    settings: Settings, clock: Callable[[], float] = time.time, *, private: bool = False, may_trace: bool = True
) -> App:
    """Builds the app. A private one ends with the command that it was started for, so no other may rely on it."""
    shared = Shared(settings, clock)
    if may_trace:
        shared.reporter.start_tracing()
    return App(shared, private)


def _is_own(path: str) -> bool:
    return path in _OWN_PATHS or path.startswith(site.PREFIX)


async def _proxy(shared: Shared, client: Client, record: Record) -> None:
    found = envelopes.at(client.path, client.query) if client.method == "POST" else None
    envelope = found or envelopes.likely(client.path, client.headers)
    try:
        if client.headers.get("upgrade", "").lower() == "websocket":
            await refuse_websocket(shared, client, envelope)
            return
        refusal = shared.signatures.refusal(client)
        if refusal:
            await pass_signed(shared, client, envelope, refusal)
            return
        client.signer = await shared.signatures.check(client)
        if found:
            await exchange(shared, client, envelope, record)
        elif response_id := named_response(client):
            await serve_stored(shared, client, envelope, response_id)
        else:
            await pass_through(shared, client, envelope)
    except (Rejected, UpstreamError) as error:
        record.error = error.with_traceback(None)  # its frames hold the record, which would make a cycle
        if not client.started:
            await client.respond_json(error.status, *envelope.error(error.status, str(error)))
    except ClientLeft:
        record.client_left = True


def _own_routes(shared: Shared, private: bool) -> Starlette:
    parts = shared.engine.parts

    async def metrics(_: Request) -> Response:
        shared.measuring.refresh()
        with contextlib.suppress(StoreError, OSError):
            parts.metrics.archive_bytes.set(await asyncio.to_thread(parts.database.size))
        return Response(parts.metrics.page(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def healthy(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    def ready(_: Request) -> Response:
        try:
            with parts.database.write() as db:
                db.execute("INSERT INTO claims VALUES ('ready', 0)")  # only a real write finds that the disk is full
                db.execute("DELETE FROM claims WHERE name = 'ready'")
        except StoreError:
            return PlainTextResponse("the archive is unavailable; requests fail open\n", 503)
        return PlainTextResponse("ok\n")

    routes = [
        Route("/metrics", metrics),
        Route("/healthz", healthy),
        Route("/readyz", ready),
        Mount(site.PREFIX, site.site(parts, shared.reporter.served, private)),
    ]
    return Starlette(routes=routes, lifespan=lambda _: shared.running())
