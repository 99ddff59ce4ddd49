"""However far away PostgreSQL is, a request goes there three times: to look, to store itself, and for its answer."""

import pytest

from tests.apis.stored_responses.scenes import Chaining, Referring
from tests.memory.scenes import PRIYA, chat, write
from tests.steering.scenes import BUDGET, Summariser, summaries_in, work_until_summarising
from tests.support import assert_append_only, eventually, habits, marks, rewrites
from tests.support.relay import Relay
from tierwise.simulator import Answer, Raw

CONNECTIONS = 3


@pytest.fixture
def relay(postgres):
    with Relay(postgres.port) as relay:
        yield relay


@pytest.fixture
def start_far(start_proxy, relay, postgres_url, tmp_path):
    """Starts a replica that reaches the store through the relay, and has opened its connections."""

    def start(name="a", **settings):
        settings = {"budget": BUDGET, "summaries": False} | settings
        proxy = start_proxy(store=relay.url(postgres_url), data_dir=tmp_path / name, **settings)
        pool = proxy.app.engine.parts.database._pool._pool
        pool.resize(CONNECTIONS, CONNECTIONS)  # so that none is opened while we count
        eventually(lambda: pool.get_stats()["pool_available"] == CONNECTIONS)
        return proxy

    return start


@pytest.fixture
def count(relay):
    """Returns a list that gets the round trips of each of an agent's requests from now on."""

    def count(agent):
        counts = []
        post = agent.post

        def counted(*arguments, **options):
            before = relay.trips
            exchange = post(*arguments, **options)
            counts.append(relay.trips - before)
            return exchange

        agent.post = counted
        return counts

    return count


def in_turns(agent, replicas, step, times):
    """Each request goes to the next replica."""
    for number in range(times):
        agent.url = replicas[number % len(replicas)].url
        step()


@pytest.mark.parametrize(("api", "replicas"), [("anthropic", "a"), ("chat", "ab")])
def test_first_appended_and_rewritten_requests(start_far, count, clock, api, replicas):
    replicas = [start_far(name) for name in replicas]
    agent = replicas[0].agent(api=api, stream=api == "anthropic", headers={"x-session-id": "one"})
    trips = count(agent)

    def step():
        clock.now += 40  # lessons are read again
        agent.work()

    in_turns(agent, replicas, step, 16)

    assert len(rewrites(agent.exchanges)) >= 2
    assert_append_only(agent.exchanges)
    assert trips == [3] * 16


def test_a_refused_request_stores_its_error_within_the_same_three(start_far, count):
    proxy = start_far()
    agent = proxy.agent()
    agent.work(2)
    counts = count(agent)
    agent.report("ok", then=Raw(429, b"Slow down."), status=429)
    assert counts == [3]
    assert "Slow down." in str(proxy.archive.sql("SELECT course FROM requests"))


def test_a_replica_that_has_never_seen_the_conversation(start_far, count):
    agent = start_far("a").agent()
    agent.work_until_rewritten(tokens=900)
    agent.url = start_far("b").url
    trips = count(agent)

    assert marks(agent.work(tokens=10)[0].messages)
    assert_append_only(agent.exchanges)
    assert trips == [3]


def test_a_rewrite_that_adopts_another_replicas_summary(start_far, count, provider):
    a, b = start_far("a", summaries=True), start_far("b")
    provider.improvise = Summariser(provider)
    agent = a.agent()
    work_until_summarising(a, agent)
    a.settle()
    agent.url = b.url
    trips = count(agent)

    assert summaries_in(agent.work_until_rewritten()) == [1]
    assert set(trips) == {3}


def test_a_retry_a_fork_and_a_look_alike(start_far, count):
    proxy = start_far()
    agent = proxy.agent()
    habits.chat(agent, 3)
    stranger = proxy.agent(system="You are a poet.")
    trips, strangers_trips = count(agent), count(stranger)

    agent.post(agent.exchanges[1].raw, Answer("Again."))
    del agent.history[2:]
    fork = agent.say("Or rather this.", Answer("Very well."))
    look_alike = stranger.say(agent.history[0]["content"], Answer("A poem."))
    stranger.say("Another.", Answer("Another poem."))

    assert len({each.conversation for each in (agent.exchanges[0], fork, look_alike)}) == 3
    assert trips + strangers_trips == [3] * 4


@pytest.mark.parametrize(
    ("habit", "replicas", "most"),
    [("status", "ab", 3), ("template", "a", 3), ("blanking", "ab", 3), ("window", "a", 3), ("window", "ab", 4)],
)
def test_a_client_that_changes_its_history(start_far, count, habit, replicas, most):
    change = {
        "status": habits.with_status,
        "template": habits.in_template,
        "blanking": habits.blanking(2),
        "window": habits.window(5),
    }[habit]
    replicas = [start_far(name) for name in replicas]
    agent = habits.sending(replicas[0].agent(), change)
    trips = count(agent)

    in_turns(agent, replicas, agent.work if habit == "blanking" else lambda: habits.chat(agent, 1), 12)

    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert max(trips) == most


def test_two_thousand_new_messages(start_far, count):
    proxy = start_far()
    agent = proxy.agent()
    for number in range(1000):
        agent.history += [{"role": "user", "content": f"{number}?"}, {"role": "assistant", "content": f"{number}."}]
    trips = count(agent)

    exchange = agent.say("And now?", Answer("Enough."))

    assert proxy.archive.history(exchange.conversation) == agent.history
    assert trips[0] == 3


@pytest.mark.parametrize(("client", "replicas", "most"), [(Chaining, "a", 3), (Chaining, "ab", 4), (Referring, "a", 4)])
def test_a_history_that_is_left_with_the_provider(start_far, count, client, replicas, most):
    """Its messages must be read before it can be looked up, unless this replica gave the last answer and has them."""
    replicas = [start_far(name) for name in replicas]
    agent = client(replicas[0])
    trips = count(agent)

    in_turns(agent, replicas, lambda: agent.work(thinking=True), 12)

    assert rewrites(agent.exchanges)
    assert max(trips) == most


def test_memory_with_its_brief_and_its_search(start_far, count):
    a, b = start_far("a", memory=True), start_far("b", memory=True)
    agent = chat(b, tools=())
    trips = count(agent)
    agent.say("Hello.", Answer("Hello."))
    write(chat(a), PRIYA)
    chat(a, tools=()).say("The kestrel invoice is filed under heliotrope.", Answer("Noted."))
    a.settle()

    found = agent.say("Where is the kestrel invoice filed?", Answer("Under heliotrope."))
    newcomer = chat(b, tools=())
    newcomers_trips = count(newcomer)
    briefed = newcomer.say("Draft a greeting.", Answer("Dear all."))

    assert b"heliotrope" in found.sent.raw and b"Priya" in briefed.sent.raw
    assert trips + newcomers_trips == [3] * 3


def test_connections_that_were_lost_unnoticed_fail_no_request(start_far, relay, provider):
    proxy = start_far()
    agent = proxy.agent()
    agent.work_until_rewritten()
    relay.forget_connections()

    def lose_them_again(request):
        relay.forget_connections()
        return Answer("Done.")

    provider.improvise = lose_them_again
    exchange = agent.report("ok")

    assert exchange.action == "appended"
    assert proxy.archive.history(exchange.conversation) == agent.history
