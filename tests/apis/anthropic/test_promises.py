"""Nothing is lost, append-only, always valid and no harm, over generated Messages conversations."""

import pytest

from tests.support import shapes
from tierwise.simulator import flavours


@pytest.mark.parametrize("seed", range(8))
def test_the_promises_hold(start_proxy, provider, seed):
    is_bound = seed % 4 != 3
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING if is_bound else flavours.ANTHROPIC
    proxy = start_proxy(budget=4000)
    model = "claude-opus-5-5" if is_bound else "claude-sonnet-4-6"
    automatic = {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if seed % 3 == 0 else {}
    agent = proxy.agent(api="anthropic", model=model, stream=seed % 3 == 1, **automatic)

    def redact(rng):
        blocks = agent.history[-1]["content"]
        if blocks[0]["type"] == "thinking" and rng.random() < 0.3:
            blocks[0] = {"type": "redacted_thinking", "data": blocks[0]["signature"]}

    shapes.improvise(proxy, agent, seed, shapes.MESSAGES, redact)
