"""A cache point is a block of its own. The simulator refuses a fifth, and one with nothing before it."""

import pytest

from tests.apis.converse.scenes import LLAMA, change_each_request, of_kind, point
from tests.support import assert_append_only, prose, rewrites
from tests.support.checks import assert_cache_holds
from tierwise.simulator import Flavour
from tierwise.simulator.rules import converse
from tierwise_core.apis import APIS
from tierwise_core.common.usage import Usage


@pytest.fixture
def agent(proxy):
    return proxy.agent(api="converse", system=prose("rules", 700))


@pytest.mark.parametrize("lifetime", [{}, {"ttl": "1h"}])
def test_a_moving_point_is_no_change_and_ours_take_its_lifetime(agent, lifetime):
    change_each_request(agent, lambda body: body["messages"][-1]["content"].append(point(**lifetime)))
    exchanges = agent.work(18)
    points = of_kind(exchanges[-1].messages, "cachePoint")

    assert len({exchange.conversation for exchange in exchanges}) == 1
    assert len(points) > 1
    assert all(each == point(**lifetime)["cachePoint"] for each in points)
    assert rewrites(exchanges)[-1].sent.usage.cached
    assert_append_only(exchanges)
    assert_cache_holds(exchanges)


def test_points_after_the_tools_and_the_system_text_take_their_slots(agent):
    def place(body):
        for blocks in (body["toolConfig"]["tools"], body["system"], *(m["content"] for m in body["messages"][-3::2])):
            blocks.append(point())

    change_each_request(agent, place)
    exchanges = [agent.work_until_rewritten(), *agent.work(4)]

    assert [len(exchange.attempts) for exchange in exchanges] == [1] * 5
    assert len(of_kind(exchanges[0].sent.body, "cachePoint")) == 4
    assert_cache_holds(exchanges)


def test_claude_gets_points_unasked_and_another_model_none(agent, proxy):
    exchanges = agent.work(10)
    assert exchanges[-1].messages[-1]["content"][-1] == point()
    assert_cache_holds(exchanges)
    assert not of_kind(proxy.agent(api="converse", model=LLAMA).work_until_rewritten().messages, "cachePoint")


def test_a_model_that_refuses_our_points_goes_on_without_and_still_saves(agent, provider):
    provider.flavour = Flavour(converse_rules=(*converse.COMMON, converse.no_cache_points), refusal_status=403)
    exchanges = agent.work(14)
    assert [exchange.header("retry") for exchange in exchanges if exchange.header("retry")] == ["markers"]
    assert exchanges[-1].tokens("sent") < exchanges[-1].tokens("received")


def test_usage_adds_the_cache_to_the_input_and_splits_writes_by_lifetime():
    writes = [{"ttl": "1h", "inputTokens": 300}, {"ttl": "5m", "inputTokens": 100}]
    usage = {"inputTokens": 7, "outputTokens": 9, "cacheReadInputTokens": 1000, "cacheWriteInputTokens": 400}
    reply = {"usage": usage | {"cacheDetails": writes}, "serviceTier": {"type": "priority"}}
    assert APIS["converse"].usage(reply) == Usage(1407, 1000, 400, 9, long_share=0.75, terms=("priority",))
