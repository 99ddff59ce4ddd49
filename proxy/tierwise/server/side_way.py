"""Finds the way that a request's side calls take."""

from functools import partial

from tierwise.server.client import Client
from tierwise.server.shared import Shared
from tierwise.upstream import side_posts
from tierwise.upstream.side_posts import SidePoster
from tierwise_core.apis.body import Body


def side_poster(shared: Shared, client: Client, body: Body, model: str) -> SidePoster | None:
    path = client.path
    if shared.settings.side_model:
        model = shared.settings.side_model
        path = side_posts.path_for(model, path)
    headers = side_posts.provider_headers(client.header_list)
    find_target = partial(shared.router.target, body.api, model, dict(headers))
    return SidePoster(body.api, find_target, path, client.query, headers, body.streams)
