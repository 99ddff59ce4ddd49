"""The ASGI app: our own few routes, the three model APIs, and everything else passed through."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tierwise.archive.database import StoreError
from tierwise.common.errors import Rejected
from tierwise.engine.services import Services
from tierwise.server.admin import site
from tierwise.server.client import Client, ClientLeft
from tierwise.server.exchange import Exchange
from tierwise.server.relay import pass_through
from tierwise.settings import Settings
from tierwise.upstream import urls
from tierwise.upstream.http import UpstreamError

log = logging.getLogger("tierwise")

_OWN_PATHS = ("/metrics", "/healthz", "/readyz")


def create_app(settings: Settings, clock: Callable[[], float] = time.time, *, private: bool = False) -> ASGIApp:
    """A private proxy ends with the command that it was started for, so no other should come to rely on it."""
    services = Services(settings, clock)
    own = _own_routes(services, private)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _OWN_PATHS or scope["path"].startswith(site.PREFIX):
            await own(scope, receive, send)
        else:
            await _proxy(services, Client(scope, receive, send))

    return app


async def _proxy(services: Services, client: Client) -> None:
    endpoint = urls.endpoint(client.method, client.path)
    api = endpoint.api if endpoint else urls.likely_api(client.path, client.headers)
    try:
        if client.headers.get("upgrade", "").lower() == "websocket":
            raise Rejected(426, "Tierwise doesn't carry WebSockets; use HTTP.")  # on 426, Codex falls back at once
        if endpoint:
            await Exchange(services, client, endpoint).run()
        else:
            await pass_through(services.http, services.router.fallback(api), client)
    except (Rejected, UpstreamError) as error:
        log.warning("%d: %r", error.status, str(error))
        if not client.started:
            await client.respond_json(error.status, api.error(error.status, str(error)))
    except ClientLeft:
        pass


def _own_routes(services: Services, private: bool) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        await services.start()
        yield
        await services.stop()

    async def metrics(_: Request) -> Response:
        with contextlib.suppress(StoreError, OSError):
            services.metrics.archive_bytes.set(await asyncio.to_thread(services.database.size))
        return Response(services.metrics.page(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def healthy(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    def ready(_: Request) -> Response:
        try:
            with services.database.write() as db:
                db.execute("INSERT INTO claims VALUES ('ready', 0)")  # only a real write finds that the disk is full
                db.execute("DELETE FROM claims WHERE name = 'ready'")
        except StoreError:
            return PlainTextResponse("the archive is unavailable; requests fail open\n", 503)
        return PlainTextResponse("ok\n")

    routes = [Route("/metrics", metrics), Route("/healthz", healthy), Route("/readyz", ready)]
    return Starlette(routes=[*routes, Mount(site.PREFIX, site.site(services, private))], lifespan=lifespan)
