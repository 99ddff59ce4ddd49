"""Our tools join any number of the app's, unless they are what would pass the provider's limit."""

import pytest

from tests.recall.scenes import BUDGET, SECRET, bury, call, tool_names
from tierwise.simulator import flavours


def tools(count):
    return ("read", "write", "run", *(f"t{number}" for number in range(count - 3)))


@pytest.mark.parametrize(
    ("api", "count"), [("anthropic", 125), ("anthropic", 200), ("chat", 126), ("chat", 129), ("responses", 200)]
)
def test_an_app_with_very_many_tools_gets_originals_back(start_proxy, api, count):
    agent = bury(start_proxy(budget=BUDGET).agent(api=api, tools=tools(count)))
    assert SECRET in call(agent, "context_read", id="m3")


@pytest.mark.parametrize(("count", "gets_ours"), [(120, True), (126, True), (127, False), (128, False)])
def test_our_tools_never_take_a_request_past_openais_limit(start_proxy, provider, count, gets_ours):
    provider.flavour = flavours.GPT_5_6
    proxy = start_proxy(budget=BUDGET, self_manage=True, memory=True, summaries=False)
    exchange = proxy.agent(tools=tools(count), reasoning_effort="none").work_until_rewritten()

    assert ("context_read" in tool_names(exchange.sent)) == gets_ours
    assert not any(request.refusal for request in provider.requests)
