"""Gemini's paths, framings and wrappings."""

import json

import pytest

from tests.apis.gemini.scenes import USAGE, chunk, streamed, whole
from tests.recall.scenes import READ, bury
from tests.support import CLIENT_HEADER, marks
from tests.upstream.scenes import base_for, bearer
from tierwise.simulator import Answer, Raw
from tierwise.upstream.framings.json_array import JsonArray
from tierwise_core.apis import APIS

BUSY = {"error": {"code": 429, "message": "Resource exhausted.", "status": "RESOURCE_EXHAUSTED"}}


def post(agent, *replies, **options):
    return agent.post(json.dumps(agent.body()).encode(), *replies, **options)


def asking(agent):
    agent.history.append({"role": "user", "content": "Hello."})
    return agent


@pytest.mark.parametrize(
    ("path", "host"),
    [
        ("/v1/tunedModels/mine:streamGenerateContent", "generativelanguage"),
        ("/v1beta/cachedContents", "generativelanguage"),
        ("/v1beta1/projects/p/locations/us-east5/publishers/google/models/g:countTokens", "us-east5-aiplatform"),
        ("/v1internal:generateContent", "cloudcode-pa"),
        ("/v1internal:loadCodeAssist", "cloudcode-pa"),
    ],
)
def test_each_path_has_its_default_host(path, host):
    assert base_for(path, bearer("ya29.test")).startswith(f"https://{host}.googleapis.com")


@pytest.mark.parametrize(
    ("api", "wrapped"),
    [
        ("gemini", lambda body: {"generateContentRequest": body | {"model": "models/gemini-3.8-flash"}}),
        ("gemini-vertex", lambda body: body),
        ("code-assist", lambda body: {"request": body["request"] | {"model": "models/gemini-3.8-flash"}}),
    ],
)
def test_a_count_is_that_of_the_view(proxy, provider, http, api, wrapped):
    agent = proxy.agent(api=api)
    last = agent.work_until_rewritten()
    path = last.sent.path.replace("generateContent", "countTokens")
    body = wrapped(last.body)
    response = http.post(proxy.url + path, json=body, headers={CLIENT_HEADER: "", **agent.wire.credential(agent.key)})

    assert response.json() == {"totalTokens": last.sent.usage.prompt}
    assert provider.requests[-1].body.keys() == body.keys() and marks(provider.requests[-1].body)


def test_code_assist_keeps_the_fields_around_a_request_and_a_response(proxy, provider):
    for stream in (False, True):
        agent = bury(proxy.agent(api="code-assist", stream=stream, key=f"key-{stream}"))
        agent.add_results("ok")
        exchange = agent.send(Answer(calls=[READ]), Answer("He rows."))
        shown = agent.wire.events(exchange.response.content) if stream else [exchange.response.json()]

        assert exchange.sent.body | {"request": 0} == exchange.body | {"request": 0}
        assert all(each.keys() == {"response", "traceId"} for each in shown)
        assert "tierwise outer" not in exchange.response.text + exchange.sent.raw.decode()
    agent.say("/summarize")
    assert provider.side_calls == []  # a sign-in is a subscription


def test_a_side_model_is_named_where_each_host_takes_it(start_proxy, provider):
    proxy = start_proxy(budget=4000, side_model="gemini-lite", subscription_side_calls=True)
    for api in ("gemini", "gemini-vertex", "code-assist"):
        agent = proxy.agent(api=api, key=api)
        agent.work(6)
        agent.finish()
        agent.say("/summarize")
    named = [side.body.get("model") or side.path.rpartition("/")[2] for side in provider.side_calls]
    assert named == ["gemini-lite:generateContent", "gemini-lite:generateContent", "gemini-lite"]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_an_array_is_read_however_it_is_cut(size):
    elements = [{"text": 'a "}]" and a \\'}, {"list": [{"a": []}], "text": "\n\n{"}, {}]
    raw = json.dumps(elements, indent=2).encode()
    reader = JsonArray().reader()
    events = [event for start in range(0, len(raw), size) for event in reader.feed(raw[start : start + size])]

    assert [event.json() for event in events] == elements and reader.rest() == b""
    framing = JsonArray()
    written = [framing.framed(event.raw + b"\n", last=False) for event in events]
    assert json.loads(b"".join(written) + framing.framed(b"", last=True)) == elements


@pytest.mark.parametrize("ending", [b"", b',\r\n{"candidates": [{"con'])
def test_an_array_that_breaks_off_is_not_closed(proxy, ending):
    cut = b"[" + json.dumps(chunk({"text": "Half"})).encode() + ending
    agent = asking(proxy.agent(api="gemini-array", stream=True))
    assert post(agent, Raw(200, cut)).response.content == cut


@pytest.mark.parametrize("api", ["gemini", "gemini-array", "code-assist"])
def test_an_error_in_a_later_round_ends_the_stream(proxy, api):
    agent = bury(proxy.agent(api=api, stream=True))
    agent.add_results("ok")
    error = Raw(429, json.dumps([BUSY] if api == "gemini-array" else BUSY).encode())
    exchange = post(agent, Answer("Let me see.", calls=[READ]), error)
    assert agent.wire.events(exchange.response.content)[-1] == BUSY and "finishReason" not in exchange.response.text


@pytest.mark.parametrize(
    "reply",
    [
        streamed(chunk({"text": "Hi."}, finish="STOP"), {"usageMetadata": USAGE}),
        streamed({"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": USAGE}),
        streamed(chunk({"text": "Hi"}), BUSY),
        streamed({"candidates": [7, {"content": []}]}, chunk({"functionCall": 7}, {"novel": {}}, finish="OTHER")),
    ],
    ids=["late-usage", "blocked", "error", "odd"],
)
def test_a_stream_that_hides_nothing_passes_as_it_came(proxy, reply):
    agent = bury(proxy.agent(api="gemini", stream=True))
    agent.add_results("ok")
    assert post(agent, reply).response.content == reply.body


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"contents": {"parts": {"text": "Hello."}}, "tools": {"functionDeclarations": {"name": "run"}}},
        {"contents": [{"role": 7, "parts": [7, None, {"text": 7}, {"functionResponse": {"parts": 7}}]}, {}]},
        {"contents": [{"role": "model"}, {"role": "model", "parts": [{"functionCall": []}]}], "tools": [7]},
        {"contents": [{"parts": [{"inlineData": {"data": 7}}, {"text": "\ud83d"}]}], "generationConfig": []},
    ],
)
def test_an_odd_body_is_the_providers_to_judge(agent, provider, body):
    provider.improvise = lambda request: whole(chunk({"text": "Hi."}, finish="STOP"))
    raw = json.dumps(body).encode()
    response = agent.http.send(agent.prepare(raw))
    assert [request.raw for request in provider.requests] == [raw]
    assert response.content == provider.requests[0].response and response.headers["x-tierwise-action"] != "fail-open"


def test_our_own_errors_have_googles_shape(agent):
    error = agent.post(b'{"contents": "Hello."}', status=400).response.json()["error"]
    assert error["status"] == "INVALID_ARGUMENT" and "'contents' must be an array" in error["message"]


def test_the_providers_own_tools_and_tier_count_in_the_usage():
    reply = chunk({"text": "Hi."}, groundingMetadata={"webSearchQueries": ["tides", "moon"]})
    reply["usageMetadata"] = USAGE | {"toolUsePromptTokenCount": 90, "trafficType": "ON_DEMAND_PRIORITY"}
    usage = APIS["gemini"].usage(reply)
    assert (usage.prompt, usage.is_size, usage.searches, usage.terms) == (95, False, 2, ("priority",))
