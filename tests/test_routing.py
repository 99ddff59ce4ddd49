"""Routes: to other upstreams, with keys that the proxy holds, and through litellm to providers' own formats."""

import gzip
import hashlib
import json
import math
import struct
import subprocess
import sys
import zlib

import pytest

from tests.support import eventually, prose, tool
from tests.support.wires import events
from tierwise import settings
from tierwise.server.app import create_app
from tierwise.simulator import Answer, Raw, Simulator, flavours
from tierwise.simulator.signatures import gemini_signature
from tierwise.upstream import litellm_library
from tierwise.upstream.redaction import Redacted

CLIENT_KEY, HELD_KEY = "sk-test-key", "sk-held-0123456789abcdef"
TENANTS = {"team": [hashlib.sha256(CLIENT_KEY.encode()).hexdigest()]}
CLAUDE = "claude-sonnet-4-6"

whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("HELD", HELD_KEY)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDUMMY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-0123456789")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ROLE_ARN", "AWS_ROLE_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def other(clock):
    with Simulator(clock=clock) as simulator:
        yield simulator


@pytest.fixture
def held(start_proxy, other):
    return start_proxy(tenants=TENANTS, routes=[{"model": "held-*", "upstream": other.url, "key_env": "HELD"}])


@pytest.fixture
def through(start_proxy, other):
    def start(provider, key_env="HELD", **options):
        route = {"model": "*", "key_env": key_env, "litellm": {"provider": provider, "api_base": other.url} | options}
        return start_proxy(tenants=TENANTS, routes=[route])

    return start


@pytest.fixture
def claude(through, other):
    other.flavour = flavours.ANTHROPIC
    return through("anthropic")


def usage(exchange):
    response = exchange.response
    return (events(response.content)[-1] if exchange.body.get("stream") else response.json())["usage"]


def with_usage(stream):
    return {"stream": True, "stream_options": {"include_usage": True}} if stream else {}


# Plain routes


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
    with pytest.raises(settings.SettingsError, match=complaint) as raised:
        settings.load(routes=[{"model": "*"} | route])
    assert HELD_KEY not in str(raised.value)


# Held keys


def test_the_proxy_does_not_start_without_the_key(tmp_path, other):
    routes = [{"model": "*", "upstream": other.url, "key_env": "NEVER_SET"}]
    with pytest.raises(settings.SettingsError, match="is not set"):
        create_app(settings.load(routes=routes, tenants=TENANTS, data_dir=tmp_path, upstream=other.url))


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


# Through litellm: Anthropic


def test_litellm_loads_late_offline_and_without_dotenv(tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    script = """
import os, sys
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(3)
sys.addaudithook(forbid)
import tierwise.server.app, tierwise.cli
assert "litellm" not in sys.modules
tierwise.upstream.litellm_library.load()
assert "FROM_DOTENV" not in os.environ
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


@whole_and_streamed
def test_a_chat_client_works_with_claude_across_a_rewrite(claude, other, stream):
    other.improvise = lambda request: Answer("Reading.", calls=[tool("read", path=f"{len(other.requests)}.py")])
    agent = claude.agent(model=CLAUDE, **with_usage(stream))
    agent.work_until_rewritten()
    last = agent.work(2)[-1]
    sent = other.requests[-1]
    assert sent.path == "/v1/messages" and sent.headers["x-api-key"] == HELD_KEY
    assert CLIENT_KEY not in str(sent.headers)
    assert last.action == "appended" and b"cache_control" in sent.raw
    assert usage(last)["prompt_tokens"] == sent.usage.prompt
    assert usage(last)["prompt_tokens_details"]["cached_tokens"] == sent.usage.cached > 0
    call = agent.history[-1]["tool_calls"][0]["function"]
    assert json.loads(call["arguments"]) == {"path": f"{len(other.requests)}.py"}


@pytest.mark.parametrize("pattern", ["house", "claude-*"])
def test_a_models_settings_apply_by_either_of_its_names(start_proxy, other, pattern):
    litellm = {"provider": "anthropic", "model": CLAUDE, "api_base": other.url}
    route = {"model": "house", "key_env": "HELD", "litellm": litellm}
    proxy = start_proxy(tenants=TENANTS, routes=[route], models={pattern: {"input_price": 1_000_000}})
    proxy.agent(model="house").say("Hello.")
    proxy.settle()
    dollars = proxy.metric("tierwise_cost_dollars_total", kind="actual")
    assert dollars == pytest.approx(other.requests[0].usage.prompt, abs=0.1)


def test_anthropics_base_url_may_end_in_v1(through, other):
    through("anthropic", api_base=f"{other.url}/v1/").agent(model=CLAUDE).say("Hello.")
    assert other.requests[0].path == "/v1/messages"


def test_usage_is_kept_from_a_stream_that_did_not_ask(claude):
    chunks = events(claude.agent(model=CLAUDE, stream=True).say("Hello.").response.content)
    assert not any(chunk.get("usage") for chunk in chunks) and chunks[-1]["choices"][0]["finish_reason"] == "stop"


@whole_and_streamed
def test_thinking_blocks_go_out_and_come_back_signed(claude, other, stream):
    thought = prose("thought", 40)
    other.script(Answer(thinking=thought, calls=[tool("read", path="a.py")]))
    agent = claude.agent(model=CLAUDE, stream=stream, max_tokens=4000, reasoning_effort="low")
    first = agent.say("Read a.py.")
    assert agent.history[-1]["reasoning_content"] == thought
    if stream:
        deltas = [chunk["choices"][0]["delta"] for chunk in events(first.response.content)]
        pieces = [piece for delta in deltas for piece in delta.get("thinking_blocks", [])]
        joined = {field: "".join(piece.get(field, "") for piece in pieces) for field in ("thinking", "signature")}
        agent.history[-1]["thinking_blocks"] = [{"type": "thinking"} | joined]
    agent.report("print(1)")
    [block] = [block for block in other.requests[-1].body["messages"][1]["content"] if block["type"] == "thinking"]
    assert block["thinking"] == thought and block["signature"]


@whole_and_streamed
def test_an_overflow_is_retried_smaller(claude, other, stream):
    other.improvise = lambda request: Answer("Reading.", calls=[tool("read", path="a.py")])
    agent = claude.agent(model=CLAUDE, stream=stream)
    agent.work(5)
    other.window = other.requests[-1].usage.prompt
    assert agent.work()[0].header("retry") == "overflow"


@whole_and_streamed
@pytest.mark.parametrize("status", [400, 429, 500])
def test_errors_keep_status_and_wording_and_are_not_repeated(claude, other, stream, status):
    other.improvise = lambda request: Raw(status, b'{"error": {"message": "Not now."}}', {"retry-after": "7"})
    response = claude.agent(model=CLAUDE, stream=stream).say("Hello.", status=status).response
    assert "Not now." in response.json()["error"]["message"] and response.headers["retry-after"] == "7"
    assert len(other.requests) == 1


def test_a_stream_that_breaks_ends_in_an_error(claude, other):
    other.script(Answer(prose(1, 50), cut_after=5))
    agent = claude.agent(model=CLAUDE, stream=True)
    agent.history.append({"role": "user", "content": "Hello."})
    assert "error" in events(agent.open().read())[-1]


def test_a_client_that_leaves_a_stream_cancels_the_call(claude, other):
    other.script(Answer(prose(1, 50), stall_after=6))
    agent = claude.agent(model=CLAUDE, stream=True)
    agent.history.append({"role": "user", "content": "Hello."})
    response = agent.open()
    next(response.iter_raw())
    response.close()
    eventually(lambda: other.requests[0].abandoned)


def test_a_client_that_leaves_before_the_answer_cancels_the_call(claude, other):
    other.script(Answer("Late.", delay=math.inf))
    agent = claude.agent(model=CLAUDE)
    agent.history.append({"role": "user", "content": "Hello."})
    with agent.waiting():
        eventually(lambda: other.requests)
    eventually(lambda: other.requests[0].abandoned)


def test_a_client_cannot_set_litellms_options(claude, provider, other):
    agent = claude.agent(model=CLAUDE, api_base=provider.url, base_url=provider.url, mock_response="Mocked.")
    agent.say("Hello.")
    assert agent.history[-1]["content"] == "OK." and len(other.requests) == 1 and not provider.side_calls


def test_a_compressed_body_is_translated(claude, other):
    body = json.dumps({"model": CLAUDE, "messages": [{"role": "user", "content": "Hello."}]}).encode()
    claude.agent().post(gzip.compress(body), headers={"content-encoding": "gzip"})
    assert b"Hello." in other.requests[0].raw


def test_other_apis_and_odd_names_are_refused(claude, other):
    assert "/v1/chat/completions" in claude.agent(api="anthropic").say("Hello.", status=400).response.text
    assert "model's name" in claude.agent(model="../files?").say("Hello.", status=400).response.text
    assert other.requests == []


# Through litellm: Gemini and Vertex

SIGNATURE = gemini_signature(number=1, place=1)


def gemini(request):
    parts = [{"functionCall": {"name": "read", "args": {"path": "a.py"}}, "thoughtSignature": SIGNATURE}]
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 5, "totalTokenCount": 105}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    body = json.dumps({"candidates": [candidate], "usageMetadata": counts}).encode()
    if "stream" in request.path:
        return Raw(200, b"data: " + body + b"\r\n\r\n", {"content-type": "text/event-stream"})
    return Raw(200, body)


@whole_and_streamed
def test_gemini(through, other, stream):
    other.improvise = gemini
    agent = through("gemini").agent(model="gemini-2.5-pro", **with_usage(stream))
    agent.say("Read a.py.")
    last = agent.report("print(1)")
    sent = other.requests[-1]
    assert sent.path.startswith("/models/gemini-2.5-pro:") and sent.headers["x-goog-api-key"] == HELD_KEY
    assert sent.body["contents"][1]["parts"][-1]["thoughtSignature"] == SIGNATURE
    assert "print(1)" in json.dumps(sent.body["contents"][2])
    assert usage(last)["prompt_tokens_details"]["cached_tokens"] == 60


@whole_and_streamed
def test_geminis_overflow_keeps_its_status_and_wording(through, other, stream):
    message = "The input token count (2000) exceeds the maximum number of tokens allowed (1000)."
    other.improvise = lambda request: Raw(400, json.dumps({"error": {"code": 400, "message": message}}).encode())
    assert (
        message in through("gemini").agent(model="gemini-2.5-pro", stream=stream).say("Hi.", status=400).response.text
    )


def test_an_image_url_is_not_fetched(through, provider, other):
    other.improvise = gemini
    image = {"type": "image_url", "image_url": {"url": f"{provider.url}/a.png"}}
    through("gemini").agent(model="gemini-2.5-pro").say([image], status=400)
    assert provider.side_calls == []


@whole_and_streamed
def test_vertex_with_the_sign_in_left_out(through, other, monkeypatch, stream):
    async def signed_in(*arguments, **options):
        return "token", "acme"

    litellm_library.load()
    monkeypatch.setattr("litellm.llms.vertex_ai.vertex_llm_base.VertexBase.get_access_token_async", signed_in)
    other.improvise = gemini
    proxy = through("vertex_ai", key_env=None, vertex_project="acme", vertex_location="europe-west4")
    agent = proxy.agent(model="gemini-2.5-pro", stream=stream)
    agent.say("Read a.py.")
    [sent] = other.requests
    assert "/projects/acme/locations/europe-west4/" in sent.path and sent.headers["authorization"] == "Bearer token"
    assert agent.history[-1]["tool_calls"][0]["function"]["name"] == "read"


# Through litellm: Bedrock


def aws_event(kind, payload):
    fields = {b":event-type": kind.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(bytes([len(n)]) + n + struct.pack(">BH", 7, len(v)) + v for n, v in fields.items())
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def converse(request):
    call = {"toolUseId": "tooluse_1", "name": "read"}
    counts = {"usage": {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 5, "totalTokens": 105}}
    if request.path.endswith("/converse"):
        message = {"role": "assistant", "content": [{"toolUse": call | {"input": {"path": "a.py"}}}]}
        return Raw(200, json.dumps({"output": {"message": message}, "stopReason": "tool_use"} | counts).encode())
    stream = [
        aws_event("messageStart", {"role": "assistant"}),
        aws_event("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": call}}),
        aws_event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"toolUse": {"input": '{"path": "a.py"}'}}}),
        aws_event("contentBlockStop", {"contentBlockIndex": 0}),
        aws_event("messageStop", {"stopReason": "tool_use"}),
        aws_event("metadata", counts | {"metrics": {"latencyMs": 1}}),
    ]
    return Raw(200, b"".join(stream), {"content-type": "application/vnd.amazon.eventstream"})


@whole_and_streamed
def test_bedrock(through, other, stream):
    other.improvise = converse
    proxy = through("bedrock", key_env=None, model=f"converse/us.anthropic.{CLAUDE}", aws_region_name="us-east-1")
    agent = proxy.agent(model=CLAUDE, **with_usage(stream))
    agent.say([{"type": "text", "text": "Read a.py.", "cache_control": {"type": "ephemeral"}}])
    last = agent.report("print(1)")
    sent = other.requests[-1]
    assert sent.path.startswith(f"/model/us.anthropic.{CLAUDE}/converse")
    assert sent.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDUMMY/")
    asked, called, reported = (message["content"] for message in sent.body["messages"])
    assert "cachePoint" in asked[-1] and called[-1]["toolUse"]["input"] == {"path": "a.py"}
    assert reported[0]["toolResult"]["content"] == [{"text": "print(1)"}]
    assert (usage(last)["prompt_tokens"], usage(last)["prompt_tokens_details"]["cached_tokens"]) == (100, 60)
