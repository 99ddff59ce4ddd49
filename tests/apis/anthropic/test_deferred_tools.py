"""Tools that stay out of the prompt until the model finds them. Claude Code declares each one only then."""

import pytest

from tests.support import assert_append_only, prose, tool
from tests.support.shapes import of_type
from tierwise.simulator import Answer, flavours


@pytest.fixture
def proxy(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    return start_proxy(budget=8000)


@pytest.fixture
def agent(proxy):
    agent = proxy.agent(api="anthropic", model="claude-opus-5-5", tools=())
    agent.fields["tools"] = [agent.wire.tool("read"), agent.wire.tool("find_tools")]
    return agent


def declare(agent, name):
    agent.fields["tools"].append(agent.wire.tool(name) | {"description": prose(name, 200), "defer_loading": True})


def load(agent, name):
    """Has the model search for a tool, and returns the request that first declares it."""
    agent.report("ok", then=Answer(thinking="I need another tool.", calls=[tool("find_tools", query=name)]))
    declare(agent, name)
    reference = {"type": "tool_reference", "tool_name": name}
    result = {"type": "tool_result", "tool_use_id": agent.open_calls[0], "content": [reference]}
    agent.history.append({"role": "user", "content": [result]})
    return agent.send(Answer(calls=[tool(name)]))


def test_loading_a_tool_keeps_the_view_and_the_cache(agent):
    agent.work_until_rewritten(thinking=True)
    for name in ("deploy", "revert", "announce"):
        agent.work(2, thinking=True)
        loading = load(agent, name)
        assert loading.action == "appended"
        assert loading.sent.usage.cached == agent.exchanges[-2].sent.usage.prompt
    assert_append_only(agent.exchanges)


def test_a_direct_call_would_have_kept_its_cache_too(agent, proxy):
    agent.fields["cache_control"] = {"type": "ephemeral"}
    agent.work_until_rewritten()
    before = proxy.metric("tierwise_cost_dollars_total", kind="direct")
    load(agent, "deploy")
    # A miss would cost about as much as writing the history to the cache did in the first place.
    assert proxy.metric("tierwise_cost_dollars_total", kind="direct") - before < before / 4


def test_a_loaded_tool_outlives_the_rewrites_and_a_compaction(agent):
    agent.work()
    load(agent, "deploy")
    agent.work_until_rewritten()
    agent.work_until_rewritten()
    agent.finish()
    agent.say("/compact")
    agent.say("Deploy it again.")
    for exchange in agent.exchanges[2:]:
        if exchange.attempts:
            assert [block["tool_name"] for block in of_type(exchange.messages, "tool_reference")] == ["deploy"]
            assert agent.fields["tools"][-1] in exchange.sent.body["tools"]


def test_tools_that_are_not_loaded_count_for_nothing(agent):
    other = agent.fork()
    for number in range(100):
        declare(other, f"depot_{number}")
    few, many = agent.say("Hello."), other.say("Howdy.")
    assert many.tokens("received") == pytest.approx(few.tokens("received"), abs=3)


def test_the_archive_has_each_requests_own_tools(agent, proxy):
    declare(agent, "deploy")
    agent.work()
    agent.fields["tools"].pop()
    agent.work()
    load(agent, "revert")
    stored = "SELECT DISTINCT hash FROM requests JOIN blobs ON hash = preamble"
    assert len(proxy.archive.sql(stored)) == 3
