"""A request that takes no history: it and its response are relayed as they come."""

import asyncio

from tierwise.common import unsaved
from tierwise.common.errors import Rejected
from tierwise.server.client import Client, Headers
from tierwise.server.shared import Shared
from tierwise.upstream import named_models, relayed_routes
from tierwise.upstream.direct import Direct
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.http import Upload
from tierwise.upstream.target import Answer, HeaderList
from tierwise_core.common.unsaved import Unsaved


async def pass_through(shared: Shared, client: Client, envelope: Envelope) -> None:
    said = _said_aloud(shared, relayed_routes.why_unsaved(client.method, client.path))
    await pass_back(await relayed(shared, client, envelope), client, said)


async def pass_signed(shared: Shared, client: Client, envelope: Envelope, refusal: Rejected) -> None:
    """Carries a request that we can't sign again, since a gateway may not check signatures. AWS gets `refusal`."""
    try:
        answer = await relayed(shared, client, envelope)
    except Rejected:
        raise refusal from None
    if answer.status in (401, 403):
        answer.close()
        raise refusal
    await pass_back(answer, client, _said_aloud(shared, "aws_signature"))


async def relayed(shared: Shared, client: Client, envelope: Envelope, path: str = "", plain: bool = False) -> Answer:
    """Sends a request on, perhaps to another `path`. `plain` asks for a response that is not compressed."""
    model, upload = await _model_and_upload(client, has_routes=bool(shared.settings.routes))
    base = shared.router.base_to_pass_to(envelope, model, client.identifying)
    url = Direct(shared.router.http, base, envelope.api).address(path or client.path, client.query)
    headers: HeaderList = client.header_list
    if plain:
        headers = [*(each for each in headers if each[0] != "accept-encoding"), ("accept-encoding", "identity")]
    if client.signer:
        headers = await client.signer.signed(client.method, url, headers, await client.read())
    return await shared.router.http.relay(client.method, url, headers, upload)


async def pass_foreign(shared: Shared, client: Client, envelope: Envelope, received: bytes) -> None:
    """Carries a body that is in no API of ours, on a route that it shares with one."""
    target = shared.router.target(envelope, envelope.model, client.identifying, client.signer)
    said = _said_aloud(shared, relayed_routes.why_unsaved(client.method, client.path))
    answer = await target.post(client.path, client.query, client.header_list, received)
    await pass_back(answer, client, said)


def _said_aloud(shared: Shared, reason: Unsaved | None) -> Headers:
    """Announces that nothing is saved, if a user would expect savings, and returns the headers that say so."""
    if reason:
        shared.engine.parts.unsaved.announce(reason)
    return unsaved.headers(reason)


async def pass_back(answer: Answer, client: Client, said: Headers) -> None:
    try:
        with client.watched():
            await client.start(answer.status, [*answer.headers, *said])
            while chunk := await answer.chunk():
                await client.write(chunk)
            await client.write(b"", last=True)
    finally:
        answer.close()


async def refuse_websocket(shared: Shared, client: Client, envelope: Envelope) -> None:
    """Answers with 426, on which Codex falls back to HTTP at once."""
    said = _said_aloud(shared, relayed_routes.why_refused(client.path))
    error = envelope.error(426, "Tierwise doesn't carry WebSockets; use HTTP.")
    await client.respond_json(426, error.body, [*error.headers, *said])


async def _model_and_upload(client: Client, has_routes: bool) -> tuple[str, Upload]:
    """Holds a body back only if it may name a model that has a route, or has been read to check its signature."""
    model = named_models.in_path(client.path)
    if not _has_body(client):
        return model, None
    content_type = client.headers.get("content-type", "")
    if not has_routes or not named_models.may_be_in_body(client.path, content_type):
        return model, await client.read() if client.signer else client.chunks()
    received = await client.read()
    named = await asyncio.to_thread(named_models.in_body, await client.decoded(received))
    return named or model, received


def _has_body(client: Client) -> bool:
    if "transfer-encoding" in client.headers:
        return True
    return client.headers.get("content-length", "0") != "0"
