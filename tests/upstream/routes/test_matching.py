"""A route sends the models that it names to another upstream."""

import pytest

from tests.upstream.routes.scenes import CLIENT_KEY, HELD_KEY
from tierwise.common import settings_sources
from tierwise.settings import SettingsError


def test_the_first_matching_route_wins_and_other_models_fall_back(start_proxy, provider, other):
    routes = [{"model": "a-1", "upstream": f"{other.url}/one/v1"}, {"model": "a-*", "upstream": f"{other.url}/two/v1"}]
    proxy = start_proxy(routes=routes)
    for model in ("a-1", "a-2", "b"):
        proxy.agent(model=model).say("Hello.")
    assert [request.path for request in other.requests] == ["/one/v1/chat/completions", "/two/v1/chat/completions"]
    assert other.requests[0].headers["authorization"] == f"Bearer {CLIENT_KEY}"
    assert [request.body["model"] for request in provider.requests] == ["b"]


@pytest.mark.parametrize(
    ("route", "complaint"),
    [
        ({}, "either upstream or litellm"),
        ({"upstream": "http://127.0.0.1", "key_env": "HELD"}, "list client keys under tenants"),
        ({"litellm": {"provider": "bedrock"}}, "list client keys under tenants"),
        ({"litellm": {"provider": "gemini", "api_key": HELD_KEY}}, "belongs in the environment"),
        ({"upstream": "http://127.0.0.1", "key_env": HELD_KEY}, "key_env"),
        ({"url": "http://127.0.0.1"}, "there are model, upstream, litellm, key_env"),
    ],
)
def test_bad_routes_are_explained(route, complaint):
    with pytest.raises(SettingsError, match=complaint) as raised:
        settings_sources.load(routes=[{"model": "*"} | route])
    assert HELD_KEY not in str(raised.value)
