"""A client that sends only its last messages has one conversation, and gets nothing back that it has dropped."""

import json
from contextlib import closing

import pytest
from bs4 import BeautifulSoup

from tests.filing.checks import conversations, stored_text
from tests.filing.scenes import ANN, APIS, BEN, assert_apart, take_turns
from tests.steering.scenes import work_until_summarising
from tests.support import prose, text_of
from tests.support.command_line import archive
from tests.support.habits import chat, in_template, sending, window, with_status
from tierwise.archive.browse import Archive
from tierwise.archive.opening import open_database
from tierwise.settings import Settings
from tierwise.simulator import Answer


def nodes(proxy):
    [(count,)] = proxy.archive.sql("SELECT COUNT(*) FROM nodes")
    return count


def in_jumps(history):
    """Six messages are dropped at a time, so that the cache serves in between."""
    return history[max(0, (len(history) - 5) // 6 * 6) :]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("pinned", [0, 2])
def test_each_message_has_one_node_and_each_request_goes_out_as_it_came(proxy, api, pinned):
    agent = sending(proxy.agent(api=api, tools=()), window(5, pinned))
    exchanges = chat(agent, 8, answered=20)
    assert len(conversations(exchanges)) == 1
    assert nodes(proxy) == 16
    assert [exchange.sent.raw for exchange in exchanges] == [exchange.raw for exchange in exchanges]
    archive(proxy, "verify")


@pytest.mark.parametrize(
    "changes",
    [[window(3)], [window(5, 1)], [in_jumps], [window(5), in_template], [window(5), with_status]],
    ids=["narrow", "behind its first message", "in jumps", "in a template", "with a note"],
)
@pytest.mark.store
def test_other_windows_are_one_conversation_too(proxy, changes):
    agent = sending(proxy.agent(tools=()), *changes)
    assert len(conversations(chat(agent, 10, answered=20))) == 1
    assert nodes(proxy) <= 4 * 10  # a replaced tail and its answer stay too
    assert proxy.archive.history(agent.exchanges[-1].conversation)[:18] == agent.history[:18]
    archive(proxy, "verify")


def test_a_client_that_changes_the_answers_is_followed_by_its_own_messages(proxy):
    agent = sending(proxy.agent(tools=()), window(7))
    for turn in range(8):
        agent.say(prose(turn, 30), Answer("ok"))
        agent.history[-1] = {"role": "assistant", "content": f"Answer {turn}"}
    assert len(conversations(agent.exchanges)) == 1


@pytest.mark.store
def test_the_archive_tells_what_each_request_held(proxy):
    agent = sending(proxy.agent(tools=()), window(3, 2))
    exchanges = chat(agent, 6, answered=20)
    agent.post(exchanges[-1].raw)
    lines = [json.loads(line) for line in archive(proxy, "export").splitlines()]
    requests = [line for line in lines if line["type"] == "request"]
    assert [line.get("dropped") for line in requests] == [None, None, None, [3, 4], [3, 6], [3, 8], [3, 8]]
    assert proxy.archive.sql("SELECT SUM(user_turns) FROM requests") == [(6,)]

    with closing(open_database(Settings(data_dir=proxy.data_dir, store=proxy.archive.store), create=False)) as database:
        stored = Archive(database)
        [conversation] = stored.conversations()
        for request, exchange in zip(stored.requests(conversation), agent.exchanges, strict=True):
            messages = stored.messages(conversation, stored.history(conversation, request))
            held = [json.loads(message.raw)["content"] for message in messages]
            assert held == [message["content"] for message in exchange.body["messages"][1:]]


@pytest.mark.store
def test_a_window_is_backed_up_and_erased_whole(proxy, tmp_path):
    agent = sending(proxy.agent(tools=()), window(5, 2))
    [conversation] = conversations(chat(agent, 7, answered=20))
    archive(proxy, "backup", tmp_path / "backup")
    archive(proxy, "erase", conversation, "--yes")
    assert (nodes(proxy), stored_text(proxy)) == (0, "")
    assert len(conversations(chat(agent, 3, answered=20)) - {conversation}) == 1
    archive(proxy, "verify")


@pytest.mark.store
def test_an_edit_within_a_window_is_a_fork_that_outlives_the_erasing(proxy):
    agent = sending(proxy.agent(tools=()), window(5))
    [first] = conversations(chat(agent, 6, answered=20))
    del agent.history[-2:]
    assert agent.say("No, something else.").conversation != first
    archive(proxy, "erase", first, "--yes")
    assert agent.say("Go on.").conversation == agent.exchanges[-2].conversation
    archive(proxy, "verify")


@pytest.mark.parametrize("pinned", [0, 2])
@pytest.mark.store
def test_no_view_or_summary_brings_back_what_was_dropped(start_proxy, provider, pinned):
    proxy = start_proxy(budget=4000)
    agent = proxy.agent()
    agent.say("Hi")
    agent.say("The password is marzipan.", Answer("Noted."))

    def summarise(request):
        password = "It was marzipan." if b"marzipan" in request.raw else ""
        return Answer(f"{prose('summary', 40)} {password}")

    provider.improvise = summarise
    work_until_summarising(proxy, agent)
    proxy.settle()
    assert "It was marzipan." in stored_text(proxy)

    sending(agent, lambda history: history[:pinned] + history[4:])
    later = agent.work(8)
    assert len(conversations(agent.exchanges)) == 1
    assert any(exchange.action == "rewritten" for exchange in later)
    assert not any("marzipan" in text_of(exchange.messages) for exchange in later)


def test_the_inspector_shows_a_window_as_it_was_sent(proxy, http):
    agent = sending(proxy.agent(tools=()), window(3, 2))
    [conversation] = conversations(chat(agent, 5, answered=20))
    page = BeautifulSoup(http.get(f"{proxy.url}/_tierwise/conversations/{conversation}/requests/5").text, "html.parser")
    headings = [heading.text for heading in page.select("details[id] summary b")]
    assert headings == ["m1 user", "m2 assistant", "m7 user", "m8 assistant", "m9 user"]
    assert "left out m3 to m6" in page.text
    assert page.find("a", string="the answer")["href"].endswith("/messages/10")


@pytest.mark.store
def test_two_windows_with_the_same_turns_are_two(proxy):
    people = [sending(proxy.agent(system=system), window(5)) for system in (ANN, BEN)]
    take_turns(people, 7)
    assert_apart(*people)
