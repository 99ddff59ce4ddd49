"""/metrics agrees with what the provider saw."""

import json

import pytest

from tests.support import rewrites
from tierwise.simulator import HangUp, Raw, flavours
from tierwise.simulator.prompt import count_tokens

TOKENS, DOLLARS, MISSES = "tierwise_prompt_tokens_total", "tierwise_cost_dollars_total", "tierwise_cache_misses_total"
PRICES = {"input_price": 2.0, "output_price": 10.0, "cache_read": 0.1, "cache_write": 1.25}


def usages(exchanges):
    return [exchange.sent.usage for exchange in exchanges]


def bill(exchanges):
    def cost(usage):
        fresh = usage.prompt - usage.cached - usage.written
        return 2.0 * (fresh + 0.1 * usage.cached + 1.25 * usage.written) + 10.0 * usage.output

    return sum(map(cost, usages(exchanges))) / 1e6


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_tokens_are_the_providers_own_figures(proxy, provider, stream):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    reported = usages(proxy.agent(model="gpt-5.6-terra", stream=stream).work(25))
    for kind, field in [("sent", "prompt"), ("cached", "cached"), ("written", "written")]:
        assert proxy.metric(TOKENS, kind=kind) == sum(getattr(usage, field) for usage in reported) > 0
    assert proxy.metric("tierwise_output_tokens_total") == sum(usage.output for usage in reported)


def test_savings_are_measured_against_a_direct_call_with_its_cache(start_proxy, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    proxy = start_proxy(models={"gpt-*": PRICES}, summaries=False)
    proxied = proxy.agent(model="gpt-5.6-terra").work(60)
    provider.cache.clear()
    bypassing = proxy.agent(model="gpt-5.6-terra")
    bypassing.url = provider.url
    direct = bypassing.work(60)
    assert proxy.metric(DOLLARS, kind="actual") == pytest.approx(bill(proxied))
    assert proxy.metric(DOLLARS, kind="direct") == pytest.approx(bill(direct), rel=0.1)
    assert proxy.metric(TOKENS, kind="original") == pytest.approx(sum(u.prompt for u in usages(direct)), rel=0.1)


@pytest.mark.parametrize("command", ["/summarize", "/compact", "/context"])
def test_a_command_after_a_pause_does_not_hide_that_a_direct_call_would_be_cold(start_proxy, provider, clock, command):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    proxy = start_proxy(models={"gpt-*": PRICES})
    agent = proxy.agent(model="gpt-5.6-terra")
    agent.work(30)
    agent.finish()
    proxy.settle()
    clock.advance(hours=25)
    assert agent.say(command).action == "command"
    agent.say("Go on.")
    [(tokens, direct)] = proxy.archive.sql("SELECT original, direct_cost FROM requests ORDER BY number DESC LIMIT 1")
    assert direct == pytest.approx(tokens * PRICES["input_price"] * PRICES["cache_write"] / 1e6, rel=0.01)
    assert proxy.metric(MISSES, cause="provider") == 0


def test_an_untouched_conversation_saves_nothing(proxy, agent):
    agent.work(4)
    assert proxy.metric(TOKENS, kind="original") == proxy.metric(TOKENS, kind="sent")
    assert proxy.metric(DOLLARS, kind="direct") == proxy.metric(DOLLARS, kind="actual") > 0


def test_a_conversation_that_ends_on_its_first_rewrite_shows_a_loss(proxy, agent):
    agent.work_until_rewritten()
    assert proxy.metric(DOLLARS, kind="actual") > proxy.metric(DOLLARS, kind="direct")


def test_shadow_mode_reports_the_saving_without_claiming_it(start_proxy):
    proxy = start_proxy(shadow=True)
    proxy.agent().work(60)
    assert proxy.metric(DOLLARS, kind="direct") == proxy.metric(DOLLARS, kind="actual")
    assert 0 < proxy.metric(DOLLARS, kind="planned") < proxy.metric(DOLLARS, kind="actual")
    assert proxy.metric("tierwise_rewrites_total") == 0


def test_rewrites_are_counted_by_reason_and_tokens_by_tier(proxy, agent, clock):
    agent.work(30)
    agent.work_until_rewritten()
    agent.work(2)
    clock.advance(hours=25)
    agent.work()
    reasons = [exchange.reason for exchange in rewrites(agent.exchanges)]
    assert "cold" in reasons
    for reason in ("budget", "pays", "cold"):
        assert proxy.metric("tierwise_rewrites_total", reason=reason) == reasons.count(reason)
    tiers = [sample.value for sample in proxy.samples() if sample.name == "tierwise_tier_tokens_total"]
    assert len(tiers) >= 4
    tools = sum(count_tokens(json.dumps(exchange.sent.body["tools"])) for exchange in agent.exchanges)
    assert sum(tiers) + tools == pytest.approx(sum(exchange.tokens("sent") for exchange in agent.exchanges), rel=0.05)


def test_only_cache_misses_that_we_did_not_cause_are_counted(proxy, provider, agent):
    agent.work(30)
    agent.work_until_rewritten()
    agent.work(2)
    assert proxy.metric(MISSES) == 0
    provider.cache.clear()
    agent.work()
    assert proxy.metric(MISSES) == proxy.metric(MISSES, cause="provider") == 1


def test_upstream_errors_are_counted_and_cost_nothing(proxy, agent):
    agent.say("Hello", HangUp(), status=502)
    agent.send(Raw(429), status=429)
    assert [proxy.metric("tierwise_upstream_errors_total", status=status) for status in ("429", "502")] == [1, 1]
    assert proxy.metric(DOLLARS) == proxy.metric(TOKENS) == proxy.metric("tierwise_fail_open_total") == 0


def test_the_archives_size_is_reported(proxy, agent):
    empty = proxy.metric("tierwise_archive_bytes")
    agent.work(5)
    assert proxy.metric("tierwise_archive_bytes") > empty > 0


def test_each_request_is_timed_once(proxy):
    proxy.agent().work(2)
    proxy.agent(stream=True).work(3)
    assert proxy.metric("tierwise_overhead_seconds_count") == proxy.metric("tierwise_first_byte_seconds_count") == 5


def test_clients_cannot_multiply_labels(proxy):
    for n in range(30):
        for model in (f'made-up-{n}"\n', f"ft:gpt-5.4:org:{n}"):
            proxy.agent(f"/project/secret{n}", model=model, key=f"secret{n}", user=f"secret{n}").say("Hello")
    labels = [sample.labels for sample in proxy.samples()]
    assert len({found["model"] for found in labels if "model" in found}) <= 2
    assert "secret" not in str(labels)
