"""Shadow mode prices all that serving would do, spends nothing, and leaves nothing that could mislead a model."""

from functools import partial

import pytest

from tests.recall.small_talk import FACT, QUESTION, chat
from tests.steering.scenes import BUDGET, command, seen, summaries_in, work_calmly, work_until
from tests.support import marks, text_of
from tests.support.wires import WIRES
from tierwise.simulator import Answer, flavours

DOLLARS = "tierwise_cost_dollars_total"
FILLER = "summary summary"


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET, shadow=True)


@pytest.fixture(params=WIRES)
def shadowed(request, proxy, provider):
    """An agent of each API, whose stored view holds a stand-in for a summary."""
    if request.param == "anthropic":
        provider.flavour = flavours.ANTHROPIC
    agent = proxy.agent(api=request.param)
    work_until(proxy, agent, partial(holds_a_summary, proxy))
    return agent


def holds_a_summary(proxy, exchange):
    context = proxy.http.get(f"{proxy.url}/_tierwise/conversations/{exchange.conversation}/context")
    return "A summary covers" in context.text


def assert_no_model_saw_a_stand_in(provider):
    for request in provider.requests + provider.side_calls:
        assert FILLER not in text_of(request.body)


def test_no_side_call_is_made_and_nothing_is_booked(start_proxy, provider):
    proxy = start_proxy(budget=BUDGET, shadow=True)
    agent = proxy.agent()
    work_until(proxy, agent, partial(holds_a_summary, proxy))
    agent.finish()
    agent.say("/compact")

    assert all(exchange.sent.raw == exchange.raw for exchange in agent.exchanges)
    assert provider.side_calls == []
    assert proxy.metric("tierwise_side_calls_total") == 0
    assert proxy.metric("tierwise_summaries_total") == 0
    assert proxy.metric(DOLLARS, kind="actual") == proxy.metric(DOLLARS, kind="direct")


def test_a_stand_in_that_the_daily_cap_stops_is_no_failed_side_call(start_proxy):
    proxy = start_proxy(budget=BUDGET, shadow=True, side_tokens_per_day=0)
    work_calmly(proxy, proxy.agent(), 60)  # until a summary is long due
    assert proxy.metric("tierwise_side_calls_total") == 0


def test_the_planned_cost_includes_the_summaries(start_proxy, provider, tmp_path):
    def dollars(kind, **settings):
        name = "-".join(settings) or "served"
        proxy = start_proxy(budget=BUDGET, data_dir=tmp_path / name, **settings)
        work_calmly(proxy, proxy.agent(system=f"You are {name}."), 45)  # with a prefix, and so a cache, of its own
        return proxy.metric(DOLLARS, kind=kind)

    provider.improvise.reply = Answer("The ledger rounds too early. " * 20)  # about as long as a stand-in
    served = dollars("actual")
    planned = dollars("planned", shadow=True)
    assert planned == pytest.approx(served, rel=0.05)


def test_the_planned_size_includes_automatic_recall(start_proxy, proxy, tmp_path):
    proxy.restart(summaries=False)
    serving = start_proxy(budget=BUDGET, summaries=False, data_dir=tmp_path / "served")
    served = chat(serving.agent())
    shadowed = proxy.agent()
    shadowed.tools = ()
    for exchange in served.exchanges:
        shadowed.post(exchange.raw)
    shadowed.history = list(served.history)
    for each in (proxy, serving):
        each.restart(budget=2 * BUDGET)  # their rewrites may be a request apart, which would leave them unequal room
    planned_without = shadowed.fork().say("Thanks.").tokens("planned")
    sent_without = served.fork().say("Thanks.").tokens("sent")
    planned = shadowed.say(QUESTION)
    sent = served.say(QUESTION)

    assert planned.sent.raw == planned.raw
    assert planned.tokens("planned") - planned_without == pytest.approx(sent.tokens("sent") - sent_without, rel=0.05)
    assert FACT in text_of(sent.messages[-1])


def test_once_shadow_is_off_a_real_summary_takes_the_stand_ins_place(proxy, provider, shadowed):
    proxy.restart(shadow=False)
    [first] = work_calmly(proxy, shadowed, 1)
    assert first.action == "rewritten"
    work_until(proxy, shadowed, summaries_in)
    assert_no_model_saw_a_stand_in(provider)


@pytest.mark.parametrize("shadowed", ["anthropic"], indirect=True)
def test_counting_tokens_shows_no_stand_in(proxy, provider, shadowed):
    proxy.restart(shadow=False)
    shadowed.add_results("ok")
    url = f"{proxy.url}/v1/messages/count_tokens"
    proxy.http.post(url, json=shadowed.body(), headers=shadowed.wire.credential(shadowed.key)).raise_for_status()
    assert provider.side_calls[-1].path.endswith("count_tokens")
    assert_no_model_saw_a_stand_in(provider)


@pytest.mark.parametrize("typed", ["/compact", "/summarize", "/context"])
def test_a_command_builds_on_no_stand_in(proxy, provider, shadowed, typed):
    shadowed.finish()
    proxy.restart(shadow=False)
    command(shadowed, typed)
    assert marks(seen(shadowed.say("Go on.")))
    assert_no_model_saw_a_stand_in(provider)


@pytest.mark.parametrize("failure", ["full", "broken"])
def test_failing_open_sends_no_stand_in(proxy, provider, shadowed, failure):
    proxy.restart(shadow=False)
    shadowed.may_fail_open = True
    with proxy.archive.full():
        exchanges = shadowed.work()  # this one reads the shadow's view, and leaves it in memory
    with getattr(proxy.archive, failure)():
        exchanges += shadowed.work(2)
    assert {exchange.action for exchange in exchanges} == {"fail-open"}
    assert_no_model_saw_a_stand_in(provider)


def test_an_opted_out_request_keeps_no_stand_in_for_the_next(proxy, provider, shadowed):
    proxy.restart(shadow=False)
    shadowed.work(headers={"x-tierwise-rewrite": "off"})
    assert shadowed.work()[0].action == "rewritten"
    assert_no_model_saw_a_stand_in(provider)
