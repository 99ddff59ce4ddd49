"""A turn-scoped system message holds until the next message of the user's or a tool's."""

from tests.recall.scenes import READ, SEARCH, go_on
from tests.support import assert_append_only, source_file, tool
from tests.support.shapes import objects
from tierwise.simulator import Answer, flavours

REMINDER = {"role": "system", "clear_at": "next_user_message", "content": "Keep it under ten words."}


def test_the_marker_goes_before_it(proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    agent = proxy.agent(api="anthropic")
    agent.work()
    for number in range(10):
        agent.add_results(source_file(number, 500))
        agent.history.append(REMINDER)
        exchange = agent.send(Answer(calls=[tool("run")]))
        assert len(exchange.attempts) == 1
    assert any("cache_control" in each for each in objects(exchange.messages[-2]))


def test_it_follows_the_results_of_each_hidden_round_and_no_later_turn(rewritten):
    agent = rewritten("anthropic")
    agent.history.append(REMINDER)
    exchange = agent.send(Answer(calls=[SEARCH]), Answer(calls=[READ]), Answer("So."))
    assert [attempt.body["messages"][-1] for attempt in exchange.attempts] == [REMINDER] * 3
    later = go_on(agent, Answer(calls=[SEARCH]), Answer("So."))
    assert later.messages[-1]["role"] == "user"
    assert_append_only(agent.exchanges)
