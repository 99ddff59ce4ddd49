"""After `forget` or `erase`, the words are nowhere on disk."""

import pytest

from tests.fallbacks.scenes import error
from tests.memory.scenes import (
    PRIYA,
    brief,
    calling,
    chat,
    fact,
    forget,
    search,
    states,
    tell,
    traces,
    versions,
    write,
)
from tests.steering.scenes import seen, work_calmly
from tests.support import CLIENT_HEADER, assert_append_only, eventually
from tests.support.command_line import archive
from tierwise.simulator import Answer

pytestmark = pytest.mark.store

OFFICE = fact("Globex", "office", "Lisbon")


@pytest.fixture
def proxy(proxy, tmp_path):
    proxy.restart(mirror_dir=tmp_path / "mirror")
    return proxy


def test_a_forgotten_fact_leaves_the_disk_and_every_conversation(proxy, kind):
    chat(proxy, **kind).say(f"Some news. {PRIYA['quote']}", *calling("memory_write", PRIYA, "Noted: Priya it is."))
    tell(proxy, OFFICE, **kind)
    search(proxy, "Acme", **kind)
    chat(proxy, tools=(), **kind).say("Who owns the Acme renewal?", Answer("The Acme renewal is with Priya."))
    running = chat(proxy, **kind)
    running.work(2, tokens=50, thinking=True)
    proxy.restart()
    assert any("mirror" in str(found) for found in traces(proxy))
    forget(proxy)
    assert traces(proxy) == []

    later = running.work(2, tokens=50, thinking=True)
    assert "Priya" not in seen(later[0]) and "Lisbon" in seen(later[1])
    assert_append_only(later)
    assert "Priya" not in brief(proxy, **kind) + search(proxy, "Acme renewal", **kind)
    proxy.restart()
    assert traces(proxy) == [] and traces(proxy, "some news")


def test_a_forgotten_fact_leaves_the_errors_and_the_lookups_that_quote_it(proxy):
    tell(proxy, PRIYA)
    search(proxy, "Is it Priya?")
    chat(proxy).say("Who owns it?", error(402, "No credit for 'owner: Priya'"), status=402)
    chat(proxy).say("Hello", error(429, "Slow down."), status=429)

    def courses():
        return str(proxy.archive.sql("SELECT course FROM requests"))

    assert courses().count("Priya") >= 3
    forget(proxy)
    assert "Priya" not in courses() and "Slow down." in courses()


def test_a_live_index_forgets_too(proxy):
    tell(proxy, PRIYA)
    assert PRIYA["quote"] in search(proxy, "Acme")
    forget(proxy)
    assert "Priya" not in search(proxy, "Acme")


def test_summaries_that_retell_it_go(proxy, provider):
    provider.improvise = lambda request: Answer("OK." if CLIENT_HEADER in request.headers else "It is Priya's job now.")
    agent = chat(proxy)
    agent.say("Let us begin.")
    write(agent, PRIYA)
    eventually(lambda: "Priya's job" in seen(work_calmly(proxy, agent, 1)[0]))
    proxy.settle()
    proxy.restart()
    forget(proxy)
    assert traces(proxy) == []
    assert "Priya's job" not in seen(agent.work()[0])


def test_resending_the_old_history_does_not_bring_it_back(proxy, dreams):
    write(agent := chat(proxy), PRIYA)
    forget(proxy)
    assert "forgotten on request" in write(agent, PRIYA, "Remember that again.")
    assert "forgotten on request" in write(agent, PRIYA | {"attribute": "lead"}, "Try another way.")
    dreams.idle(facts=[PRIYA])
    assert versions(proxy) == [] and "Priya" not in search(proxy, "Acme")
    assert proxy.archive.copies_of("Priya") == 0


def test_a_fact_from_the_same_sentence_stays_without_the_value(proxy):
    both = {"quote": "Priya owns the Acme renewal, and the Globex office is in Lisbon."}
    write(agent := chat(proxy), PRIYA | both)
    write(agent, OFFICE | both, "Keep the other half too.")
    proxy.restart()
    forget(proxy)
    assert traces(proxy) == [] and "Lisbon" in brief(proxy)


def test_a_message_that_two_conversations_share_leaves_both_mirrors(proxy):
    tell(proxy, PRIYA)
    for opening in ("One.", "Two."):
        agent = chat(proxy)
        agent.say(opening)
        agent.say("Ask Priya about the Acme renewal.")
    proxy.restart()
    forget(proxy)
    assert traces(proxy) == []


def test_other_users_and_other_uses_of_the_word_are_left_alone(proxy):
    tell(proxy, PRIYA)
    tell(proxy, PRIYA, user="bob")
    chat(proxy).say("Priya bakes bread.")
    forget(proxy)
    assert PRIYA["quote"] in search(proxy, "Acme", user="bob")
    assert "Priya bakes" in search(proxy, "bread")


@pytest.mark.parametrize("by", ["id", "user"])
def test_erasing_a_conversation_takes_its_facts(proxy, by):
    write(agent := chat(proxy), PRIYA)
    tell(proxy, OFFICE, user="bob")
    assert "Priya" in brief(proxy)
    proxy.restart()
    what = [agent.exchanges[0].conversation] if by == "id" else ["--user", "ann"]
    output = archive(proxy, "erase", *what, "--yes")

    assert "1 of the facts in memory" in output
    assert traces(proxy) == [] and states(proxy) == {"Lisbon": "active"}
    assert tell(proxy, PRIYA).startswith("Remembered")
