"""A request without tools gets none of ours, and is handed what bears on its newest message."""

import pytest

from tests.recall.scenes import BUDGET
from tests.recall.small_talk import FACT, QUESTION, chat
from tests.support import assert_append_only, text_of


def test_what_bears_on_a_question_is_added_verbatim_and_stays(every):
    exchange = chat(every).say(QUESTION)
    last = text_of(exchange.messages[-1])
    assert last.index(QUESTION) < last.index(FACT)
    assert "context_read" not in text_of(exchange.messages)
    assert not any("tools" in earlier.sent.body for earlier in every.exchanges)
    every.say("Thanks.")
    assert_append_only(every.exchanges)


def test_it_keeps_within_the_budget(start_proxy):
    exchange = chat(start_proxy(budget=BUDGET, summaries=False).agent()).say(QUESTION)
    assert FACT in text_of(exchange.messages[-1])
    assert exchange.sent.usage.prompt <= BUDGET * 1.1


def test_a_chat_that_was_stopped_gets_it_past_the_budget(agent):
    """At so small a budget, summaries cost more than rewrites save."""
    exchange = chat(agent).say(QUESTION)
    assert exchange.header("stopped") == "dearer"
    assert exchange.sent.usage.prompt > BUDGET
    assert FACT in text_of(exchange.messages[-1])


@pytest.mark.parametrize("message", ["Which town is Ingrid from?", "Remind me about the sailboat."])
def test_a_name_or_a_lone_subject_is_enough(agent, message):
    assert FACT in text_of(chat(agent).say(message).messages[-1])


@pytest.mark.store
def test_a_retry_sends_the_same_bytes(agent):
    first = chat(agent).say(QUESTION)
    assert FACT in text_of(first.messages[-1])
    again = agent.post(first.raw)
    assert (again.action, again.reason) == ("appended", None)
    assert again.sent.raw == first.sent.raw


def test_nothing_is_added_to_a_message_about_something_else(agent):
    chat(agent)
    for message in [
        "Thanks!",
        "Great, thanks!",
        "Sounds good.",
        "What is the capital of Peru?",
        "Write a haiku about autumn.",
        "How long should I boil an egg?",
        "How does photosynthesis work?",
    ]:
        assert agent.fork().say(message).messages[-1] == {"role": "user", "content": message}
    assert FACT in text_of(agent.fork().say(QUESTION).messages[-1])


def test_a_request_with_tools_is_left_to_use_them(agent):
    chat(agent).tools = ("read",)
    assert FACT not in text_of(agent.say(QUESTION).messages)
