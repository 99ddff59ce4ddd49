"""A conversation on which we lose stops being rewritten, and says so."""

import logging

import pytest

from tests.support import BUDGET, prose, rewrites, tool
from tierwise.simulator import Answer, flavours

DOLLARS = "tierwise_cost_dollars_total"


def talk(agent, turns):
    """A chat whose answers are so long that a rewrite makes room for only two more."""
    start = len(agent.exchanges)
    return [agent.say(f"Question {start + n}.", Answer(prose(start + n, 700))) for n in range(turns)]


def talk_until_stopped(agent):
    for _ in range(24):
        if talk(agent, 1)[0].header("stopped") == "dearer":
            return
    pytest.fail("the chat was never stopped")


def last_direct_cost(proxy):
    [(cost,)] = proxy.archive.sql("SELECT direct_cost FROM requests ORDER BY number DESC LIMIT 1")
    return cost


def test_rewrites_that_lose_stop_aloud_and_keep_the_view(proxy, caplog):
    caplog.set_level(logging.INFO, "tierwise")
    agent = proxy.agent(tools=())
    talk_until_stopped(agent)
    proxy.restart()
    before, *stopped = agent.exchanges[-1:] + talk(agent, 3)
    proxy.settle()

    assert [(exchange.action, exchange.header("stopped")) for exchange in stopped] == [("appended", "dearer")] * 3
    assert stopped[-1].messages[: len(before.messages)] == before.messages
    assert stopped[-1].tokens("sent") > BUDGET
    assert proxy.metric("tierwise_stopped_total", cause="dearer") == 3
    assert proxy.metric(DOLLARS, kind="actual") < proxy.metric(DOLLARS, kind="direct")
    assert "rewriting stopped: it would cost more than a direct call" in caplog.text


def test_a_stopped_conversation_is_still_shortened_for_the_window(proxy, provider):
    provider.window = 11_000
    agent = proxy.agent(tools=())
    talk_until_stopped(agent)
    assert rewrites(talk(agent, 6))


def test_a_stopped_conversation_takes_a_free_rewrite(proxy, clock):
    agent = proxy.agent(tools=())
    talk_until_stopped(agent)
    clock.advance(hours=2)
    assert talk(agent, 1)[0].action == "rewritten"


def test_a_pool_of_keys_keeps_its_shared_cache(proxy):
    agent = proxy.agent()
    for number in range(18):
        agent.key = f"sk-pool-{number % 3}"
        [last] = agent.work()
    assert not rewrites(agent.exchanges)
    assert last.header("stopped") == "shared_cache"


def test_keys_with_caches_of_their_own_are_rewritten(proxy, provider):
    agent = proxy.agent()
    for number in range(18):
        agent.key = f"sk-pool-{number % 3}"
        agent.fields["model"] = ("gpt-5.4", "gpt-5.5", "gpt-5.4-mini")[number % 3]  # each has a cache of its own
        agent.work()
    assert rewrites(agent.exchanges)
    assert proxy.metric("tierwise_stopped_total") == 0


def test_markers_that_are_never_read_are_left_out(proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    agent = proxy.agent(api="anthropic")
    for _ in range(12):
        provider.cache.clear()
        agent.work()
    writes = [exchange.sent.usage.written > 0 for exchange in agent.exchanges]
    assert 1 <= sum(writes) <= 3
    assert not any(writes[-3:])


def test_going_live_reports_the_first_change_of_the_prefix(start_proxy):
    proxy = start_proxy(shadow=True, summaries=False)
    agent = proxy.agent()
    agent.work(16)
    proxy.restart(shadow=False)
    assert [exchange.action for exchange in agent.work(2)] == ["rewritten", "appended"]
    assert proxy.metric("tierwise_rewrites_total") == 1


def test_the_direct_cache_of_each_model_outlives_a_restart(proxy):
    agent = proxy.agent()
    agent.work(16)
    usual = last_direct_cost(proxy)
    agent.fields["model"] = "gpt-5.5"
    agent.work()
    proxy.restart()
    agent.fields["model"] = "gpt-5.4"
    agent.work()
    assert usual < last_direct_cost(proxy) < 2 * usual


def test_a_hidden_round_counts_against_the_saving(proxy, agent):
    agent.work_until_rewritten()
    agent.work()
    usual = last_direct_cost(proxy)
    agent.add_results(prose("result", 500))
    exchange = agent.send(Answer(calls=[tool("context_read", id="m3")]), Answer("Found it."))
    [(cost,)] = proxy.archive.sql("SELECT cost FROM requests ORDER BY number DESC LIMIT 1")
    assert last_direct_cost(proxy) == pytest.approx(usual, rel=0.25)
    assert len(exchange.attempts) == 2
    assert cost > last_direct_cost(proxy)
