"""Claude on Vertex AI and on Bedrock gets all that it gets at its vendor's."""

import base64
import json

import anthropic
import pytest

from tests.recall.scenes import SEARCH, SECRET, assert_hidden, bury, go_on, results
from tests.steering.scenes import command
from tests.support import CLIENT_HEADER, assert_append_only, prose, rewrites, text_of, tool
from tests.support.wires import OnVertex
from tierwise.simulator import Answer, Raw

PROFILE = "arn:aws:bedrock:eu-west-1:000000000000:application-inference-profile/k3v9"
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@both_ways
def test_a_long_task_is_shortened_and_a_search_stays_hidden(proxy, provider, host, stream):
    agent = bury(proxy.agent(api=host, stream=stream), thinking=True)
    exchange = go_on(agent, Answer("Looking.", calls=[SEARCH]), Answer("Found.", calls=[tool("run")]))
    go_on(agent)

    assert SECRET in results(exchange.sent)[-1]
    assert [block["type"] for block in agent.history[-3]["content"]] == ["text", "text", "tool_use"]
    assert_hidden(exchange)
    assert_append_only(agent.exchanges)
    assert [sent.refusal for sent in provider.requests + provider.side_calls if sent.refusal] == []
    assert agent.exchanges[-1].sent.usage.cached > 0.8 * exchange.sent.usage.prompt


def test_a_short_request_and_its_stream_pass_byte_for_byte_and_count_once(proxy, host):
    [exchange] = proxy.agent(api=host, stream=True).work()

    assert (exchange.sent.raw, exchange.sent.response) == (exchange.raw, exchange.response.content)
    assert proxy.metric("tierwise_prompt_tokens_total", kind="sent") == exchange.sent.usage.prompt
    assert proxy.metric("tierwise_output_tokens_total") == exchange.sent.usage.output


@both_ways
def test_a_command_is_answered_with_a_summary_that_went_the_clients_way(proxy, provider, host, stream):
    provider.improvise = lambda request: Answer("The totals are off by a cent.")
    agent = proxy.agent(api=host, stream=stream, anthropic_version="2031-01-01", anthropic_beta=["wide"])
    [first, *_] = agent.work(3)
    agent.finish()
    assert "digest" not in command(agent, "/compact")

    [side] = provider.side_calls
    assert (side.path, side.refusal) == (first.sent.path, None)
    assert (side.body["anthropic_version"], side.body["anthropic_beta"]) == ("2031-01-01", ["wide"])
    assert "off by a cent" in text_of(go_on(agent).messages)


def test_the_side_model_takes_the_place_of_the_apps_in_the_path(start_proxy, provider, host):
    agent = start_proxy(upstream=provider.url, side_model="claude/v1:0").agent(api=host)
    [first, *_] = agent.work(3)
    agent.finish()
    command(agent, "/compact")

    assert [sent.path for sent in provider.side_calls] == [first.sent.path.replace(agent.wire.model, "claude%2Fv1:0")]


def test_an_overflow_is_mended(start_proxy, provider, host):
    provider.window = 4000
    agent = start_proxy(upstream=provider.url, budget=90_000).agent(api=host, stream=True)
    agent.work(12)

    assert sum(sent.overflowed for sent in provider.requests) == 1
    assert rewrites(agent.exchanges)


def sdk_client(host, proxy):
    options = {"default_headers": {CLIENT_HEADER: "sdk"}, "max_retries": 0}
    if host == "vertex":
        url = f"{proxy.url}/v1"
        return anthropic.AnthropicVertex(base_url=url, region="global", project_id="p", access_token="t", **options)
    return anthropic.AnthropicBedrock(base_url=proxy.url, aws_region="us-east-1", api_key="t", **options)


def test_the_sdk_is_told_the_tokens_of_the_view_and_reads_its_stream(proxy, provider, host):
    agent = proxy.agent(api=host, key="t")
    agent.work_until_rewritten()
    agent.add_results("ok")
    body = agent.body()
    asked = {"model": agent.wire.model} | {name: body[name] for name in ("system", "tools", "messages")}

    with sdk_client(host, proxy) as client:
        counted = client.messages.count_tokens(**asked)
        with client.messages.stream(max_tokens=100, **asked) as events:
            answer = events.get_final_message()
    assert answer.content[0].text == "OK."
    assert counted.input_tokens == provider.requests[-1].usage.prompt < agent.exchanges[-1].tokens("received")


@pytest.mark.parametrize(
    "spelled", [PROFILE.replace("/", "%2F"), PROFILE.replace("/", "%2f").replace(":", "%3A"), PROFILE]
)
def test_an_arn_keeps_its_spelling(proxy, provider, http, spelled):
    agent = proxy.agent(api="invoke")
    agent.history.append({"role": "user", "content": "Hello."})
    provider.script(Raw(200, b"{}"))
    response = http.post(f"{proxy.url}/model/{spelled}/invoke", json=agent.body(), headers={CLIENT_HEADER: "app"})

    assert provider.requests[-1].path == f"/model/{spelled}/invoke"
    assert "x-tierwise-conversation" in response.headers


def test_the_model_behind_an_arn_is_learned_from_its_first_answer(proxy):
    agent = proxy.agent(api="invoke", model=PROFILE, stream=True)
    agent.work()
    assert proxy.metric("tierwise_cost_dollars_total", model="claude-sonnet-4-6", kind="actual") > 0
    assert "cache_control" in agent.work_until_rewritten().sent.raw.decode()


def test_a_region_costs_a_tenth_more(proxy, monkeypatch):
    def cost(api, model):
        before = proxy.metric("tierwise_cost_dollars_total", kind="actual")
        proxy.agent(api=api, model=model).say(prose(1, 50), Answer("Yes."))
        return proxy.metric("tierwise_cost_dollars_total", kind="actual") - before

    usual = pytest.approx(cost("anthropic", "claude-sonnet-4-6"), rel=0.001)
    assert cost("vertex", "claude-sonnet-4-6@default") == usual
    assert cost("invoke", "global.anthropic.claude-sonnet-4-6-v1:0") == usual
    monkeypatch.setattr(OnVertex, "place", "/v1/projects/ledger/locations/europe-west1")
    assert cost("vertex", "claude-sonnet-4-6@default") / 1.1 == usual
    assert cost("invoke", "eu.anthropic.claude-sonnet-4-6") / 1.1 == usual
    assert cost("invoke", "arn:aws:bedrock:x:0:inference-profile/nz.anthropic.claude-sonnet-4-6-v1:0") / 1.1 == usual


def wrapped(body):
    return json.dumps({"input": {"invokeModel": {"body": base64.b64encode(body).decode()}}}).encode()


@pytest.mark.parametrize(
    ("verb", "body"),
    [
        ("invoke", b'{"messages": [{"role": "user", "content": [{"text": "Hi"}]}], "inferenceConfig": {}}'),
        ("invoke-with-response-stream", b'{"prompt": "Hi", "max_gen_len": 9}'),
        ("invoke", b'{"prompt": "\\n\\nHuman: Hi", "anthropic_version": "bedrock-2023-05-31"}'),
        ("invoke", b'{"messages": 7, "model": []}'),
        ("invoke", b"\x89PNG\xff"),
        ("count-tokens", wrapped(b'{"prompt": "Hi"}')),
        ("count-tokens", b'{"input": {"invokeModel": {"body": 7}}}'),
    ],
)
def test_another_vendors_body_passes_as_it_is(proxy, provider, http, verb, body):
    provider.script(Raw(200, b"\x00its own answer", {"content-type": "application/octet-stream"}))
    response = http.post(f"{proxy.url}/model/vendor.model/{verb}", content=body, headers={CLIENT_HEADER: "app"})

    assert [sent.raw for sent in provider.requests] == [body]
    assert (response.status_code, response.content) == (200, b"\x00its own answer")
    assert proxy.metric("tierwise_unsaved_total", reason="other_vendor") == (verb != "count-tokens")


def test_bedrocks_own_messages_route_is_served_like_the_vendors(proxy):
    agent = proxy.agent("/anthropic", api="anthropic", model="us.anthropic.claude-opus-5-5", stream=True)
    exchange = agent.work_until_rewritten(thinking=True)

    assert [(sent.path, sent.refusal) for sent in exchange.attempts] == [("/anthropic/v1/messages", None)]
