"""A request goes where its client meant it to go. The choice of a vendor is only asked about here, and never used."""

import gzip
import json

import pytest
from yarl import URL

from tests.support import CLIENT_HEADER
from tests.upstream.scenes import base_for, bearer
from tierwise.common.errors import Rejected
from tierwise.simulator import Raw
from tierwise.upstream import http as upstream_http
from tierwise.upstream import urls
from tierwise_core.apis import APIS

ROUTE = {"model": "elm-*", "upstream": "http://127.0.0.1:1/v1"}
GREETING = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello."}]}
OWN = {CLIENT_HEADER: "1"}
FORM = {"files": {"file": ("a.wav", b"\x00" * 99)}, "data": {"model": "elm-ear"}}


@pytest.mark.parametrize(
    ("path", "headers", "api"),
    [
        ("/v1/embeddings", bearer("sk-proj-test"), "chat"),
        ("/chat/completions", bearer("unknown"), "chat"),
        ("/v1/responses/compact", bearer("sk-proj-test"), "responses"),
        ("/v1/threads/t1/messages", bearer("sk-proj-test"), "chat"),
        ("/v1/messages/batches", {"x-api-key": "sk-ant-api03-test"}, "anthropic"),
        ("/v1/messages/count_tokens", bearer("sk-ant-oat01-test"), "anthropic"),
        ("/api/hello", {}, "anthropic"),
        ("/v1beta/models/gemini-3-pro:generateContent", bearer("ya29.test"), "gemini"),
        ("/upload/v1beta/files", {}, "gemini"),
        ("/v1/models", {"x-goog-api-key": "unknown"}, "gemini"),
    ],
)
def test_without_an_upstream_a_request_is_for_its_apis_vendor(path, headers, api):
    assert base_for(path, headers) == APIS[api].vendor


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/v1/chat/completions", bearer("sk-or-v1-test")),
        ("/v1/chat/completions", bearer("sk-ant-api03-test")),
        ("/v1/models", bearer("gsk_test")),
        ("/v1/embeddings", {"api-key": "unknown"}),
        ("/v1/messages", {"x-api-key": "sk-proj-test"}),
        ("/v1beta/models/gemini:generateContent", bearer("sk-proj-test")),
        ("/gateway/v1beta/models/gemini:generateContent", {"x-goog-api-key": "unknown"}),
        ("/v1/account/gateway/openai/chat/completions", bearer("unknown")),
        ("/anthropic/v1/messages", {"x-api-key": "unknown"}),
        ("/model/claude/converse", bearer("unknown")),
        ("/api/chat", {}),
    ],
)
def test_another_vendors_key_or_path_needs_a_named_upstream(path, headers):
    with pytest.raises(Rejected, match="--upstream") as refusal:
        base_for(path, headers)
    assert "test" not in str(refusal.value)
    assert base_for(path, headers, upstream=ROUTE["upstream"]) == ROUTE["upstream"]


def test_a_key_that_may_be_a_routes_is_not_guessed_to_be_the_vendors():
    with pytest.raises(Rejected, match="names no model"):
        base_for("/v1/models", bearer("unknown"), routes=[ROUTE])
    assert base_for("/v1/models", bearer("sk-proj-test"), routes=[ROUTE]) == APIS["chat"].vendor
    assert base_for("/v1/models", bearer("unknown"), routes=[ROUTE | {"model": "*"}]) == ROUTE["upstream"]


@pytest.mark.parametrize(
    ("method", "path", "options"),
    [
        ("POST", "/v1/embeddings", {"json": {"input": "tide", "model": "elm-embed"}}),
        ("POST", "/v1/audio/transcriptions", FORM),
        ("GET", "/v1/models/elm-large", {}),
        ("POST", "/openai/deployments/elm-embed/embeddings", {"json": {"input": "tide"}}),
        ("POST", "/v1beta/models/elm-large:generateContent", {"json": {}}),
    ],
)
def test_a_routed_model_follows_its_route_on_every_path(start_proxy, provider, other, http, method, path, options):
    proxy = start_proxy(routes=[ROUTE | {"upstream": other.url}])
    request = http.build_request(method, proxy.url + path, headers=bearer("elm-key"), **options)
    body = request.read()
    http.send(request)

    assert [(sent.path, sent.raw) for sent in other.requests] == [(path, body)]
    assert provider.side_calls == []


def test_the_model_is_found_in_a_compressed_body_and_others_go_to_the_upstream(start_proxy, provider, other, http):
    proxy = start_proxy(routes=[ROUTE | {"upstream": other.url}])
    for model in ("elm-embed", "oak-embed", 7):
        body = gzip.compress(json.dumps({"model": model}).encode())
        http.post(f"{proxy.url}/v1/embeddings", content=body, headers={"content-encoding": "gzip"})

    assert [sent.body["model"] for sent in other.requests] == ["elm-embed"]
    assert [sent.body["model"] for sent in provider.side_calls] == ["oak-embed", 7]


@pytest.mark.parametrize(
    ("api", "base", "asked", "sent"),
    [
        ("chat", "/serving-endpoints", "/v1/chat/completions", "/serving-endpoints/chat/completions"),
        ("chat", "/inference/", "/embeddings", "/inference/embeddings"),
        ("chat", "/llm", "/v1/chat/completions", "/llm/v1/chat/completions"),
        ("chat", "/api", "/v1/chat/completions", "/api/v1/chat/completions"),
        ("responses", "/v1/a/g/openai", "/v1/responses", "/v1/a/g/openai/responses"),
        ("anthropic", "/v1/a/g/anthropic", "/v1/messages", "/v1/a/g/anthropic/v1/messages"),
        ("anthropic", "/v1/a/g/anthropic", "/v1/models", "/v1/a/g/anthropic/v1/models"),
        ("anthropic", "/v1/a/g/anthropic/v1", "/v1/messages", "/v1/a/g/anthropic/v1/messages"),
        ("anthropic", "/coding", "/messages", "/coding/v1/messages"),
    ],
)
def test_a_path_follows_the_base_url_as_it_does_in_the_sdk(api, base, asked, sent):
    assert urls.address(f"http://gateway.test{base}", asked, "", APIS[api]).path == sent


def test_a_base_url_that_needs_no_version_is_found_out_once(start_proxy, provider, http):
    proxy = start_proxy(upstream=f"{provider.url}/inference")
    provider.script(Raw(404))
    for _ in range(2):
        assert http.post(f"{proxy.url}/v1/chat/completions", json=GREETING, headers=OWN).status_code == 200
    http.get(f"{proxy.url}/v1/models", headers=OWN)

    tried, *then = [request.path for request in provider.requests]
    assert tried == "/inference/v1/chat/completions"
    assert then == ["/inference/chat/completions", "/inference/chat/completions", "/inference/models"]


def test_a_model_that_is_not_found_gets_the_first_error_and_teaches_nothing(start_proxy, provider, http):
    proxy = start_proxy(upstream=f"{provider.url}/llm")
    provider.script(Raw(404, b"no such model"), Raw(404, b"no such path"))

    assert http.post(f"{proxy.url}/v1/chat/completions", json=GREETING, headers=OWN).text == "no such model"
    http.post(f"{proxy.url}/v1/chat/completions", json=GREETING, headers=OWN)
    assert provider.requests[-1].path == "/llm/v1/chat/completions"


def test_all_proxy_applies_where_no_proxy_is_named_for_the_scheme(monkeypatch):
    def proxy_for(url):
        return upstream_http._proxy.__wrapped__(URL(url))

    monkeypatch.setenv("no_proxy", "inside.test")
    monkeypatch.setenv("ALL_PROXY", "office.test:3128")
    monkeypatch.setenv("HTTP_PROXY", "http://plain.test")
    found = [proxy_for(url) for url in ("https://vendor.test", "http://vendor.test", "https://inside.test")]
    assert found == ["http://office.test:3128", "http://plain.test", None]

    monkeypatch.setenv("ALL_PROXY", "socks5://office.test")
    with pytest.raises(OSError, match="SOCKS"):
        proxy_for("https://vendor.test")
