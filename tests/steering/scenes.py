"""A scripted summariser, and ways to look at what the model and the user were told."""

import re

from tests.support import CLIENT_HEADER, eventually, text_of
from tierwise.simulator import Answer, flavours

BUDGET = 4000
OPENING = "Find out why the totals are wrong."
PROVIDERS = {
    "openai": ("chat", "gpt-5.4", flavours.OPENAI),
    "alternating": ("chat", "local-model", flavours.LOCAL),
    "claude": ("anthropic", "claude-sonnet-4-6", flavours.ANTHROPIC),
    "bound": ("anthropic", "claude-opus-5-5", flavours.ANTHROPIC_BOUND_THINKING),
    "responses": ("responses", "gpt-5.6-sol", flavours.OPENAI_BREAKPOINTS),
}


class Summariser:
    """Numbers its summaries, unless `reply` is set."""

    def __init__(self, provider):
        self.provider, self.reply = provider, None

    def __call__(self, request):
        if CLIENT_HEADER in request.headers:
            return Answer("OK.")
        number = len(self.provider.side_calls)
        return self.reply or Answer(f"Summary {number}: the ledger rounds too early (m3).\nLOG: Finding {number}.")


def work_until_summarising(proxy, agent):
    """Works until the summariser has one more request, and not a step further."""
    calls = agent.provider.side_calls
    before = len(calls)
    for _ in range(100):
        agent.work()
        settled = proxy.settling()
        eventually(lambda settled=settled: settled.done() or len(calls) > before)
        if len(calls) > before:
            return calls[before]
    raise AssertionError("no summary was asked for")


def work_calmly(proxy, agent, steps, **options):
    """Each background job ends before the next request."""
    for _ in range(steps):
        agent.work(**options)
        proxy.settle()
    return agent.exchanges[-steps:]


def work_until(proxy, agent, condition, **options):
    """Works calmly until a request meets the condition, and returns that request."""
    for _ in range(200):
        [exchange] = work_calmly(proxy, agent, 1, **options)
        if condition(exchange):
            return exchange
    raise AssertionError("no request met the condition")


def seen(exchange):
    return text_of(exchange.messages)


def summaries_in(exchange):
    return [int(number) for number in re.findall(r"Summary (\d+):", seen(exchange))]


def command(agent, text):
    """Types a command, and returns the proxy's reply."""
    exchange = agent.say(text)
    assert (exchange.action, exchange.attempts) == ("command", [])
    return text_of(agent.history[-1])


def assert_no_command_in(requests):
    for request in requests:
        assert not re.search(r"(?m)(^|: )/(summarize|compact|context)\b|\[Tierwise\]", text_of(request.body))


def forwarded(agent):
    return [exchange for exchange in agent.exchanges if exchange.attempts]
