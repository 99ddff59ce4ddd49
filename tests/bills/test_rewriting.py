"""When the history is rewritten, and when it is only appended to."""

import pytest

from tests.support import BUDGET, assert_append_only, marks, prose, rewrites, source_file, tool
from tierwise.simulator import Answer, Raw, flavours


@pytest.fixture
def patient(start_proxy):
    """A proxy for which reading the cache is free, so that no rewrite ever pays."""
    return start_proxy(models={"gpt-*": {"cache_read": 0.0}})


def half_full(proxy, **options):
    """An agent whose history is long enough to shorten, and within the budget."""
    agent = proxy.agent(**options)
    assert not rewrites(agent.work(4, tokens=1500))
    return agent


def test_a_history_over_the_budget_is_cut_well_below_it(patient):
    exchange = patient.agent().work_until_rewritten(tokens=1200)
    assert exchange.reason == "budget"
    assert exchange.history_tokens <= BUDGET / 2


def test_the_budget_always_holds_and_rewrites_are_rare(agent):
    exchanges = agent.work(80, tokens=300)
    assert max(exchange.history_tokens for exchange in exchanges) <= BUDGET
    assert 2 <= len(rewrites(exchanges)) <= 12
    assert_append_only(exchanges)


def test_the_cache_keeps_hitting_and_the_bill_falls(agent):
    usages = [exchange.sent.usage for exchange in agent.work(100, tokens=300)]
    assert sum(usage.cached for usage in usages) / sum(usage.prompt for usage in usages) > 0.8
    sizes = [len(exchange.raw) / 4 for exchange in agent.exchanges]
    direct = sizes[-1] + 0.1 * sum(sizes[:-1])
    assert sum(usage.prompt - 0.9 * usage.cached for usage in usages) < 0.6 * direct


def test_a_rewrite_comes_before_the_budget_if_the_coming_requests_pay_for_it(start_proxy):
    agent = start_proxy(budget=3 * BUDGET).agent()
    first = agent.work_until_rewritten(tokens=1500)
    assert first.reason == "pays"
    assert first.tokens("received") < 3 * BUDGET


def test_large_steps_are_not_shortened_one_by_one(agent):
    actions = [exchange.action for exchange in agent.work(40, tokens=1000)]
    assert 0 < actions.count("rewritten") <= len(actions) / 3


def test_cheaper_cache_reads_make_a_rewrite_wait_longer(start_proxy):
    proxy = start_proxy(budget=24_000)
    waits = {}
    for model in ("gpt-4o", "gpt-5.4"):  # a cached token costs a half, and a tenth
        agent = proxy.agent(model=model, key=model)
        agent.work(2, tokens=4000)
        agent.work_until_rewritten(tokens=300)
        waits[model] = len(agent.exchanges)
    assert waits["gpt-4o"] < waits["gpt-5.4"]


def test_a_rewrite_is_free_once_the_cache_has_expired(patient, clock):
    agent = half_full(patient)
    clock.advance(hours=25)
    [exchange] = agent.work(tokens=0)
    assert (exchange.action, exchange.reason, exchange.sent.usage.cached) == ("rewritten", "cold", 0)


def test_a_short_pause_is_no_reason_to_rewrite(patient, clock):
    agent = half_full(patient)
    clock.advance(minutes=2)
    assert agent.work(tokens=0)[0].action == "forwarded"


def test_each_request_renews_the_cache(patient, provider, clock):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    agent = half_full(patient, model="gpt-5.6-terra")
    for _ in range(4):
        clock.advance(minutes=25)
        assert agent.work(tokens=0)[0].reason != "cold"


def test_expiry_is_noticed_across_a_restart(patient, clock):
    agent = half_full(patient)
    clock.advance(hours=25)
    patient.restart()
    assert agent.work(tokens=0)[0].reason == "cold"


@pytest.mark.parametrize("change", [{"system": "It is Tuesday now."}, {"tools": ("read", "search")}], ids=str)
def test_a_rewrite_is_free_when_the_client_changed_its_own_prefix(patient, change):
    agent = half_full(patient)
    vars(agent).update(change)
    assert agent.work(tokens=0)[0].reason == "cold"


def test_a_cold_cache_is_no_reason_to_touch_a_short_history(agent, clock):
    agent.work(4)
    clock.advance(hours=25)
    [exchange] = agent.work()
    assert exchange.sent.raw == exchange.raw


def test_a_rewrite_that_would_remove_little_waits(patient, clock):
    agent = patient.agent()
    agent.say(prose("task", BUDGET // 2))
    agent.work(4, tokens=20)
    clock.advance(hours=25)
    assert not rewrites(agent.work(tokens=0))


def test_a_history_that_cannot_shrink_is_not_rewritten_again_and_again(proxy):
    agent = proxy.agent()
    agent.say(prose("task", 2 * BUDGET))
    assert len(rewrites(agent.work(20, tokens=100))) <= 3


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_an_overflow_is_compacted_retried_once_and_remembered(start_proxy, provider, stream):
    provider.window = 6000
    proxy = start_proxy(budget=96_000)
    agent = proxy.agent(model="my-local-model", stream=stream)
    retried = agent.work_until_rewritten()
    assert (retried.reason, retried.header("retry")) == ("budget", "overflow")
    assert [attempt.overflowed for attempt in retried.attempts] == [True, False]

    agent.work(20)
    proxy.restart()
    agent.work(20)
    assert sum(request.overflowed for request in provider.requests) == 1
    assert_append_only(agent.exchanges)


@pytest.mark.parametrize(
    "body",
    [
        b'{"error":{"message":"This model\'s maximum context length is 4096 tokens. However, you requested more."}}',
        b'{"error":{"type":"exceed_context_size_error","n_prompt_tokens":5000,"n_ctx":4096,'
        b'"message":"request (5000 tokens) exceeds the available context size (4096 tokens)"}}',
        b'[{"error":{"message":"The input token count (5000) exceeds the maximum number of tokens allowed (4096)"}}]',
        b'{"error":{"message":"This endpoint\'s maximum context length is 4096 tokens."}}',
        b'{"error":{"message":"Your request exceeded model token limit: 4096"}}',
        b'{"error":"This model\'s maximum prompt length is 4096 but the request contains 5000 tokens."}',
        b'{"error":{"message":"the prompt is longer than the context length currently available to the model"}}',
    ],
    ids=["vllm", "llama.cpp", "gemini", "openrouter", "kimi", "xai", "ollama"],
)
def test_each_providers_overflow_is_recognised(start_proxy, body):
    agent = start_proxy(budget=96_000).agent()
    agent.work(10)
    agent.add_results("ok")
    exchange = agent.send(Raw(400, body), Answer("Done."))
    assert exchange.header("retry") == "overflow"
    assert exchange.sent.usage.prompt < 4096


def test_an_overflow_that_compaction_cannot_cure_reaches_the_client(proxy, provider):
    provider.window = 1000
    agent = proxy.agent(system=prose("system", 2000))
    exchange = agent.say("Hello", status=400)
    assert exchange.response.json()["error"]["code"] == "context_length_exceeded"
    assert len(exchange.attempts) <= 2


def test_with_rewriting_off_an_overflow_reaches_the_client(proxy, provider):
    agent = proxy.agent(headers={"x-tierwise-rewrite": "off"})
    agent.work(8)
    provider.window = 3000
    assert len(agent.finish(status=400).attempts) == 1


def test_a_window_in_the_settings_lowers_the_budget(start_proxy, provider):
    provider.window = 6000
    exchanges = start_proxy(budget=96_000, models={"my-*": {"window": 6000}}).agent(model="my-local-model").work(30)
    assert rewrites(exchanges)
    assert not any(request.overflowed for request in provider.requests)


def test_a_known_models_window_lowers_the_budget(start_proxy, provider):
    provider.window = 8192
    assert rewrites(start_proxy(budget=96_000).agent(model="gpt-4").work(30))
    assert not any(request.overflowed for request in provider.requests)


def test_a_price_cliff_lowers_the_budget(start_proxy):
    agent = start_proxy(budget=200_000).agent(model="claude-haiku-5-5")  # five times the price past 100,000 tokens
    exchanges = agent.work(8, tokens=20_000)
    assert max(exchange.sent.usage.prompt for exchange in exchanges) < 100_000


def test_an_unknown_model_gets_sane_defaults(proxy):
    exchanges = proxy.agent(model="nobody/has-heard-of:this").work(30)
    assert 1 <= len(rewrites(exchanges)) <= 6
    assert exchanges[-1].history_tokens <= BUDGET


@pytest.mark.parametrize("budget", [BUDGET, 96_000])
def test_a_restart_even_with_a_larger_budget_keeps_the_prefix(proxy, agent, budget):
    rewritten = agent.work_until_rewritten()
    proxy.restart(budget=budget)
    [after] = agent.work()
    assert (after.action, after.sent.usage.cached) == ("appended", rewritten.sent.usage.prompt)


def test_two_workers_on_one_archive_take_turns_without_breaking_the_prefix(start_proxy):
    workers = [start_proxy(), start_proxy()]
    agent = workers[0].agent()
    for n in range(40):
        agent.url = workers[n % 2].url
        agent.work()
    assert_append_only(agent.exchanges)
    assert 1 <= len(rewrites(agent.exchanges)) <= 8


def test_a_rewrite_that_met_an_upstream_error_is_repeated_exactly(agent):
    agent.work(4, tokens=2000)
    agent.add_results(source_file("last", 2500))
    failed = agent.send(Raw(500), status=500)
    assert marks(failed.messages)
    assert agent.send(Answer(calls=[tool("run")])).sent.raw == failed.sent.raw
