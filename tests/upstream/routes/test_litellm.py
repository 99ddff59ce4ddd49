"""Routes through litellm, to providers' own formats."""

import gzip
import json
import math
import struct
import subprocess
import sys
import zlib

import pytest

from tests.support import eventually, prose, tool
from tests.support.variants import whole_and_streamed
from tests.support.wires import events
from tests.upstream.routes.scenes import CLIENT_KEY, HELD_KEY, TENANTS
from tierwise.simulator import Answer, Raw
from tierwise.simulator.signatures import gemini_signature
from tierwise.upstream import litellm_library

CLAUDE = "claude-sonnet-4-6"


def usage(exchange):
    response = exchange.response
    return (events(response.content)[-1] if exchange.body.get("stream") else response.json())["usage"]


def with_usage(stream):
    return {"stream": True, "stream_options": {"include_usage": True}} if stream else {}


# Anthropic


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


# Gemini and Vertex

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


# Bedrock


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
