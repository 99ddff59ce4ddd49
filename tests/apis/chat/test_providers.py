"""What particular providers demand of a rewritten Chat history. The agent fails on any refusal."""

import json

import pytest

from tests.support import assert_append_only, marks, prose, rewrites, source_file, text_of, tool
from tierwise.simulator import Answer, flavours

EPHEMERAL = {"type": "ephemeral"}
EXPLICIT = {"mode": "explicit"}


def long_session(agent, **options):
    """Several user turns and then one long one, so that every tier is reached both before and inside a turn."""
    for steps in (3, 8, 1):
        agent.work(steps, **options)
        agent.report("ok", then=Answer(prose(steps, 100), thinking="Enough." if options.get("thinking") else ""))
    agent.work(50, **options)
    assert len(rewrites(agent.exchanges)) >= 3
    assert all(len(exchange.attempts) == 1 for exchange in agent.exchanges)
    assert_append_only(agent.exchanges)
    return agent.exchanges


def parts_with(key, exchange):
    lists = [message["content"] for message in exchange.messages if isinstance(message.get("content"), list)]
    return [part for parts in lists for part in parts if key in part]


def mark_the_newest(agent, count, marker):
    """What caching clients do before each request."""
    for message in agent.history:
        if isinstance(message["content"], list):
            message["content"] = message["content"][0]["text"]
    for message in [message for message in agent.history if message["role"] != "assistant"][-count:]:
        message["content"] = [{"type": "text", "text": message["content"], "cache_control": marker}]


def test_parallel_calls_stay_paired_with_their_results(agent):
    calls = [tool("read", path=name) for name in ("a.py", "b.py", "c.py")]
    agent.say("Compare them.", Answer(calls=calls))
    for n in range(30):
        agent.report(*(source_file((n, k), 200) for k in range(3)), then=Answer(calls=calls))
    assert len(rewrites(agent.exchanges)) >= 2


def test_deepseek_gets_reasoning_on_every_answer(start_proxy, provider):
    provider.flavour = flavours.DEEPSEEK
    proxy = start_proxy(models={"*": {"cache_read": 0.25}})  # at its true price, so small a rewrite never pays
    exchanges = long_session(proxy.agent(model="deepseek-v4-pro"), thinking=True)
    assert prose("thought 1", 40) not in text_of(exchanges[-1].messages)


def test_deepseek_without_tools_is_given_none(proxy, provider):
    provider.flavour = flavours.DEEPSEEK
    agent = proxy.agent(model="deepseek-v4-pro", tools=())
    exchanges = [agent.say(prose(n, 300), Answer(prose(-n, 300))) for n in range(25)]
    assert rewrites(exchanges)
    assert not any("tools" in exchange.sent.body for exchange in exchanges)


def test_kimi_gets_reasoning_on_every_call(proxy, provider):
    provider.flavour = flavours.KIMI
    long_session(proxy.agent(model="kimi-k3"), thinking=True)


@pytest.mark.parametrize("flavour", [flavours.DEEPSEEK, flavours.KIMI], ids=["deepseek", "kimi"])
def test_reasoning_rules_hold_behind_a_deployment_name(proxy, provider, flavour):
    provider.flavour = flavour
    long_session(proxy.agent(model="production"), thinking=True)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_gemini_keeps_its_signatures_and_its_order_of_turns(proxy, provider, stream):
    provider.flavour = flavours.GEMINI
    exchanges = long_session(proxy.agent(model="gemini-3.1-pro-preview", stream=stream))
    assert "skip_thought_signature_validator" not in text_of(exchanges[-1].messages)


def test_a_strict_template_sees_roles_alternate(proxy, provider):
    provider.flavour = flavours.LOCAL
    long_session(proxy.agent(model="mistral-local"))


def test_a_strict_template_sees_roles_alternate_without_tools(proxy, provider):
    provider.flavour = flavours.LOCAL
    agent = proxy.agent(model="gemma-local", tools=())
    assert len(rewrites([agent.say(prose(n, 200), Answer(prose(-n, 300))) for n in range(70)])) >= 3


def test_ollama_can_parse_every_shortened_argument(proxy, provider):
    provider.flavour = flavours.LOCAL
    agent = proxy.agent(model="qwen3:8b")
    agent.say("Write them.", Answer(calls=[tool("run")]))
    for n in range(40):
        edits = [{"text": f'"quoted" \\ é 😀\n{source_file(n, 200)}'}] * 2
        agent.report("ok", then=Answer(calls=[tool("write", edits=edits, lines=list(range(100)))]))
    assert len(rewrites(agent.exchanges)) >= 2


@pytest.mark.parametrize("model", ["gpt-5.4", "deepseek-v4-pro", "my-local-model"])
def test_models_with_automatic_caches_get_no_markers(proxy, model):
    for exchange in proxy.agent(model=model).work(30):
        assert b"cache_control" not in exchange.sent.raw
        assert b"prompt_cache_breakpoint" not in exchange.sent.raw


def test_gpt_5_6_gets_breakpoints_that_it_can_use(start_proxy, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    exchanges = start_proxy(budget=24_000).agent(model="gpt-5.6-terra").work(100, tokens=700)
    assert_append_only(exchanges)
    assert 1 <= max(len(parts_with("prompt_cache_breakpoint", exchange)) for exchange in exchanges) <= 3
    for exchange, before in zip(exchanges[3:], exchanges[2:], strict=False):
        assert "prompt_cache_breakpoint" not in json.dumps([m for m in exchange.messages if m["role"] == "assistant"])
        if exchange.action != "rewritten" and before.sent.usage.prompt >= 1024:
            assert exchange.sent.usage.cached == before.sent.usage.prompt


def test_gpt_5_6_reads_the_untouched_head_from_cache_after_a_rewrite(proxy, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    agent = proxy.agent(model="gpt-5.6-terra", system=prose("system", 1500))
    later = rewrites(agent.work(60, tokens=300))[1:]
    assert later
    assert all(exchange.sent.usage.cached >= 1500 for exchange in later)


def test_gpt_5_6_with_caching_turned_off_gets_no_breakpoints(proxy, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    exchanges = proxy.agent(model="gpt-5.6-terra", prompt_cache_options=EXPLICIT).work(30)
    assert rewrites(exchanges)
    assert sum(exchange.sent.usage.written for exchange in exchanges) == 0


def test_gpt_5_6_stays_warm_for_thirty_minutes(proxy, provider, clock):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    agent = proxy.agent(model="gpt-5.6-terra")
    agent.work(4, tokens=1500)
    clock.advance(minutes=29)
    assert agent.work(tokens=0)[0].reason is None
    clock.advance(minutes=90)
    assert agent.work(tokens=0)[0].reason == "cold"


@pytest.mark.parametrize("ttl", [{}, {"ttl": "1h"}], ids=["5m", "1h"])
@pytest.mark.parametrize("count", [1, 4])
def test_claude_through_openrouter_keeps_its_markers_within_the_limit(proxy, provider, count, ttl):
    provider.flavour = flavours.ANTHROPIC
    agent = proxy.agent(model="anthropic/claude-sonnet-5")
    agent.work()
    for n in range(45):
        agent.add_results(source_file(n))
        mark_the_newest(agent, count, EPHEMERAL | ttl)
        exchange = agent.send(Answer(calls=[tool("read", path=f"{n}.py")]))
        assert exchange.messages[-1]["content"][-1]["cache_control"] == EPHEMERAL | ttl
        assert all(part["cache_control"] == EPHEMERAL | ttl for part in parts_with("cache_control", exchange))
        if n > 1 and exchange.action != "rewritten":
            assert exchange.sent.usage.cached == agent.exchanges[-2].sent.usage.prompt
    assert 2 <= len(rewrites(agent.exchanges)) <= 8
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert_append_only(agent.exchanges)


def test_claude_through_openrouter_counts_a_top_level_marker_and_those_on_the_system_text(proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    system = [{"type": "text", "text": prose(n, 200), "cache_control": EPHEMERAL} for n in range(3)]
    later = rewrites(proxy.agent(model="anthropic/claude-sonnet-5", system=system, cache_control=EPHEMERAL).work(40))
    assert later[1:]  # the first adds our tools, which stand before the system text
    assert all(exchange.sent.usage.cached >= 600 for exchange in later[1:])


@pytest.mark.parametrize(("ttl", "reason"), [({}, "cold"), ({"ttl": "1h"}, None)], ids=["5m", "1h"])
def test_claude_through_openrouter_goes_cold_by_the_clients_ttl(proxy, provider, clock, ttl, reason):
    provider.flavour = flavours.ANTHROPIC
    agent = proxy.agent(model="anthropic/claude-sonnet-5", cache_control=EPHEMERAL | ttl)
    agent.work(4, tokens=1500)
    clock.advance(minutes=30)
    assert agent.work(tokens=0)[0].reason == reason


def test_openrouter_sees_the_same_opening_so_its_routing_stays_put(proxy):
    exchanges = proxy.agent(model="deepseek/deepseek-v4-pro").work(60, thinking=True)
    assert marks(exchanges[-1].messages)
    assert all(exchange.messages[:2] == exchanges[0].messages for exchange in exchanges)
