"""context_ask: a sub-agent reads in a context of its own."""

import itertools

from tests.recall.scenes import BUDGET, SECRET, bury, call, results, tool_names
from tests.support import text_of, tool
from tierwise.simulator import Answer, Raw


def test_the_answer_comes_back_with_its_ids_and_without_what_was_read(proxy, provider, every):
    bury(every)
    replies = iter([Answer(thinking="Read it.", calls=[tool("context_read", id="m3")]), Answer("At dawn (m3, m999).")])
    provider.improvise = lambda request: next(replies)
    assert call(every, "context_ask", question="When does the keeper row?").endswith("(m3, m999).\n\nRests on: m3")
    first, second = provider.side_calls
    assert tool_names(first) == ["context_search", "context_read", "show_context"]
    assert every.wire.credential(every.key).items() <= {k.lower(): v for k, v in first.headers.items()}.items()
    assert SECRET in results(second)[-1]
    assert SECRET not in text_of(every.exchanges[-1].messages)
    assert proxy.metric("tierwise_side_calls_total", purpose="ask", outcome="answered") == 2
    assert proxy.metric("tierwise_side_cost_dollars_total", purpose="ask") > 0


def test_it_reads_more_than_its_window_holds(start_proxy, provider, api):
    provider.window = 6000
    agent = bury(start_proxy(budget=BUDGET, models={"*": {"window": provider.window}}).agent(api=api))
    agent.work(20)
    reads = [[tool("context_read", id=f"m{n}"), tool("context_read", id=f"m{n + 2}")] for n in range(3, 43, 4)]
    replies = iter([*(Answer("Nothing yet.", calls=calls) for calls in reads), Answer("It is in m3.")])
    provider.improvise = lambda request: next(replies)
    assert call(agent, "context_ask", question="Which file is odd?").startswith("It is in m3.")
    assert sum(len(text) for request in provider.side_calls for text in results(request)[-2:]) > 5 * provider.window
    assert not any(request.overflowed or request.refusal for request in provider.side_calls)


def test_a_helper_that_never_stops_is_stopped(provider, agent):
    bury(agent)
    numbers = itertools.count()
    provider.improvise = lambda request: Answer(calls=[tool("context_ask", question=f"Again {next(numbers)}?")])
    assert "gave no answer" in call(agent, "context_ask", question="When?")
    assert len(provider.side_calls) == 13
    assert provider.side_calls[-1].body["tool_choice"] == "none"
    assert "not available" in results(provider.side_calls[-1])[-1]


def test_a_failed_side_call_is_a_tool_error(provider, agent):
    bury(agent)
    provider.improvise = lambda request: Raw(429, b"{}")
    assert "status 429. Use context_search" in call(agent, "context_ask", question="When?")


def test_the_operator_names_the_model_and_caps_the_day(start_proxy, provider, clock):
    agent = bury(start_proxy(budget=BUDGET, side_model="gpt-5.4-mini", side_tokens_per_day=1).agent())
    assert "cites no message" in call(agent, "context_ask", question="When?")
    assert "side_tokens_per_day" in call(agent, "context_ask", question="When?")
    assert [request.body["model"] for request in provider.side_calls] == ["gpt-5.4-mini"]
