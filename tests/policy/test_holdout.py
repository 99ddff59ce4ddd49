"""A held-out conversation goes out as it came, and stays on its side whatever happens."""

import json
import uuid

import pytest

from tests.apis.stored_responses.scenes import Chaining
from tests.steering.scenes import BUDGET, work_calmly
from tests.support.wires import ALL_WIRES
from tierwise.simulator import Answer, flavours

MANY = 24  # at a share of a half, all land on one side once in eight million runs
SUMMARY = "This session continues from a summary: the totals were wrong."
SESSIONS = {
    "claude-code": lambda name: {"headers": {"x-claude-code-session-id": name}},
    "claude-code-body": lambda name: {"metadata": {"user_id": json.dumps({"device_id": "d1", "session_id": name})}},
    "claude-code-earlier": lambda name: {"metadata": {"user_id": f"user_d1_account__session_{name}"}},
    "codex": lambda name: {"headers": {"session-id": name}},
    "codex-nested-sub-agent": lambda name: {"headers": {"session-id": name, "x-codex-parent-thread-id": new_id()}},
    "codex-earlier-sub-agent": lambda name: {"headers": {"session_id": new_id(), "x-codex-parent-thread-id": name}},
    "codex-body": lambda name: {"prompt_cache_key": name},
    "opencode": lambda name: {"headers": {"x-session-affinity": name}},
    "opencode-sub-agent": lambda name: {"headers": {"x-session-affinity": new_id(), "x-parent-session-id": name}},
}
either_side = pytest.mark.parametrize("share", [0, 1])


def new_id():
    return str(uuid.uuid4())


def in_session(proxy, name=None, **options):
    return proxy.agent(headers={"x-session-id": name or new_id()}, **options)


def held(*exchanges):
    return {exchange.action == "holdout" for exchange in exchanges}


def group(proxy, exchange):
    sql = "SELECT session, holdout_share, is_held_out FROM conversations WHERE id = ?"
    return proxy.archive.sql(sql, exchange.conversation)[0]


def assert_untouched(agent):
    assert all(exchange.sent.raw == exchange.raw for exchange in agent.exchanges)


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses", "gemini", "converse"])
def test_it_goes_out_as_it_came_and_is_archived_with_both_bills(start_proxy, provider, api):
    proxy = start_proxy(holdout=1, memory=True, self_manage=True, single_user=True, upstream=provider.url)
    agent = proxy.agent(api=api, stream=api != "chat", model=ALL_WIRES[api].model)
    agent.work(8, tokens=1500)
    agent.finish()
    last = agent.say("/compact")
    proxy.settle()

    assert held(*agent.exchanges) == {True}
    assert_untouched(agent)
    assert provider.side_calls == []
    assert last.tokens("planned") < last.tokens("sent") == last.tokens("received")
    assert group(proxy, last)[1:] == (1, 1)
    bills = proxy.archive.sql("SELECT cost, direct_cost, planned_cost FROM requests")
    assert len(bills) == 10
    assert all(cost == direct > 0 and planned > 0 for cost, direct, planned in bills)


def test_its_planned_cost_is_what_serving_would_have_cost(start_proxy, provider, tmp_path):
    def total(column, name, **settings):
        proxy = start_proxy(budget=BUDGET, data_dir=tmp_path / name, **settings)
        work_calmly(proxy, proxy.agent(system=f"You are {name}."), 45)
        return proxy.archive.sql(f"SELECT SUM({column} + side_cost) FROM requests")[0][0]

    provider.improvise.reply = Answer("The ledger rounds too early. " * 20)
    planned = total("planned_cost", "held", holdout=1)
    assert provider.side_calls == []
    assert planned == pytest.approx(total("cost", "served"), rel=0.05)


def test_its_tokens_are_counted_as_they_came(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    proxy = start_proxy(holdout=1)
    agent = proxy.agent(api="anthropic")
    agent.work(8, tokens=1500)
    agent.add_results("ok")
    proxy.restart(holdout=0)

    url = f"{proxy.url}/v1/messages/count_tokens"
    proxy.http.post(url, json=agent.body(), headers=agent.wire.credential(agent.key)).raise_for_status()
    assert provider.side_calls[-1].body == agent.body()


def test_a_stored_chain_stays_with_the_provider(start_proxy):
    agent = Chaining(start_proxy(holdout=1))
    agent.work(8, tokens=1500)
    assert held(*agent.exchanges) == {True}
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert_untouched(agent)


@either_side
@pytest.mark.store
def test_a_new_share_moves_no_conversation_nor_its_forks(start_proxy, share):
    proxy = start_proxy(holdout=share)
    agent = proxy.agent()
    agent.say("Hi", Answer("Hello."))
    early_edit = agent.fork()
    agent.work(3)
    agent.finish()
    late_edit = agent.fork()
    agent.say("Now the tax.")
    proxy.restart(holdout=1 - share)

    later = [agent.say("Go on."), early_edit.say("Another task."), late_edit.say("No, the ledger.")]
    assert len({exchange.conversation for exchange in later}) == 3
    assert held(*later) == {bool(share)}
    [(_, *side)] = {group(proxy, exchange) for exchange in later}
    assert side == [share or None, share]
    assert held(proxy.agent().say("A new one.")) == {not share}


@pytest.mark.parametrize("client", SESSIONS)
def test_a_session_keeps_its_side_through_compaction(start_proxy, client):
    rolled_out = start_proxy(holdout=0)
    name = new_id()
    first = start_proxy(holdout=1).agent(**SESSIONS[client](name)).say("Fix the totals.")
    compacted = rolled_out.agent(**SESSIONS[client](name)).say(SUMMARY)
    other = rolled_out.agent(**SESSIONS[client](new_id())).say(SUMMARY)

    assert (held(first, compacted), held(other)) == ({True}, {False})
    assert first.conversation != compacted.conversation
    assert group(rolled_out, first) == group(rolled_out, compacted)
    assert name not in group(rolled_out, first)[0]


@either_side
@pytest.mark.store
def test_a_session_that_is_resumed_under_another_id_keeps_its_side(start_proxy, share):
    proxy = start_proxy(holdout=share)
    agent = in_session(proxy)
    [first, _] = agent.work(2)
    proxy.restart(holdout=1 - share)

    agent.headers = {"x-session-id": "resumed"}
    resumed = agent.work(2)
    compacted = in_session(proxy, "resumed").say(SUMMARY)
    assert {exchange.conversation for exchange in resumed} == {first.conversation}
    assert group(proxy, compacted) == group(proxy, first)


@pytest.mark.store
def test_one_users_session_id_means_nothing_for_another(start_proxy):
    in_session(start_proxy(holdout=1), "1", user="ana").say("Hi")
    assert held(in_session(start_proxy(holdout=0), "1", user="ben").say("Hi")) == {False}


@pytest.mark.store
def test_sessions_that_say_the_very_same_are_drawn_apart_and_stay_so(start_proxy):
    replicas = [start_proxy(holdout=0.5), start_proxy(holdout=0.5)]
    agents = [in_session(replicas[0]) for _ in range(MANY)]
    for replica in (*replicas, replicas[0]):
        for agent in agents:
            agent.url = replica.url
            agent.say("Hi", Answer("Hello."))

    assert held(*(agent.exchanges[0] for agent in agents)) == {True, False}
    for agent in agents:
        assert len({(each.conversation, each.action) for each in agent.exchanges}) == 1


@pytest.mark.store
def test_conversations_that_greet_alike_are_drawn_apart_once_they_differ(start_proxy):
    proxy = start_proxy(holdout=0.5)
    agents = [proxy.agent(prompt_cache_key="support-bot") for _ in range(MANY)]
    for number, agent in enumerate(agents):
        agent.say("Hi", Answer("Hello."))
        agent.say(f"Where is order {number}?")
        agent.say("Thanks.")

    assert held(*(agent.exchanges[1] for agent in agents)) == {True, False}
    assert all(len(held(*agent.exchanges[1:])) == 1 for agent in agents)
    assert len({group(proxy, agent.exchanges[-1]) for agent in agents}) == MANY


def test_prompts_with_the_same_examples_are_drawn_apart(start_proxy):
    proxy = start_proxy(holdout=0.5)
    examples = [{"role": "user", "content": "Sort: a late parcel"}, {"role": "assistant", "content": "Delivery"}]
    firsts = []
    for number in range(MANY):
        agent = proxy.agent()
        agent.history = list(examples)
        firsts.append(agent.say(f"Sort: ticket {number}"))
    assert held(*firsts) == {True, False}


@pytest.mark.parametrize("failure", ["full", "broken"])
@pytest.mark.store
def test_it_stays_untouched_while_the_store_fails(start_proxy, failure):
    proxy = start_proxy(holdout=1)
    agent = proxy.agent()
    agent.work(8, tokens=1500)
    proxy.restart(holdout=0)
    agent.work()
    agent.may_fail_open = True
    with getattr(proxy.archive, failure)():
        assert {exchange.action for exchange in agent.work(2)} == {"fail-open"}

    assert held(*agent.work(2)) == {True}
    assert_untouched(agent)


@pytest.mark.parametrize(("shadow", "rewrite", "action"), [(True, "on", "shadow"), (False, "off", "off")])
def test_what_would_be_untouched_on_both_sides_is_not_drawn(start_proxy, shadow, rewrite, action):
    proxy = start_proxy(holdout=1, shadow=shadow)
    exchange = proxy.agent().say("Hi", headers={"x-tierwise-rewrite": rewrite})
    assert exchange.action == action
    assert group(proxy, exchange) == (None, None, 0)
