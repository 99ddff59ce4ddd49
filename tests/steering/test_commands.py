"""/summarize, /compact and /context are answered by the proxy, and the model never sees them."""

import pytest

from tests.steering.scenes import BUDGET, OPENING, assert_no_command_in, command, forwarded, seen, summaries_in
from tests.support import assert_append_only, prose, source_file, text_of, tool
from tierwise.simulator import Answer, Raw

COMMANDS = ["/summarize", "/compact", "/context"]


@pytest.fixture
def proxy(start_proxy):
    """So roomy that nothing is rewritten unasked."""
    return start_proxy(budget=60_000)


def after_some_work(agent, steps=12):
    agent.work(steps, thinking=True)
    agent.finish()
    return agent


@pytest.mark.parametrize("name", ["/summarize", "/compact"])
def test_a_command_shrinks_the_history(provider, every, name):
    before = after_some_work(every).exchanges[-1]
    reply = command(every, f"{name} keep the rounding rules")
    after = every.say("What now?")

    assert "replaced with a summary" in reply
    assert "keep the rounding rules" in text_of(provider.side_calls[0].body)
    assert after.tokens("sent") < before.tokens("sent") * 0.6
    assert summaries_in(after) == [1]
    assert OPENING in seen(after)
    assert "keep the rounding rules" not in seen(after)
    every.work(3, thinking=True)
    assert_append_only(every.exchanges[-4:])
    assert_no_command_in(provider.requests)
    assert [request.refusal for request in provider.requests if request.refusal] == []


def test_summarize_keeps_recent_steps_whole_and_compact_does_not(proxy, provider, agent):
    twin = after_some_work(agent, 30).fork()
    command(agent, "/summarize")
    command(twin, "/compact")

    assert source_file(29) in seen(agent.say("And?"))
    assert source_file(29) not in seen(twin.say("And?"))
    assert ["what is left to do" in text_of(call.body) for call in provider.side_calls] == [False, True]
    assert proxy.metric("tierwise_rewrites_total", reason="asked") == 2
    assert proxy.metric("tierwise_resets_total", reason="asked") == 1


def test_context_shows_what_is_where_and_changes_nothing(provider, every):
    reply = command(after_some_work(every, 3), "/context")
    every.say("Thanks.")

    assert "tier 0" in reply
    assert "The budget is 60,000" in reply
    assert provider.side_calls == []
    assert_append_only(forwarded(every))
    assert_no_command_in(provider.requests)


def test_context_names_the_summary_and_the_log(agent):
    command(after_some_work(agent), "/compact")
    reply = command(agent, "/context")

    assert all(words in reply for words in ("tier 8", "A summary covers m2-m26", "Important Log: 1."))


@pytest.mark.parametrize("text", [*COMMANDS, "/summarize The tide tables for March."])
def test_a_command_that_opens_a_conversation_is_the_apps_own(every, text):
    assert text in seen(every.say(text))
    assert text in seen(every.say("Thanks."))


@pytest.mark.parametrize("text", ["/summarize", "/compact all of it", "/context We sail on Friday."])
def test_a_command_that_gives_us_nothing_to_do_is_the_apps_own(agent, text):
    agent.say("Hello.")
    assert text in seen(agent.say(text))


def test_a_command_that_the_system_text_names_is_the_apps_own(proxy, kind):
    system = "On /summarize, write a handover. Code is in app/compact and /context/files."
    agent = after_some_work(proxy.agent(system=system, **kind), 4)

    assert "/summarize" in seen(agent.say("/summarize"))
    assert "The budget" in command(agent, "/context")
    assert "replaced with" in command(agent, "/compact")


def test_with_commands_off_they_go_to_the_model_and_our_old_replies_stay_hidden(proxy, agent):
    command(after_some_work(agent, 4), "/context")
    proxy.restart(commands=False)
    agent.say("/compact", Raw(500), status=500)
    last = agent.say("/summarize")

    assert "/compact" in seen(last) and "/summarize" in seen(last)
    assert "/context" not in seen(last) and "The budget" not in seen(last)
    assert_append_only(forwarded(agent))


def test_a_command_stays_out_of_the_glossary_though_another_conversation_gave_it_to_the_model(start_proxy):
    typed = "/summarize src/quarterly_rebates.py"
    theirs = after_some_work(start_proxy(budget=BUDGET, commands=False, summaries=False).agent(key="sk-other"), 2)
    theirs.say(typed)
    theirs.work(15)

    ours = after_some_work(start_proxy(budget=60_000).agent())
    command(ours, typed)
    command(ours, typed)
    assert "quarterly_rebates" not in seen(ours.say("What now?"))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_twice_in_a_row_and_across_restarts(proxy, provider, agent, name):
    command(after_some_work(agent), name)
    proxy.restart()
    command(agent, name)
    proxy.restart()
    last = agent.say("What now?")

    assert len(summaries_in(last)) == (name != "/context")
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert proxy.archive.history(last.conversation) == agent.history
    assert_no_command_in(provider.requests + provider.side_calls)


@pytest.mark.parametrize("trouble", ["broken", "full"])
def test_a_command_with_a_failing_store_changes_nothing(proxy, provider, agent, trouble):
    after_some_work(agent).may_fail_open = True
    with getattr(proxy.archive, trouble)():
        assert agent.say("/compact").attempts == []
        assert "nothing has changed" in text_of(agent.history[-1])
        agent.say("Carry on, then.")
    last = agent.say("And now?")

    assert source_file(1) in seen(last)
    assert_append_only(forwarded(agent))
    assert_no_command_in(provider.requests)


def test_without_a_summary_a_command_leaves_a_digest_and_says_why(proxy, agent, summariser):
    twin, summariser.reply = after_some_work(agent).fork(), Raw(500)

    assert "digest, since the upstream answered with status 500" in command(agent, "/compact")
    assert "src/module_12.py" in seen(agent.say("And?"))
    proxy.restart(summaries=False)
    assert "digest, since summaries are turned off" in command(twin, "/summarize")


@pytest.mark.parametrize("text", ["/compacted", "/context/files", "Please /compact", "`/summarize` does what?"])
def test_what_only_looks_like_a_command_goes_to_the_model(agent, text):
    assert text in seen(agent.say(text))


def test_a_tools_output_is_no_command(agent):
    agent.work()

    assert "/compact" in seen(agent.report("/compact"))


def test_a_chat_without_tools_can_be_compacted(proxy, provider, kind):
    agent = proxy.agent(tools=(), **kind)
    for number in range(8):
        agent.say(f"Question {number}?", Answer(prose(number, 900)))
    command(agent, "/compact")
    after = agent.say("Next?")

    assert after.tokens("sent") < after.tokens("received") / 2
    assert "Question 0?" in seen(after)
    assert_no_command_in(provider.requests)


def test_what_a_command_replaced_can_be_read_back(agent):
    command(after_some_work(agent), "/compact")
    last = agent.say("Show me.", Answer(calls=[tool("context_read", id="m3")]), Answer("Here."))

    assert [source_file(1) in text_of(attempt.body) for attempt in last.attempts] == [False, True]


def test_auto_compact_lets_a_tool_loop_carry_on(start_proxy, provider, kind):
    """The newest result grows until it so nearly fills the window that no ladder fits beside it."""
    provider.window = 6000
    proxy = start_proxy(budget=BUDGET * 2, models={"*": {"window": 6000}})
    start = proxy.agent(**kind)
    start.work(14, thinking=True)
    for tokens in range(2600, 5000, 150):
        agent, large = start.fork(), source_file("large", tokens)
        squeezed = agent.report(large, then=Answer(calls=[tool("run")]))
        agent.work(thinking=True)
        if proxy.metric("tierwise_resets_total"):
            break

    assert (squeezed.action, squeezed.reason) == ("rewritten", "budget")
    assert proxy.metric("tierwise_resets_total", reason="budget") == 1
    assert OPENING in seen(squeezed)
    assert large in seen(squeezed)
    assert "src/module_13.py" in seen(squeezed)
    assert [request for request in provider.requests if request.refusal or request.overflowed] == []
    assert_append_only(agent.exchanges)
