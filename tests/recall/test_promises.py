"""Append-only, always valid and unseen, over generated conversations with rounds at random places."""

import random
from dataclasses import replace

import pytest

from tests.recall.scenes import BUDGET, assert_hidden, tool_names
from tests.support import assert_append_only, rewrites, tool
from tests.support.generated import Improviser
from tierwise.simulator import flavours

PROVIDERS = {
    "openai": ("chat", "gpt-5.4", flavours.OPENAI),
    "deepseek": ("chat", "deepseek-reasoner", flavours.DEEPSEEK),
    "gemini": ("chat", "gemini-3-pro", flavours.GEMINI),
    "claude": ("anthropic", "claude-sonnet-4-6", flavours.ANTHROPIC),
    "bound": ("anthropic", "claude-opus-5-5", flavours.ANTHROPIC_BOUND_THINKING),
    "responses": ("responses", "gpt-5.6-sol", flavours.OPENAI_BREAKPOINTS),
}


def lookup(rng):
    name = f"m{rng.randrange(40)}"
    copied = tool("write", text=f"[tierwise: 9 lines cut; {name}]")
    return rng.choice(
        [tool("context_search", query="ledger"), tool("context_read", id=name), tool("show_context"), copied]
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", PROVIDERS)
def test_the_promises_hold(start_proxy, provider, name, seed):
    api, model, provider.flavour = PROVIDERS[name]
    proxy = start_proxy(budget=BUDGET, models={"*": {"cache_read": 0.3}})  # at which so small a rewrite pays
    rng = random.Random(f"{name} {seed}")
    agent = proxy.agent(api=api, model=model, stream=seed % 2 == 1)
    play = Improviser(agent, rng.random(), thinking=name == "deepseek", alternates=True)

    def improvise(request):
        answer = play.answer()
        if "context_read" not in tool_names(request) or "tool_choice" in request.body or rng.random() < 0.6:
            return answer
        calls = [lookup(rng) for _ in range(rng.choice([1, 1, 2]))] + (answer.calls if rng.random() < 0.4 else [])
        return replace(answer, calls=rng.sample(calls, len(calls)))

    provider.improvise = improvise
    for _ in range(45):
        if agent.open_calls:
            agent.add_results(*(play.result() for _ in agent.open_calls))
        else:
            agent.history.append({"role": "user", "content": play.request()})
        exchange = agent.send()
        assert_hidden(exchange)
        assert "[tierwise:" not in exchange.response.text
        if rng.random() < 0.04:
            proxy.restart()

    assert len(rewrites(agent.exchanges)) >= 2
    assert any(len(exchange.attempts) > 1 for exchange in agent.exchanges)
    assert [request.refusal for request in provider.requests if request.refusal] == []
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert_append_only(agent.exchanges)
