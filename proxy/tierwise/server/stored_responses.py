"""GET and DELETE of a stored response, which the provider may hold in another form or under another id."""

import contextlib
import re
from urllib.parse import parse_qs, quote, unquote

from tierwise.server.client import Client
from tierwise.server.passing import pass_back, pass_through, relayed
from tierwise.server.shared import Shared
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise_core.apis.responses import stored
from tierwise_core.common.exact_json import dumps, object_in

_ONE_RESPONSE = re.compile(r"/responses/([^/]+)/?$")
_GONE = (200, 204, 404)


def named_response(client: Client) -> str | None:
    """Returns the id of the response that a request fetches or deletes."""
    found = _ONE_RESPONSE.search(client.path) if client.method in ("GET", "DELETE") else None
    response_id = unquote(found[1]) if found else None
    return response_id if stored.is_id(response_id) else None


async def serve_stored(shared: Shared, client: Client, envelope: Envelope, response_id: str) -> None:
    serve = _fetch if client.method == "GET" else _delete
    tenant = shared.scopes.tenant(client.identifying, "responses")
    await serve(shared, client, envelope, tenant, response_id)


async def _fetch(shared: Shared, client: Client, envelope: Envelope, tenant: str, response_id: str) -> None:
    fetching = shared.engine.fetching
    link = await fetching.link(tenant, response_id)
    is_stream = parse_qs(client.query).get("stream") == ["true"]
    if link is None or is_stream:
        await pass_through(shared, client, envelope)
        return

    path = _path_to(client, link.detour.response) if link.detour else client.path
    answer = await relayed(shared, client, envelope, path, plain=True)
    with contextlib.closing(answer), client.watched():
        raw = await answer.read()
    response = object_in(raw)
    if answer.status == 200 and response:
        seen = await fetching.fetched(tenant, response_id, link, response)
        raw = raw if seen == response else dumps(seen)
    await client.respond(answer.status, [each for each in answer.headers if each[0] != b"content-length"], raw)


async def _delete(shared: Shared, client: Client, envelope: Envelope, tenant: str, response_id: str) -> None:
    """Deletes a response. If its id is that of an earlier round, the last goes too, since it holds the answer."""
    fetching = shared.engine.fetching
    link = await fetching.link(tenant, response_id)
    if link and link.detour and link.detour.response != response_id:
        last_round = await relayed(shared, client, envelope, _path_to(client, link.detour.response))
        last_round.close()
    answer = await relayed(shared, client, envelope)
    with contextlib.closing(answer):
        if answer.status in _GONE:
            await fetching.deleted(tenant, response_id)
        await pass_back(answer, client, [])


def _path_to(client: Client, response_id: str) -> str:
    collection, _, _ = client.path.removesuffix("/").rpartition("/")
    return f"{collection}/{quote(response_id, safe='')}"
