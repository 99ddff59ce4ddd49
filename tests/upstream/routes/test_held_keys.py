"""A key that the proxy holds is used for listed clients only, and goes nowhere but to its route."""

import pytest

from tests.upstream.routes.scenes import CLIENT_KEY, HELD_KEY, TENANTS
from tierwise.common import settings_sources
from tierwise.server.app import create_app
from tierwise.settings import SettingsError
from tierwise.simulator import Raw
from tierwise.upstream.redaction import Redacted


def test_the_proxy_does_not_start_without_the_key(tmp_path, other):
    routes = [{"model": "*", "upstream": other.url, "key_env": "NEVER_SET"}]
    with pytest.raises(SettingsError, match="is not set"):
        create_app(settings_sources.load(routes=routes, tenants=TENANTS, data_dir=tmp_path, upstream=other.url))


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_a_held_key_replaces_the_clients(held, other, api):
    held.agent(api=api, model="held-1", headers={"cookie": CLIENT_KEY, "api-key": CLIENT_KEY}).say("Hello.")
    [request] = other.requests
    assert request.headers["x-api-key" if api == "anthropic" else "authorization"].endswith(HELD_KEY)
    assert CLIENT_KEY not in str(request.headers)


@pytest.mark.parametrize("api", ["chat", "anthropic"])
@pytest.mark.parametrize("key", ["sk-unlisted", TENANTS["team"][0]])
def test_an_unlisted_key_is_refused_before_anything_is_archived(held, other, api, key):
    refused = held.agent(api=api, model="held-1", key=key).say("Hello.", status=401).response.json()
    assert "tenants" in refused["error"]["message"] and ("type" in refused) == (api == "anthropic")
    assert other.requests == []
    assert held.archive.sql("SELECT count(*) FROM blobs") == [(0,)]


def test_a_held_key_goes_nowhere_else(held, provider, other, http):
    held.agent(model="held-1").say("Hello.")
    held.agent().say("Hello.")
    http.get(f"{held.url}/v1/models", headers={"authorization": CLIENT_KEY})
    refused = http.post(f"{held.url}/v1/embeddings", json={"model": "held-1"}, headers={"authorization": CLIENT_KEY})
    assert refused.status_code == 400 and "holds a key" in refused.text
    assert len(other.requests) == 1
    assert [HELD_KEY in str(request.headers) for request in provider.requests + provider.side_calls] == [False, False]


def test_a_client_chooses_neither_path_nor_query_for_a_held_key(held, other, http):
    body = {"model": "held-1", "messages": [{"role": "user", "content": "Hello."}]}
    for path in (f"/v1/files/chat/completions?key={CLIENT_KEY}", "/v1/messages/count_tokens?beta=true"):
        http.post(held.url + path, json=body, headers={"x-api-key": CLIENT_KEY})
    asked = [(request.path, request.query) for request in other.requests]
    assert asked == [("/v1/chat/completions", ""), ("/v1/messages/count_tokens", "beta=true")]


@pytest.mark.parametrize("translated", [False, True])
def test_an_error_that_quotes_the_held_key_is_masked(request, other, caplog, capfd, translated):
    proxy = request.getfixturevalue("claude" if translated else "held")
    other.script(Raw(401, b'{"error": {"message": "Bad key %s."}}' % HELD_KEY.encode(), {"x-echo": HELD_KEY}))
    response = proxy.agent(model="held-1").say("Hello.", status=401).response
    assert "Bad key" in response.text
    assert HELD_KEY not in response.text + str(response.headers) + caplog.text + "".join(capfd.readouterr())


async def test_a_key_is_masked_however_the_bytes_are_cut():
    class ByteByByte:
        status, headers, is_stream, is_json = 200, (), True, False
        rest = iter(f"sk-{HELD_KEY} sk-held".encode())

        async def chunk(self):
            return bytes([byte]) if (byte := next(self.rest, None)) else b""

    assert await Redacted(ByteByByte(), HELD_KEY).read() == b"sk-[redacted] sk-held"
