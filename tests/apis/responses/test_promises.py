"""Nothing is lost, append-only, always valid and no harm, over generated Responses conversations."""

import pytest

from tests.support import shapes
from tierwise.simulator import flavours


@pytest.mark.parametrize("seed", range(8))
def test_the_promises_hold(start_proxy, provider, seed):
    has_markers = seed % 4 < 2
    provider.flavour = flavours.OPENAI_BREAKPOINTS if has_markers else flavours.OPENAI
    proxy = start_proxy(budget=4000)
    agent = proxy.agent(api="responses", model="gpt-5.6-sol" if has_markers else "gpt-5.4", stream=seed % 3 == 1)
    shapes.improvise(proxy, agent, seed, shapes.RESPONSES)
