"""A cache write, a rewrite or a summary is paid for only where a later request will read it."""

import pytest

from tests.support import prose, rewrites
from tests.support.habits import chat, sending, share_of_direct, window
from tierwise.simulator import flavours


@pytest.fixture
def claude(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    proxy = start_proxy(budget=6000)
    return lambda: proxy.agent(api="anthropic", model="claude-sonnet-4-6", tools=())


def test_a_long_document_with_one_follow_up_is_not_written_to_the_cache(claude):
    agent = claude()
    agent.say(prose("report", 3000))
    agent.say("Shorter, please.")
    assert [exchange.sent.raw for exchange in agent.exchanges] == [exchange.raw for exchange in agent.exchanges]
    assert agent.say("And in French.").sent.usage.written


@pytest.mark.parametrize("pinned", [0, 2])
@pytest.mark.parametrize("answered", [400, 1500], ids=["within the budget", "over it"])
def test_a_sliding_window_pays_for_no_writes_and_no_summaries(claude, provider, pinned, answered):
    agent = sending(claude(), window(11, pinned))
    chat(agent, 8, answered=answered)
    sliding = chat(agent, 8, answered=answered)
    assert sum(exchange.sent.usage.written for exchange in sliding) < 0.05 * sliding[0].sent.usage.prompt
    assert len(provider.side_calls) <= 1
    assert share_of_direct(agent, sliding) <= 1


def test_examples_that_many_requests_share_are_cached_and_their_questions_are_not(claude):
    examples = claude()
    chat(examples, 2, asked=1000, answered=20)
    exchanges = []
    for number in range(4):
        agent = claude()
        agent.history = list(examples.history)
        exchanges.append(agent.say(prose(number, 1000)))
    assert exchanges[-1].sent.usage.cached > 1500
    assert exchanges[-1].sent.usage.written == 0


def test_a_small_view_is_left_alone_in_mid_task(start_proxy):
    agent = start_proxy(budget=96_000, models={"*": {"cache_read": 0.5}}).agent()  # so that a rewrite would pay
    agent.work(16)
    agent.say("/compact")
    assert not rewrites(agent.work(30)[1:])


@pytest.mark.parametrize("turns", ["ab", "aaab", "abc"])
def test_models_that_take_turns_keep_their_caches(start_proxy, turns):
    agent = start_proxy(budget=12_000, summaries=False).agent()
    models = {"a": "gpt-5.4", "b": "gpt-5.4-mini", "c": "gpt-5.4-nano"}
    for number in range(36):
        agent.fields["model"] = models[turns[number % len(turns)]]
        agent.work()
    assert len(rewrites(agent.exchanges)) < 7
    assert share_of_direct(agent, agent.exchanges) < 1.03


def test_a_change_to_another_model_for_good_is_a_free_rewrite(start_proxy):
    agent = start_proxy(budget=12_000).agent()
    agent.work(8)
    agent.fields["model"] = "gpt-5.4-mini"
    assert agent.work()[0].reason == "cold"
