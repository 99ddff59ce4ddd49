"""Finds the way that a request's side calls take, or says once why they have none."""

import logging
from dataclasses import replace

from tierwise.common.errors import Rejected
from tierwise.common.scope import Scope
from tierwise.engine.request import AppAskModel
from tierwise.server.client import Client
from tierwise.server.shared import Shared
from tierwise.upstream import envelopes, urls, vendors
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.side_posts import SidePoster
from tierwise.upstream.target import Target
from tierwise_core.apis import side_requests
from tierwise_core.apis.body import Body

log = logging.getLogger("tierwise")


class _NoWay(Exception):
    """The request gets no side calls. The message says why, and holds nothing that a client chose."""


def side_poster(
    shared: Shared, client: Client, scope: Scope, envelope: Envelope, body: Body, target: Target
) -> AppAskModel | None:
    """Returns the way for the side calls of a request that goes to `target`."""
    settings = shared.settings
    side = envelope.for_side_calls("" if envelope.model else body.model)
    poster = SidePoster(side, target, client.query, client.header_list, side.side_fields(body))
    try:
        if settings.side_model:
            poster = _to_side_model(shared, client, body, poster, settings.side_model)
        if poster.spends_subscription and not settings.subscription_side_calls:
            raise _NoWay("they would spend a subscription's token, and subscription_side_calls is off")
    except _NoWay as why:
        _explain_once(shared, str(why))
        return None
    aws_profile = client.signer and client.signer.key.profile
    return shared.renewals.renewing((scope, aws_profile), poster)


def _to_side_model(shared: Shared, client: Client, body: Body, usual: SidePoster, model: str) -> SidePoster:
    """Sends the calls to another model. At another upstream, none of the client's headers go with them."""
    api = body.api
    envelope = usual.envelope.for_side_calls(model)
    try:
        target = shared.router.target(envelope, model, client.identifying, client.signer)
    except Rejected as error:
        raise _NoWay(f"side_model is closed to them ({error})") from None
    is_same_place = urls.are_same(target.name, usual.target.name)
    # Where we hold the key, the client's is one for us alone.
    if is_same_place and (target.holds_key or not usual.target.holds_key):
        return replace(usual, target=target, envelope=envelope)

    if not is_same_place and side_requests.limits_place(body):
        raise _NoWay("they say where their data may go, and side_model is at another upstream")
    if not target.holds_key and vendors.is_hosted(target.name):
        raise _NoWay("side_model is at a vendor that their key is not for; give its route a key_env")
    query = usual.query if target.holds_key else ""  # it may hold a key, which such a target takes out
    is_vendor = urls.are_same(target.name, api.vendor)
    envelope = envelopes.usual(api, model) if is_vendor else replace(envelope, path=envelope.own_path)
    return SidePoster(envelope, target, query, api.version_headers, envelope.side_fields(body))


def _explain_once(shared: Shared, why: str) -> None:
    if why not in shared.explained:
        shared.explained.add(why)
        log.warning("Some requests get no summaries, context_ask or dreams, since %s.", why)
