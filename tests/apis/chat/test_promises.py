"""The first four promises, over generated conversations with restarts, pauses, retries and changed settings."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import (
    BUDGET,
    SHORT_SHARE,
    assert_append_only,
    eventually,
    raw_messages,
    rewrites,
    source_file,
    text_of,
)
from tests.support.generated import Improviser
from tierwise.simulator import Answer, flavours

PROVIDERS = [
    ("gpt-5.4", flavours.OPENAI),
    ("gpt-5.6-terra", flavours.OPENAI_BREAKPOINTS),
    ("anthropic/claude-sonnet-5", flavours.ANTHROPIC),
    ("deepseek-v4-pro", flavours.DEEPSEEK),
    ("kimi-k3", flavours.KIMI),
    ("gemini-3.1-pro-preview", flavours.GEMINI),
    ("strict-local-model", flavours.LOCAL),
]


def assert_nothing_is_lost(proxy, agent, exchange):
    assert proxy.archive.history(exchange.conversation) == agent.history


def assert_valid(exchange):
    assert [attempt.refusal for attempt in exchange.attempts] == [None]


def assert_no_harm(exchange):
    given, sent = exchange.body, exchange.sent.body
    if exchange.tokens("received") < BUDGET * SHORT_SHARE:
        assert sent == given | ({"stream_options": {"include_usage": True}} if given.get("stream") else {})
        assert raw_messages(exchange.sent.raw) == raw_messages(exchange.raw)
    assert all(tool in sent["tools"] for tool in given.get("tools", []))

    def instructions(body):
        return [words(message) for message in body["messages"] if message["role"] == "system"]

    assert instructions(sent) == instructions(given)
    assert words(sent["messages"][1]) == words(given["messages"][1])
    count = len(newest_step(given["messages"]))
    newest = list(map(words, sent["messages"][-count:]))
    if "tools" not in given:  # automatic recall may follow the user's words
        newest[-1]["content"] = newest[-1]["content"].partition("\n\n[tierwise: earlier messages")[0]
    assert newest == list(map(words, given["messages"][-count:]))


def words(message):
    """A message, whether or not its text was wrapped to carry a cache marker."""
    content = message["content"]
    return message | {"content": "".join(part["text"] for part in content)} if isinstance(content, list) else message


def newest_step(messages):
    return messages[max(index for index, message in enumerate(messages) if message["role"] != "tool") :]


@pytest.mark.parametrize("seed", range(3 * len(PROVIDERS)))
def test_promises_hold_in_a_generated_conversation(proxy, provider, clock, seed):
    model, provider.flavour = PROVIDERS[seed % len(PROVIDERS)]
    agent = proxy.agent(model=model, stream=seed % 2 == 1, **({"tools": ()} if seed % 5 == 4 else {}))
    improviser = Improviser(
        agent,
        seed,
        thinking=provider.flavour in (flavours.DEEPSEEK, flavours.KIMI),
        alternates=provider.flavour in (flavours.LOCAL, flavours.GEMINI),
    )
    rng = improviser.rng
    restart_at = rng.randrange(15, 50)
    for number in range(70):
        if number == restart_at:
            proxy.restart(budget=rng.choice([BUDGET, BUDGET + 3000]))
        clock.advance(minutes=rng.choices([0, 10, 3000], weights=[30, 2, 1])[0])
        exchange = improviser.step()
        assert_nothing_is_lost(proxy, agent, exchange)
        assert_valid(exchange)
        assert_no_harm(exchange)
        if rng.random() < 0.05:
            assert_valid(agent.post(exchange.raw))
    assert rewrites(agent.exchanges)
    assert_append_only(agent.exchanges)


def test_messages_are_archived_before_a_request_leaves_without_them(spawn_proxy, provider):
    proxy = spawn_proxy()
    agent = proxy.agent()
    agent.work(4, tokens=2000)
    agent.add_results(source_file("last", 2500))
    with ThreadPoolExecutor(1) as pool:
        doomed = pool.submit(agent.send, Answer("Never sent.", delay=math.inf))
        eventually(lambda: len(provider.requests) == 5)
        proxy.stop()
    in_flight = provider.requests[-1]
    assert doomed.exception()
    assert source_file(1, 2000) not in text_of(in_flight.body)
    assert proxy.archive.history(agent.exchanges[0].conversation) == agent.history

    proxy.start()
    assert agent.send().sent.raw == in_flight.raw
