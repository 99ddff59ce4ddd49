"""An app changes its base URL and notices nothing else."""

import gzip
import json
import math
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support import BUDGET, CLIENT_HEADER, assert_append_only, eventually, marks, rewrites, tool
from tests.support.variants import whole_and_streamed
from tests.support.wires import events
from tierwise.simulator import Answer, HangUp, Raw, Simulator

HELLO = [{"role": "user", "content": "Hello"}]
CLIENT = {CLIENT_HEADER: "plain"}
OFF = {"x-tierwise-rewrite": "off"}


def test_the_openai_sdk_needs_only_a_new_base_url(proxy, provider):
    provider.script(Answer("Hi."), Answer("Reading.", calls=[tool("read", path="a.py")]))
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="sk-app", default_headers=CLIENT) as client:
        whole = client.chat.completions.create(model="gpt-5.4", messages=HELLO)
        with client.chat.completions.stream(model="gpt-5.4", messages=HELLO) as stream:
            streamed = stream.get_final_completion().choices[0].message
    assert whole.choices[0].message.content == "Hi."
    assert (streamed.content, streamed.tool_calls[0].function.arguments) == ("Reading.", '{"path": "a.py"}')
    assert provider.requests[0].headers["authorization"] == "Bearer sk-app"


def test_azure_keeps_its_path_query_and_key_and_is_compacted(start_proxy, provider, http):
    proxy = start_proxy(upstream=provider.url)
    grown = proxy.agent(headers=OFF)
    grown.work(25)
    grown.add_results("ok")
    with openai.AzureOpenAI(
        azure_endpoint=proxy.url, api_key="azure-key", api_version="2026-10-01", default_headers=CLIENT
    ) as client:
        client.chat.completions.create(model="my-deployment", messages=grown.history)
    sent = provider.requests[-1]
    assert (sent.path, sent.query) == ("/openai/deployments/my-deployment/chat/completions", "api-version=2026-10-01")
    assert sent.headers["api-key"] == "azure-key"
    assert marks(sent.body["messages"])


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/v1", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/api/v1", "/api/v1/chat/completions"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
    ],
)
def test_the_upstream_is_the_base_url_that_the_app_used(start_proxy, provider, base, path):
    assert start_proxy(upstream=provider.url + base).agent().say("Hello").sent.path == path


def test_a_short_request_is_forwarded_byte_for_byte(agent):
    raw = (
        b'{ "messages" : [ {"content":"caf\\u00e9\\/", "role":"user"} ],\n'
        b'  "model":"gpt-5.4", "temperature": 1.10, "from_the_future": {"x": 1e5} }'
    )
    exchange = agent.post(raw)
    assert (exchange.action, exchange.sent.raw) == ("forwarded", raw)
    assert exchange.response.content == exchange.sent.response


def test_a_compressed_request_is_understood(agent):
    agent.history += HELLO
    raw = json.dumps(agent.body()).encode()
    exchange = agent.post(gzip.compress(raw), headers={"content-encoding": "gzip"})
    assert (exchange.sent.raw, exchange.action) == (raw, "forwarded")


def test_headers_pass_both_ways_but_ours_stop_here(proxy, provider):
    agent = proxy.agent(headers={"openai-organization": "org-1", "x-custom": "yes", "x-tierwise-user": "u1"})
    limits = {"x-request-id": "req-1", "x-ratelimit-remaining-tokens": "41"}
    exchange = agent.say("Hello", Answer("Hi.", headers=limits))
    sent = exchange.sent.headers
    assert (sent["openai-organization"], sent["x-custom"]) == ("org-1", "yes")
    assert sent["host"] == provider.url.removeprefix("http://")
    assert not [name for name in sent if name.lower().startswith("x-tierwise")]
    assert {name: exchange.response.headers[name] for name in limits} == limits


def test_one_callers_cookies_never_reach_another(start_proxy, provider, http):
    proxy = start_proxy(upstream=provider.url.replace("127.0.0.1", "localhost"))  # jars ignore bare addresses
    proxy.agent().say("Hello", Answer("Hi.", headers={"set-cookie": "session=first; Path=/"}))
    http.cookies.clear()
    assert "cookie" not in proxy.agent(key="sk-other").say("Hello").sent.headers


@whole_and_streamed
@pytest.mark.parametrize("status", [400, 401, 429, 500, 529])
def test_upstream_errors_arrive_unchanged_and_are_not_retried(proxy, status, stream):
    headers = {"retry-after": "7", "x-ratelimit-reset-tokens": "6m0s", "content-type": "text/html"}
    exchange = proxy.agent(stream=stream).say("Hello", Raw(status, b"<p>not now</p>", headers), status=status)
    assert exchange.response.content == b"<p>not now</p>"
    assert {name: exchange.response.headers[name] for name in headers} == headers
    assert len(exchange.attempts) == 1


def test_a_redirect_is_relayed_and_not_followed(agent, provider):
    elsewhere = f"{provider.url}/elsewhere"
    exchange = agent.say("Hello", Raw(307, headers={"location": elsewhere}), status=307)
    assert (exchange.response.headers["location"], len(exchange.attempts)) == (elsewhere, 1)


def test_a_compressed_response_is_readable(agent):
    body = json.dumps({"choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}}]}).encode()
    assert agent.say("Hello", Raw(200, gzip.compress(body), {"content-encoding": "gzip"})).response.content == body


@pytest.mark.parametrize("body", [b"", b"not json", b"[]", b'{"choices": [7], "usage": "none"}'])
def test_an_answer_that_we_cannot_read_is_still_relayed(agent, body):
    agent.history += HELLO
    assert agent.post(json.dumps(agent.body()).encode(), Raw(200, body)).response.content == body


def test_an_upstream_that_is_down_is_a_502_in_the_apis_shape(start_proxy):
    with Simulator() as gone:
        proxy = start_proxy(upstream=gone.url)
    assert "upstream" in proxy.agent().say("Hello", status=502).response.json()["error"]["message"].lower()


def test_an_upstream_that_hangs_up_on_a_fresh_connection_is_not_asked_twice(agent):
    assert len(agent.say("Hello", HangUp(), status=502).attempts) == 1


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/models", b""),
        ("GET", "/v1/models/org%2Fmodel", b""),
        ("GET", "/v1/chat/completions", b""),
        ("POST", "/v1/embeddings", b'{"input": "text"}'),
        ("POST", "/v1/audio/transcriptions", b"\x00\xff not json"),
        ("DELETE", "/v1/files/file-1", b""),
    ],
)
def test_other_routes_pass_through(proxy, provider, http, method, path, body):
    provider.script(Raw(201, b"\x00anything", {"x-request-id": "req-1"}))
    response = http.request(method, f"{proxy.url}{path}?after=a%20b&x=%2F", content=body, headers=CLIENT)
    [sent] = provider.requests
    assert (sent.method, sent.path, sent.query, sent.raw) == (method, path, "after=a%20b&x=%2F", body)
    assert (response.status_code, response.content, response.headers["x-request-id"]) == (201, b"\x00anything", "req-1")


def test_our_own_routes_stay_here(proxy, provider, http):
    assert [http.get(proxy.url + path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert provider.requests == provider.side_calls == []


def test_text_streams_as_it_arrives(proxy, provider):
    agent = proxy.agent(stream=True)
    agent.history += HELLO
    lines = agent.open(Answer("onetwosix", stall_after=2)).iter_lines()
    assert any('"one"' in line for line in lines)
    assert b"two" not in provider.requests[0].response
    provider.resume()
    assert "data: [DONE]" in list(lines)


def test_a_stream_that_asked_for_usage_is_relayed_byte_for_byte(proxy):
    exchange = proxy.agent(stream=True, stream_options={"include_usage": True}).say("Hello")
    assert (exchange.sent.raw, exchange.response.content) == (exchange.raw, exchange.sent.response)


def test_usage_that_only_we_asked_for_is_kept_from_the_client(proxy):
    exchange = proxy.agent(stream=True, stream_options={"include_obfuscation": False}).say("Hello")
    assert exchange.sent.body["stream_options"] == {"include_obfuscation": False, "include_usage": True}
    assert all(chunk["choices"] for chunk in events(exchange.response.content))
    assert exchange.response.content.endswith(b"data: [DONE]\n\n")


def test_an_upstream_that_refuses_the_usage_option_is_not_asked_for_it_again(proxy):
    agent = proxy.agent(stream=True)
    refusal = Raw(400, b'{"error":{"message":"Unrecognized request argument supplied: stream_options"}}')
    first, second = agent.say("Hello", refusal, Answer("Hi.")), agent.say("Go on.")
    assert ["stream_options" in sent.body for sent in first.attempts + second.attempts] == [True, False, False]


def test_comments_errors_and_odd_line_ends_in_a_stream_pass_untouched(proxy):
    stream = (
        b": keepalive\r\n\r\n"
        b'data: {"choices":[],"prompt_filter_results":[]}\r\n\r\n'
        b'data:{"choices":[{"index":0,"delta":{"content":"\\ud83d"}}],"obfuscation":"x"}\n\n'
        b'data: {"error":{"message":"overloaded"}}\n\n'
        b"data: [DONE]\n\n"
        b"data: unfinished"
    )
    agent = proxy.agent(stream=True)
    agent.history += HELLO
    assert agent.open(Raw(200, stream, {"content-type": "text/event-stream"})).read() == stream


def test_a_stream_cut_upstream_is_an_error_for_the_client(proxy, provider):
    provider.script(Answer("Hello there", cut_after=2))
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="sk-app", default_headers=CLIENT) as client:
        stream = client.chat.completions.create(model="gpt-5.4", messages=HELLO, stream=True)
        with pytest.raises(openai.APIError, match="broke off"):
            list(stream)


def test_leaving_in_mid_stream_cancels_the_upstream_call(proxy, provider):
    agent = proxy.agent(stream=True)
    agent.history += HELLO
    response = agent.open(Answer("Hello there", stall_after=2))
    response.close()
    assert eventually(lambda: provider.requests[0].abandoned)


@whole_and_streamed
def test_leaving_before_the_first_byte_cancels_the_upstream_call(proxy, provider, stream):
    agent = proxy.agent(stream=stream)
    agent.say("Hello")
    agent.history.append({"role": "user", "content": "Think hard."})
    with agent.waiting(Answer("Late.", delay=math.inf)):
        eventually(lambda: len(provider.requests) == 2)
    assert eventually(lambda: provider.requests[1].abandoned)


@whole_and_streamed
def test_stale_pooled_connections_fail_no_request(proxy, provider, stream):
    provider.reuses_connections = False
    assert [len(exchange.attempts) for exchange in proxy.agent(stream=stream).work(6)] == [1] * 6


def test_a_pool_full_of_stale_connections_fails_no_request(proxy, provider):
    with ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(proxy.agent().say, f"Hello {n}", Answer("Hi.", delay=math.inf)) for n in range(5)]
        eventually(lambda: len(provider.requests) == 5)
        provider.resume()
    assert all(call.result() for call in calls)
    provider.reuses_connections = False
    assert len(proxy.agent().say("Hello").attempts) == 1


@whole_and_streamed
def test_headers_say_what_was_done(proxy, stream):
    agent = proxy.agent(stream=stream)
    rewritten = agent.work_until_rewritten()
    [appended], first = agent.work(), agent.exchanges[0]
    assert (first.action, first.reason, appended.action, appended.reason) == ("forwarded", None, "appended", None)
    assert rewritten.reason in ("budget", "pays")
    assert first.tokens("sent") == first.tokens("received") > 0
    assert rewritten.tokens("sent") < rewritten.tokens("received") < appended.tokens("received")
    assert appended.tokens("sent") == pytest.approx(appended.sent.usage.prompt, rel=0.3)
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert first.conversation != proxy.agent().say("Something else.").conversation


def test_a_header_turns_rewriting_off_for_one_request(agent):
    rewritten = agent.work_until_rewritten()
    [off] = agent.work(headers=OFF)
    assert (off.action, off.sent.raw) == ("off", off.raw)
    assert off.tokens("planned") < off.tokens("sent") == off.tokens("received")
    assert_append_only([rewritten, *agent.work()])
    assert marks(agent.exchanges[-1].messages)


def test_shadow_mode_changes_nothing_and_reports_what_it_would_have_sent(start_proxy):
    exchanges = start_proxy(shadow=True).agent().work(25)
    assert {exchange.action for exchange in exchanges} == {"shadow"}
    assert all(exchange.sent.raw == exchange.raw for exchange in exchanges)
    assert exchanges[-1].tokens("planned") <= BUDGET < exchanges[-1].tokens("sent")


def test_serve_prints_its_base_url_and_a_line_a_request_and_survives_kills(spawn_proxy):
    proxy = spawn_proxy()
    agent = proxy.agent(key="sk-very-secret")
    eventually(lambda: f"{proxy.url}/v1" in proxy.output)
    exchange = agent.say("Hello")
    [line] = eventually(lambda: [line for line in proxy.output.splitlines() if exchange.conversation in line])
    assert len(line) <= 160

    agent.work_until_rewritten()
    proxy.restart()
    assert agent.work()[0].action == "appended"
    assert_append_only(agent.exchanges)
    assert len(rewrites(agent.exchanges)) == 1
    assert "sk-very-secret" not in proxy.output
