"""Replicas on one PostgreSQL, behind a load balancer with no stickiness."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.memory.scenes import PRIYA, Dreams, brief, chat, versions
from tests.recall.scenes import READ, SEARCH, go_on
from tests.steering.scenes import BUDGET, PROVIDERS, Summariser, summaries_in, work_until_summarising
from tests.support import CLIENT_HEADER, Agent, assert_append_only, eventually, rewrites
from tierwise.memory import dreamer
from tierwise.simulator import Answer, Simulator


def converse(agent, proxies, steps=24):
    """Each request goes to the next proxy, and now and then the model looks something up."""
    turns = itertools.cycle(proxies)
    for step in range(steps):
        proxy = next(turns)
        agent.url = proxy.url
        if step % 5 == 4 and rewrites(agent.exchanges):
            go_on(agent, Answer("Let me look.", calls=[SEARCH]), Answer(calls=[READ]), Answer("Found."))
        else:
            agent.work(thinking=True)
        proxy.settle()
    return agent.exchanges


@pytest.mark.parametrize("name", ["openai", "bound", "responses"])
def test_two_replicas_taking_turns_send_the_same_bytes_as_one(start_proxy, start_replica, provider, http, clock, name):
    api, model, provider.flavour = PROVIDERS[name]
    # Lookups and a cheap cache make so small a conversation lose, and then it is no longer rewritten.
    settings = {"summaries": False, "models": {"*": {"cache_read": 0.3}}}
    replicas = [start_replica(each, **settings) for each in "ab"]
    shared = converse(replicas[0].agent(api=api, model=model), replicas)
    # A provider of its own, so that its cache is as cold and its ids are the same.
    with Simulator(clock=clock, client_header=CLIENT_HEADER) as second:
        second.flavour = provider.flavour
        one = start_proxy(store=None, upstream=second.url, budget=BUDGET, **settings)
        alone = converse(Agent(http, one.url, second, api=api, model=model), [one])

    assert len(rewrites(shared)) >= 2 and any(len(exchange.attempts) == 3 for exchange in shared)
    assert [request.raw for request in provider.requests] == [request.raw for request in second.requests]
    assert [exchange.action for exchange in shared] == [exchange.action for exchange in alone]
    assert len({exchange.conversation for exchange in shared}) == 1


def test_a_request_that_races_on_two_replicas_is_sent_alike(start_replica):
    a, b = start_replica("a", summaries=False), start_replica("b", summaries=False)
    agent = a.agent()
    agent.work_until_rewritten()
    agent.add_results("ok")
    twin = agent.fork()
    twin.url = b.url
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda each: each.send(), [agent, twin])
    assert (first.sent.raw, first.conversation) == (second.sent.raw, second.conversation)


def test_a_summary_is_made_once_and_adopted_by_the_other_replica(start_replica, provider):
    a, b = start_replica("a"), start_replica("b")
    provider.improvise = summariser = Summariser(provider)
    agent, summariser.reply = a.agent(), Answer("Summary 1: the ledger rounds too early.", delay=math.inf)
    work_until_summarising(a, agent)
    agent.url = b.url
    agent.work(8)
    b.settle()
    assert len(provider.side_calls) == 1

    provider.resume()
    a.settle()
    assert summaries_in(agent.work_until_rewritten()) == [1]
    assert_append_only(agent.exchanges)


def test_a_conversation_that_both_replicas_served_is_dreamed_of_once(start_replica, provider, monkeypatch):
    monkeypatch.setattr(dreamer, "TICK_SECONDS", 0.01)
    a, b = start_replica("a", memory=True), start_replica("b", memory=True)
    provider.improvise = dreams = Dreams(a)
    agent = chat(a)
    agent.say(PRIYA["quote"])
    agent.url = b.url
    agent.say("Draft a greeting.")
    dreams.idle(facts=[PRIYA])
    b.settle()

    eventually(lambda: all("Priya" in brief(replica) for replica in (a, b)))
    assert len([call for call in provider.side_calls if b"greeting" in call.raw]) == 1
    assert len(versions(a)) == 1
