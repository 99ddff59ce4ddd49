"""The wiki, the history and the sign-off queue, over HTTP."""

import pytest

from tests.inspector.scenes import ANA, remember, texts
from tests.support import text_of

pytestmark = pytest.mark.store

WIKI = "memory/wiki?tenant=local&audience=user&user=ana"


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(memory=True, single_user=True)


def test_empty_pages_say_so_and_whether_memory_is_on(proxy, visit):
    for address in ("memory", "memory/history", "memory/queue", WIKI):
        assert len(visit(address).select(".empty, .notice")) == 1
    proxy.restart(memory=False)

    assert "Memory is off" in texts(visit("memory"), ".notice")[0]


def test_the_wiki_leads_from_a_fact_to_its_history_and_its_message(proxy, visit):
    said = proxy.agent(user="ana").say("It is Postgres 16.")
    remember(proxy, "billing", "database", "Postgres 14")
    remember(proxy, "billing", "owner", "Bo", owner=ANA._replace(user="bo"))
    remember(proxy, "Ana", "works on", "billing")
    remember(proxy, "billing", "database", "Postgres 16", conversation=said.conversation)

    wiki = visit(visit("memory").select_one("a.title")["href"])
    billing = visit(wiki.select_one("article a.tag")["href"])
    earlier = visit(billing.select_one("p.quiet a")["href"])

    assert texts(wiki, "article h2") == ["Ana", "billing"]
    assert texts(billing, "article b") == ["Postgres 16"]
    assert texts(visit(billing.select_one("cite a")["href"]), "pre") == ["It is Postgres 16."]
    assert texts(earlier, "article .tag") == ["past", "current"]
    assert texts(earlier, "q") == ["It is Postgres 14.", "It is Postgres 16."]
    assert [why.split()[0] for why in texts(earlier, "td.grows")] == ["closed", "recorded"]


def test_an_approved_fact_reaches_the_model_until_that_is_undone(proxy, visit):
    def is_told(question):
        return "MySQL 8" in text_of(proxy.agent(user="ana").say(question).sent.body)

    remember(proxy, "billing", "database", "Postgres 16")
    remember(proxy, "billing", "database", "MySQL 8", origin="tool")
    queue = visit("memory/queue")
    assert texts(queue, "article b") == ["MySQL 8", "Postgres 16"]
    assert not is_told("Hello.")

    approved = visit(queue.select_one("article form")["action"], method="POST")
    assert approved.select(".empty")
    assert is_told("Good morning.")

    visit(approved.select_one(".notice form")["action"], method="POST")
    assert texts(visit("memory/queue"), "article b") == ["MySQL 8", "Postgres 16"]
    assert not is_told("Good evening.")


def test_a_stale_form_or_a_link_changes_nothing(proxy, visit):
    fact = remember(proxy, "billing", "region", "eu-west-1", origin="tool")
    visit(f"memory/facts/{fact.number}/approve", 405)
    visit(f"memory/facts/{fact.number}/reject", method="POST")

    assert "has been rejected" in visit(f"memory/facts/{fact.number}/approve", method="POST").get_text()
    assert "edited since" in visit(f"memory/edits/{fact.edit}/undo", method="POST").get_text()
    assert "no edit e99" in visit("memory/edits/99/undo", method="POST").get_text()
    assert len(visit("memory/history").select("article")) == 2
    assert visit(WIKI).select(".empty")
