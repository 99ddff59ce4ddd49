"""Our own requests go the way of the conversation, under its rules, and spend only what is ours to spend."""

import hashlib
import json

import pytest

from tests.recall.scenes import BUDGET, OURS, bury, call, tool_names
from tests.steering.scenes import command
from tests.support import CLIENT_HEADER
from tierwise import Engine, Request, Settings
from tierwise.simulator import flavours

KEY = "sk-test-key"
TENANTS = {"team": [hashlib.sha256(KEY.encode()).hexdigest()]}
GATEWAY = {"cf-aig-authorization": "Bearer gate", "x-gateway-disable-content-logging": "true"}
SIGN_INS = {
    "claude": {"api": "anthropic", "key": "sk-ant-oat01-test"},
    "chatgpt": {"api": "responses", "headers": {"chatgpt-account-id": "account"}},
}


def compact(agent):
    agent.work(3)
    agent.finish()
    return command(agent, "/compact")


@pytest.mark.parametrize(
    ("api", "rules"),
    [
        ("chat", {"store": False, "provider": {"zdr": True, "max_price": {"prompt": 1.5}}, "user": "u1"}),
        ("anthropic", {"inference_geo": "us", "metadata": {"user_id": "u1"}}),
        ("responses", {"prompt_cache_retention": "in_memory", "storage_routing": {"routing_key": "eu"}}),
    ],
)
def test_a_summary_and_the_sub_agent_keep_the_rules_for_data(start_proxy, provider, api, rules):
    agent = start_proxy(budget=BUDGET).agent(api=api, temperature=0.1)
    agent.fields |= rules
    call(bury(agent), "context_ask", question="When?")
    command(agent, "/compact")

    assert {"tools" in sent.body for sent in provider.side_calls} == {True, False}
    assert all(sent.body.items() >= rules.items() and "temperature" not in sent.body for sent in provider.side_calls)


def test_they_keep_a_gateways_headers_and_drop_those_of_one_request(proxy, provider):
    of_one = ["idempotency-key", "x-request-id", "traceparent", "cf-aig-cache-key", "content-md5", "x-b3-traceid"]
    compact(proxy.agent(headers=GATEWAY | dict.fromkeys(of_one, "1")))

    [sent] = provider.side_calls
    assert {name: sent.headers[name] for name in GATEWAY} == GATEWAY
    assert [name for name in of_one if name in sent.headers] == []


def test_none_goes_to_the_compaction_route(start_proxy, provider, http):
    proxy = start_proxy(budget=BUDGET)
    agent = proxy.agent(api="responses", headers={"x-tierwise-rewrite": "off", "x-tierwise-user": "another"})
    agent.work(40)
    agent.add_results("ok")
    for _ in range(4):
        http.post(f"{proxy.url}/v1/responses/compact", json=agent.body(), headers={CLIENT_HEADER: "codex"})
        proxy.settle()
        agent.history.append({"role": "assistant", "content": "Working. " * 200})
        agent.history.append({"role": "user", "content": "Go on."})

    assert {sent.path for sent in provider.side_calls} == {"/v1/responses"}


@pytest.mark.parametrize(
    ("model", "side_model", "refusals"),
    [("gpt-5.6-sol", None, 0), ("deployed", None, 1), ("deployed", "gpt-5.6-luna", 0), ("deployed", "small", 2)],
)
def test_the_sub_agent_works_on_gpt_5_6_over_chat(start_proxy, provider, model, side_model, refusals):
    provider.flavour = flavours.GPT_5_6
    proxy = start_proxy(budget=BUDGET, side_model=side_model, summaries=False)
    agent = bury(proxy.agent(model=model, reasoning_effort="none"))

    assert "failed" not in call(agent, "context_ask", question="When?")
    assert len(provider.side_calls) == refusals + 1


async def test_an_app_that_uses_the_library_is_asked_under_its_rules(proxy, tmp_path):
    agent = proxy.agent(model="gpt-5.6-sol", store=False)
    agent.work(3)
    agent.finish()
    agent.history.append({"role": "user", "content": "/compact"})
    asked = []

    async def ask_model(body):
        asked.append(json.loads(body))
        return {}

    async with Engine(Settings(data_dir=tmp_path / "library")) as engine:
        await engine.prepare(Request("chat", agent.body(), ask_model=ask_model))
    assert [(body["store"], "max_completion_tokens" in body) for body in asked] == [(False, True)]


@pytest.mark.parametrize("plan", SIGN_INS)
def test_a_subscription_is_not_spent_and_the_log_says_so_once(start_proxy, provider, caplog, plan):
    agent = bury(start_proxy(budget=BUDGET).agent(**SIGN_INS[plan]))

    assert set(OURS) - set(tool_names(agent.exchanges[-1].sent)) == {"context_ask"}
    assert "digest" in command(agent, "/compact")
    assert provider.side_calls == []
    assert caplog.text.count("subscription_side_calls") == 1


def test_the_operator_may_allow_it(start_proxy, provider):
    compact(start_proxy(subscription_side_calls=True).agent(**SIGN_INS["claude"]))
    assert len(provider.side_calls) == 1


def test_without_tokens_for_side_calls_the_sub_agent_is_not_offered(start_proxy):
    exchange = start_proxy(budget=BUDGET, side_tokens_per_day=0).agent().work_until_rewritten()
    assert set(OURS) - set(tool_names(exchange.sent)) == {"context_ask"}


@pytest.mark.parametrize("key_env", [None, "HELD"])
def test_a_side_model_elsewhere_is_shown_none_of_the_clients_keys(start_proxy, other, monkeypatch, key_env):
    monkeypatch.setenv("HELD", "sk-held")
    route = {"model": "small", "upstream": other.url, "key_env": key_env}
    proxy = start_proxy(side_model="small", routes=[route], tenants=TENANTS)

    compact(proxy.agent(headers=GATEWAY | {"chatgpt-account-id": "account"}))
    [sent] = other.requests
    assert sent.headers.get("authorization") == (key_env and "Bearer sk-held")
    assert not {*GATEWAY, "chatgpt-account-id"} & {name.lower() for name in sent.headers}


def test_a_routed_conversations_key_does_not_reach_the_usual_upstream(start_proxy, provider, other):
    proxy = start_proxy(upstream=other.url, side_model="small", routes=[{"model": "gpt-*", "upstream": provider.url}])
    compact(proxy.agent())
    assert [KEY in str(sent.headers) for sent in other.requests] == [False]


def test_a_side_model_on_another_route_to_the_same_upstream_gets_the_key(start_proxy, provider):
    compact(start_proxy(side_model="small", routes=[{"model": "small", "upstream": provider.url}]).agent())
    assert [KEY in str(sent.headers) for sent in provider.side_calls] == [True]


def test_data_that_is_tied_to_a_place_goes_to_no_other_upstream(start_proxy, other, caplog):
    proxy = start_proxy(side_model="small", routes=[{"model": "small", "upstream": other.url}])

    assert "digest" in compact(proxy.agent(api="anthropic", inference_geo="us"))
    assert other.requests == [] and "where their data may go" in caplog.text
