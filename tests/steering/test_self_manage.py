"""With self_manage, the model gets hints, replaces ranges with its own summaries, and keeps a log."""

import re

import pytest

from tests.recall.scenes import call, go_on, results, tool_names
from tests.steering.scenes import BUDGET, OPENING, command, seen, work_calmly
from tests.support import assert_append_only, source_file, text_of, tool
from tierwise.simulator import Answer

MINE = "I read four modules, and none of them rounds."


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=60_000, self_manage=True)


def test_the_tools_are_there_from_the_start_and_only_with_the_setting(proxy, agent):
    assert {"show_context", "summarize_context", "log_note"} <= set(tool_names(agent.work()[0].sent))
    assert "tools" not in proxy.agent(tools=()).say("Hello.").sent.body

    proxy.restart(self_manage=False, budget=BUDGET)
    last = proxy.agent(key="sk-another").work(15)[-1]
    assert not {"summarize_context", "log_note"} & set(tool_names(last.sent))
    assert "your context is" not in seen(last)


def test_each_hint_comes_once_at_the_tail(start_proxy, kind):
    free_cache = {"*": {"cache_read": 0}}  # so that no rewrite pays before the budget is reached
    agent = start_proxy(budget=BUDGET, self_manage=True, models=free_cache).agent(**kind)
    agent.work_until_rewritten(tokens=250, thinking=True)
    *before, rewritten = agent.exchanges

    for hint in ("half full", "nearly full"):
        first = next(exchange for exchange in before if hint in seen(exchange))
        assert hint in text_of(first.messages[-1])
        assert seen(before[-1]).count(hint) == 1
        assert hint not in seen(rewritten)
    assert_append_only(agent.exchanges)


def test_a_chosen_range_snaps_to_whole_steps_and_stays_readable(provider, every):
    every.work(8, thinking=True)
    told = call(every, "summarize_context", id="m5-m10", summary=MINE)
    [after] = every.work(thinking=True)

    assert "stands for m4-m11" in told
    assert (after.action, after.reason) == ("rewritten", "asked")
    assert "your own summary of these messages" in seen(after)
    assert [number for number in range(1, 8) if source_file(number) in seen(after)] == [1, 6, 7]
    assert source_file(2) in call(every, "context_read", id="m5")
    assert_append_only(every.exchanges)
    assert [request.refusal for request in provider.requests if request.refusal] == []


def test_the_opening_request_and_the_users_rules_outlast_a_choice(agent):
    agent.work(2)
    agent.finish()
    agent.say("Never touch the vendor folder.")
    agent.work(3)
    call(agent, "summarize_context", id="m1-m12", summary=MINE)
    [after] = agent.work()

    assert OPENING in seen(after)
    assert "Never touch the vendor folder." in seen(after)
    assert source_file(1) not in seen(after)


def test_a_choice_that_touches_an_earlier_one_takes_its_place(agent):
    agent.work(8)
    call(agent, "summarize_context", id="m2-m7", summary="The first part.")
    agent.work()

    assert "m2-m11" in call(agent, "summarize_context", id="m6-m11", summary=MINE)
    [after] = agent.work()
    assert seen(after).count("your own summary of these messages") == 1
    assert "The first part." not in text_of(after.messages[:2])


def test_a_choice_that_ends_just_before_an_earlier_one_leaves_it_in_view(agent):
    agent.work(8)
    call(agent, "summarize_context", id="m8-m11", summary="The second part.")
    agent.work()
    call(agent, "summarize_context", id="m2-m7", summary="The first part.")
    [after] = agent.work()

    assert re.findall(r"\]\nThe (\w+) part", seen(after)) == ["first", "second"]


@pytest.mark.parametrize(
    ("id", "summary", "complaint"),
    [
        ("m1", MINE, "always stay"),
        ("m900", MINE, "There is no message"),
        ("m7-m2", MINE, "There is no message"),
        ("m2-m3", source_file("long", 900), "no shorter"),
        ("m2-m9", source_file("long", 1900), "may have 1500"),
        ("m2-m9", " ", "'summary' is missing"),
    ],
    ids=["opening", "beyond", "backwards", "longer", "overlong", "empty"],
)
def test_a_bad_choice_is_explained_and_changes_nothing(agent, id, summary, complaint):
    agent.work(5)

    assert complaint in call(agent, "summarize_context", id=id, summary=summary)
    assert agent.work()[0].action == "appended"


def test_a_regenerated_answer_forgets_what_its_rounds_did(agent):
    agent.work(6)
    agent.finish()
    twin = agent.fork()
    call(agent, "summarize_context", id="m2-m9", summary=MINE)
    go_on(twin, Answer("Another answer."))

    assert MINE not in seen(twin.work()[0])


def test_the_log_survives_rewrites_restarts_and_resets(start_proxy, kind):
    proxy = start_proxy(budget=BUDGET, self_manage=True)
    agent = proxy.agent(**kind)
    agent.work()
    assert call(agent, "log_note", note="Locking the table timed out.") == "Logged."
    exchanges = work_calmly(proxy, agent, 16, thinking=True)
    proxy.restart()
    agent.finish()
    command(agent, "/compact")
    last = agent.say("What now?")

    assert all("Locking the table timed out." in seen(exchange) for exchange in exchanges)
    assert seen(last).count("- Locking the table timed out.") == 1


def test_the_log_is_bounded_and_says_what_left_it(agent):
    agent.work(3)
    for number in range(14):
        note = tool("log_note", note=f"Discovery {number}: " + "and so on " * 36)
        told = results(go_on(agent, Answer(calls=[note]), Answer("Noted.")).sent)[-1]
    command(agent, "/compact")
    log = seen(agent.say("What now?")).partition("Important Log")[2]

    assert "The log is full, so this left it: Discovery 3:" in told
    assert [number for number in range(14) if f"Discovery {number}:" in log] == list(range(4, 14))
    assert "may have 400 characters" in call(agent, "log_note", note="x" * 401)
