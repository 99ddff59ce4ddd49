"""Several requests on one conversation at once, through two proxies that share an archive."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.checks import assert_archived
from tests.recall.scenes import BUDGET, bury, results
from tests.support import assert_append_only, eventually, source_file, text_of, tool
from tierwise.simulator import Answer


@pytest.fixture
def proxies(start_proxy):
    return [start_proxy(budget=BUDGET, summaries=False) for _ in range(2)]


def race(proxies, agent, send, count=4):
    """None is answered until all have reached the provider."""
    racers, provider = [agent.fork() for _ in range(count)], agent.provider
    before = len(provider.requests)
    for number, racer in enumerate(racers):
        racer.url = proxies[number % 2].url
    with ThreadPoolExecutor(count) as pool:
        calls = [pool.submit(send, racer, number) for number, racer in enumerate(racers)]
        eventually(lambda: len(provider.requests) == before + count)
        provider.resume()
    return racers, [call.result() for call in calls]


def held(text, *calls):
    return Answer(text, calls=calls or [tool("run")], delay=math.inf)


def assert_each_goes_on(proxies, racers):
    for racer in racers:
        racer.work(2, tokens=50)
        assert_append_only(racer.exchanges)
        assert_archived(proxies[0], racer)


def test_the_same_request_many_times_at_a_rewrite(proxies, api):
    agent = proxies[0].agent(api=api)
    agent.work(4)
    agent.report(source_file("long", BUDGET), then=Answer(calls=[tool("run")]))
    racers, exchanges = race(proxies, agent, lambda racer, n: racer.report("ok", then=held(f"Answer {n}.")))
    assert "rewritten" in {exchange.action for exchange in exchanges}
    assert len({exchange.sent.raw for exchange in exchanges}) == 1
    for racer in racers:  # one that comes a moment later finds the rewrite stored, and only appends
        del racer.exchanges[:-1]
    assert_each_goes_on(proxies, racers)


def test_the_same_opening_many_times(proxies):
    racers, _ = race(proxies, proxies[0].agent(), lambda racer, n: racer.say("Hello", held(f"Answer {n}.")))
    assert_each_goes_on(proxies, racers)
    assert proxies[0].archive.copies_of("Hello") == 1


def test_different_continuations_become_branches(proxies):
    agent = bury(proxies[0].agent())
    racers, exchanges = race(proxies, agent, lambda racer, n: racer.report(f"Result {n}.", then=held("Next.")))
    assert len({exchange.conversation for exchange in exchanges}) == len(racers)
    assert_each_goes_on(proxies, racers)


def test_each_answer_keeps_its_own_hidden_round(proxies, api):
    def send(racer, number):
        racer.add_results("ok")
        return racer.send(held("", tool("context_search", query=f"needle{number}")), Answer(f"Answer {number}."))

    racers, _ = race(proxies, bury(proxies[0].agent(api=api, stream=True)), send)
    for number, racer in enumerate(racers):
        later = racer.say("Go on.", Answer(f"Going on with {number}."))
        assert [n for n in range(len(racers)) if f"needle{n}" in text_of(later.messages)] == [number]
        assert results(later.sent)[-1] == results(racer.exchanges[-2].sent)[-1]
    assert_each_goes_on(proxies, racers)
