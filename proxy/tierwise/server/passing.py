"""A request that takes no history: it and its response are relayed as they come."""

import asyncio

from tierwise.common import unsaved
from tierwise.server.client import Client
from tierwise.server.shared import Shared
from tierwise.upstream import named_models, relayed_routes
from tierwise.upstream.direct import Direct
from tierwise.upstream.http import Upload
from tierwise_core.apis.api import Api


async def pass_through(shared: Shared, client: Client, api: Api) -> None:
    model, upload = await _model_and_upload(client, has_routes=bool(shared.settings.routes))
    base = shared.router.base_to_pass_to(api, model, client.path, client.identifying)
    url = Direct(shared.router.http, base, api).address(client.path, client.query)
    reason = relayed_routes.why_unsaved(client.method, client.path)
    if reason:
        shared.engine.parts.unsaved.announce(reason)
    answer = await shared.router.http.relay(client.method, url, client.header_list, upload)
    try:
        with client.watched():
            await client.start(answer.status, [*answer.headers, *unsaved.headers(reason)])
            while chunk := await answer.chunk():
                await client.write(chunk)
            await client.write(b"", last=True)
    finally:
        answer.close()


async def refuse_websocket(shared: Shared, client: Client, api: Api) -> None:
    """Answers with 426, on which Codex falls back to HTTP at once."""
    reason = relayed_routes.why_refused(client.path)
    shared.engine.parts.unsaved.announce(reason)
    error = api.error(426, "Tierwise doesn't carry WebSockets; use HTTP.")
    await client.respond_json(426, error, unsaved.headers(reason))


async def _model_and_upload(client: Client, has_routes: bool) -> tuple[str, Upload]:
    """Holds a body back only if it may name a model that has a route."""
    model = named_models.in_path(client.path)
    if not _has_body(client):
        return model, None
    content_type = client.headers.get("content-type", "")
    if not has_routes or not named_models.may_be_in_body(client.path, content_type):
        return model, client.chunks()
    received = await client.read()
    named = await asyncio.to_thread(named_models.in_body, await client.decoded(received))
    return named or model, received


def _has_body(client: Client) -> bool:
    if "transfer-encoding" in client.headers:
        return True
    return client.headers.get("content-length", "0") != "0"
