"""The simulator's caches hit where the real ones do."""

from tests.support import prose
from tierwise.simulator import flavours

EPHEMERAL = {"type": "ephemeral"}


def part(seed, **marker):
    return {"type": "text", "text": prose(seed, 1200), **marker}


def test_a_prefix_cache_hits_up_to_the_first_change_until_it_expires(direct, clock):
    agent = direct()
    first, second, third = (agent.say(prose(seed, 1200)).sent.usage for seed in range(3))
    assert (first.cached, second.cached, third.cached) == (0, first.prompt, second.prompt)

    agent.history[1]["content"] = "Something else."
    assert agent.say("More").sent.usage.cached == first.prompt

    clock.advance(minutes=11)
    assert agent.say("More").sent.usage.cached == 0


def test_a_marker_cache_stores_nothing_unasked(direct, provider):
    provider.flavour = flavours.ANTHROPIC
    agent = direct(api="anthropic")
    agent.say([part(1)])
    usage = agent.say("More").sent.usage
    assert (usage.cached, usage.written) == (0, 0)


def test_a_marker_looks_back_twenty_positions(direct, provider):
    provider.flavour = flavours.ANTHROPIC
    agent = direct(api="anthropic", cache_control=EPHEMERAL)
    first = agent.say([part(1)]).sent.usage
    assert first.written == first.prompt
    filler = [{"type": "text", "text": "and"}]
    assert agent.fork().say(filler * 19).sent.usage.cached == 0
    assert agent.fork().say(filler * 18).sent.usage.cached == first.prompt


def test_a_marker_sets_its_entrys_lifetime(direct, provider, clock):
    provider.flavour = flavours.ANTHROPIC
    agent = direct(api="anthropic")
    first = agent.say([part(1, cache_control=EPHEMERAL | {"ttl": "1h"})]).sent.usage
    agent.say([part(2, cache_control=EPHEMERAL)])
    clock.advance(minutes=6)
    assert agent.say("More").sent.usage.cached == first.prompt


def test_a_breakpoint_saves_the_prefix_before_an_edit(direct, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    for marker in ({}, {"prompt_cache_breakpoint": {"mode": "explicit"}}):
        provider.cache.clear()
        direct().say([part(1, **marker), part(2)])
        assert bool(direct().say([part(1, **marker), part(3)]).sent.usage.cached) == bool(marker)


def test_the_implicit_breakpoint_serves_a_growing_history(direct, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    *_, before, last = (exchange.sent.usage for exchange in direct(api="responses").work(5))
    assert (last.cached, last.written) == (before.prompt, last.prompt - before.prompt)
