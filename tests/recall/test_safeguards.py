"""A mark of ours never reaches the user's files, and what was fetched again is not the next to go."""

import pytest

from tests.recall.scenes import BUDGET, FILE, READ, SECRET, bury, call, go_on, results
from tests.support import assert_append_only, marks, text_of, tool
from tierwise.simulator import Answer


def copying_a_mark(agent):
    return tool("write", path="a.py", edits=[{"text": f"import os\n{marks(agent.exchanges[-1].messages)[0]}\n"}])


def test_a_call_with_our_mark_is_sent_back_to_the_model(proxy, every):
    bad = copying_a_mark(bury(every))
    exchange = go_on(
        every, Answer("Writing.", calls=[bad]), Answer(calls=[READ]), Answer(calls=[tool("write", text=FILE)])
    )
    assert "Get the original with context_read m" in results(exchange.attempts[1])[-1]
    assert "tierwise" not in exchange.response.text
    assert len(every.open_calls) == 1
    assert SECRET in text_of(every.history[-1])
    assert proxy.metric("tierwise_blocked_calls_total") == 1
    go_on(every)
    assert_append_only(every.exchanges)


def test_a_clean_call_beside_it_still_reaches_the_app(every):
    bad = copying_a_mark(bury(every))
    assert "tierwise" not in go_on(every, Answer(calls=[bad, tool("run")])).response.text
    assert "was not run" in text_of(results(every.report("it built").sent)[-2:])


def test_a_model_that_insists_never_gets_it_through(provider, every):
    bad = copying_a_mark(bury(every))
    provider.improvise = lambda request: Answer(calls=[bad])
    assert "[tierwise:" not in go_on(every).response.text
    assert not every.open_calls


def test_a_model_that_is_forced_to_one_tool_is_handed_the_original(agent):
    bury(agent).fields["tool_choice"] = {"type": "function", "function": {"name": "write"}}
    bad = tool("write", text="[tierwise: 40 lines cut; context_read m3]")
    exchange = go_on(agent, Answer(calls=[bad]), Answer(calls=[tool("write", text=FILE)]))
    assert results(exchange.sent)[-1].endswith(FILE)


def test_a_mark_that_is_in_the_users_own_file_passes(each):
    line = "[tierwise: 3 lines cut; m1]"
    bury(each).add_results(f"Example: {line}")
    assert len(each.send(Answer(calls=[tool("write", text=line)])).attempts) == len(each.open_calls) == 1


def test_text_with_a_mark_is_not_held(agent):
    mark = marks(bury(agent).exchanges[-1].messages)[0]
    go_on(agent, Answer(mark))
    assert agent.history[-1]["content"] == mark


@pytest.fixture
def roomy(start_proxy, api):
    """An agent whose working state has room for the file."""
    return start_proxy(budget=2 * BUDGET).agent(api=api)


def work_until_everything_is_rewritten(agent, clock):
    """With a cold cache, a rewrite keeps no bucket."""
    for _ in range(20):
        clock.advance(hours=25)
        [exchange] = agent.work()
        if exchange.action == "rewritten":
            return exchange
    raise AssertionError("the history was never rewritten")


def test_what_our_tool_fetched_outlives_one_rewrite_in_the_tool_role(roomy, clock):
    call(bury(roomy), "context_read", id="m3")
    assert FILE in text_of(results(roomy.work_until_rewritten().sent))
    assert FILE not in text_of(work_until_everything_is_rewritten(roomy, clock).messages)


def test_a_file_that_was_read_again_stays_in_the_tool_role_until_the_task_ends(roomy, clock):
    go_on(bury(roomy), Answer(calls=[tool("read", path="src/module_1.py")]))
    roomy.report(FILE, then=Answer(calls=[tool("run")]))
    for _ in range(2):
        assert FILE in text_of(results(work_until_everything_is_rewritten(roomy, clock).sent))
    roomy.finish()
    roomy.say("Now write the release notes for the next version, and then tidy the changelog.")
    assert FILE not in text_of(work_until_everything_is_rewritten(roomy, clock).messages)
