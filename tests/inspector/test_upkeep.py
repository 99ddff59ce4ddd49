"""An owner looks after memory in the pages: searches, corrects, forgets and erases, also twice or too late."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup

from tests.inspector.scenes import ANA, remember, texts
from tests.memory.scenes import brief, fact, states, store, tell, versions
from tests.support.command_line import run_command
from tierwise.archive.store import Entry
from tierwise_core.memory.operator_ledger import OperatorLedger, entered

pytestmark = pytest.mark.store


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(memory=True, single_user=True)


@pytest.fixture
def click(proxy, http):
    """Sends the form of a page's button, with some of its fields filled in, and returns the next page."""

    def click(page, label, status=200, headers=None, **typed):
        [button] = [each for each in page.select("button") if each.get_text().startswith(label)]
        form = button.find_parent("form")
        fields = {field["name"]: field["value"] for field in form.select("input")} | typed
        address = proxy.url + (button.get("formaction") or form["action"])
        response = http.post(address, data=fields, headers=headers, follow_redirects=True)
        assert response.status_code == status, response.text[-800:]
        return BeautifulSoup(response.text, "html.parser")

    return click


def notice(page):
    return " ".join(texts(page, ".notice"))


def typed_in(page):
    return [field["value"] for field in page.select(".fields input")]


# Searching


def test_facts_are_searched_and_paged(proxy, visit):
    with store(proxy) as opened, opened.editing([ANA], proxy.clock()) as ledger:
        many = OperatorLedger(ledger)
        for shop in range(120):
            many.propose(entered(ANA, f"Shop {shop}", "town", "Köln" if shop % 2 else "Gent", proxy.clock(), None))
        ledger.changed, ledger.serial = many.changed, many.serial
    remember(proxy, "Shop 7", "town", "Köln", owner=ANA._replace(user="bo"))

    first = visit("memory/facts?words=KO%CC%88LN+town&user=ana")
    second = visit("memory/facts" + first.select_one("[rel=next]")["href"])

    assert "60 facts" in texts(first, "main > .about")[0]
    assert texts(first, ".facts b") + texts(second, ".facts b") == ["Köln"] * 60
    assert texts(visit("memory/facts?words=f1"), ".facts .id") == ["f1"]
    assert texts(visit("memory/facts?words=%25"), ".empty h2") == ["No fact matches"]


# Correcting


def test_a_correction_reaches_the_model_and_is_made_once(proxy, visit, click):
    wrong = remember(proxy, "billing", "database", "Postgres 61")
    form = visit(f"memory/facts/{wrong.number}/correct")
    click(form, "Save", value="Postgres 16")

    assert "has been corrected already" in notice(click(form, "Save", value="Postgres 16"))
    assert states(proxy) == {"Postgres 61": "retired", "Postgres 16": "active"}
    assert {each.true_from for each in versions(proxy)} == {wrong.true_from}
    assert "Postgres 16" in brief(proxy, user="ana")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"since": "last spring"}, "True since: 'last spring' is not a date"),
        ({"until": "1999-01-01"}, "would end before it began"),
        ({"value": "<b>" * 101}, "1 to 300 characters"),
    ],
)
def test_bad_input_is_kept_and_its_cause_named(proxy, visit, click, typed, cause):
    wrong = remember(proxy, "billing", "database", "Postgres 61")
    typed = {"value": "Postgres 16", "since": "2020-01-01", "until": ""} | typed
    page = click(visit(f"memory/facts/{wrong.number}/correct"), "Save", 400, **typed)

    assert cause in notice(page)
    assert typed_in(page) == list(typed.values())
    assert len(versions(proxy)) == 1


def test_an_end_is_given_once_and_a_stale_form_keeps_what_was_typed(proxy, visit, click):
    told = remember(proxy, "billing", "database", "Postgres 16")
    form = visit(f"memory/facts/{told.number}/correct")
    click(form, "Save", until="2100-01-01")
    assert "stands like this already" in notice(click(form, "Save", until="2100-01-01"))
    assert len(versions(proxy)) == 2

    again = click(form, "Save", value="Postgres 17")
    assert "has been edited since" in notice(again)
    click(again, "Save")
    assert [(each.value, each.expires) for each in versions(proxy) if each.state == "active"][-1] == (
        "Postgres 17",
        None,
    )


def test_a_form_that_is_too_large_is_refused(proxy, visit, click):
    told = remember(proxy, "billing", "database", "Postgres 16")

    assert "larger than" in click(visit(f"memory/facts/{told.number}/correct"), "Save", 413, value="x" * 70_000).text


# Twice, or too late


@pytest.mark.parametrize(
    ("address", "first", "second", "said"),
    [
        ("memory/queue", "Approve", "Approve", "has been approved already"),
        ("memory/queue", "Reject", "Reject", "has been rejected already"),
        ("memory/queue", "Reject", "Approve", "was not approved, since it has been rejected"),
        ("memory/queue", "Approve", "Reject", "was not rejected, since it has been approved"),
        ("memory/facts/1", "Undo", "Undo", "e1 has been undone already"),
        ("memory/facts/1/correct", "It was never", "It was never", "has been retired already"),
        ("memory/facts/1/correct", "It was never", "Save", "was not corrected, since it has been retired"),
    ],
)
def test_a_second_click_changes_nothing_and_says_why(proxy, visit, click, address, first, second, said):
    remember(proxy, "billing", "database", "Postgres 16")
    remember(proxy, "billing", "region", "eu-west-1", origin="tool")
    page = visit(address)
    click(page, first)
    before = versions(proxy)

    assert said in notice(click(page, second))
    assert versions(proxy) == before


def test_a_button_of_a_forgotten_fact_says_that_it_is_gone(proxy, visit, click):
    remember(proxy, "billing", "region", "eu-west-1", origin="tool")
    page, form = visit("memory/facts/1"), visit("memory/facts/1/correct")
    click(visit("memory/facts/1/forget"), "Forget")

    for stale, label in ((page, "Approve"), (page, "Reject"), (page, "Undo"), (form, "Save")):
        assert "has been forgotten or erased" in notice(click(stale, label))


# Forgetting and erasing


def test_a_fact_is_forgotten_once_by_two_clicks_at_the_same_time(proxy, visit, click):
    tell(proxy, fact("Globex vault", "keeper", "Zebulon"))
    tell(proxy, fact("Globex vault", "town", "Lisbon"))
    asked = visit(visit("memory/facts/1").find("a", string="Forget…")["href"])
    assert texts(asked, "article b") == ["Zebulon"]
    assert len(states(proxy)) == 2

    with ThreadPoolExecutor(2) as clicks:
        pages = list(clicks.map(click, [asked] * 2, ["Forget"] * 2))

    assert sorted(texts(page, ".empty h2")[0] for page in pages) == ["Forgotten", "Nothing is left to forget"]
    assert states(proxy) == {"Lisbon": "active"}
    assert proxy.archive.copies_of("Zebulon") == 0


def test_a_user_is_erased_as_the_page_said_and_only_once(proxy, visit, click):
    tell(proxy, fact("Globex vault", "keeper", "Zebulon"), user="Zoë".encode())
    tell(proxy, fact("Globex vault", "town", "Lisbon"), user="Zoë".encode(), project="shop")
    tell(proxy, fact("Acme renewal", "owner", "Priya"), user="bo")
    run_command("memory", "share", "f1", "--with", "tenant", "--data-dir", proxy.data_dir)
    asked = visit("memory/erase?user=Zoë")
    assert texts(asked, "form b")[:2] == ["2 conversations", "2 facts"]
    assert "1 of them shared" in asked.text
    assert texts(asked, ".facts b") == ["Zebulon", "Lisbon"]

    assert notice(click(asked, "Erase")) == "Erased 2 conversations and 2 facts of user Zoë."
    assert "Nothing matches user Zoë" in notice(click(asked, "Erase"))
    assert states(proxy) == {"Priya": "active"}
    assert proxy.archive.sql("SELECT end_user FROM conversations") == [("bo",)]


def test_a_user_who_has_left_only_forgotten_facts_can_be_erased(proxy, visit, click):
    gone = remember(proxy, "billing", "database", "Postgres 16")
    click(visit(f"memory/facts/{gone.number}/forget"), "Forget")
    asked = visit("memory/erase?user=ana")

    assert "what they had forgotten" in asked.text
    assert "Erased" in notice(click(asked, "Erase"))
    assert proxy.archive.sql("SELECT end_user FROM forgotten") == []


def test_nothing_goes_that_the_page_did_not_show(proxy, visit, click):
    proxy.agent(user="ana").say("Hello.")
    asked = visit("memory/erase?user=ana")
    proxy.agent(user="ana").say("Good morning.")
    again = click(asked, "Erase")

    assert "Nothing was erased" in notice(again)
    assert "Erased 2 conversations" in notice(click(again, "Erase"))


def test_an_erase_that_matches_nothing_says_so_and_keeps_the_name(proxy, visit):
    proxy.agent(user="ana").say("Hello.")
    page = visit("memory/erase?user=anna")

    assert "Nothing matches user anna" in notice(page)
    assert typed_in(page) == ["anna", "", ""]
    assert not visit("memory/erase?tenant=local", method="POST").select(".danger")
    assert (
        "matches --user anna"
        in run_command("archive", "erase", "--user", "anna", "--data-dir", proxy.data_dir, status=1).output
    )


def test_the_command_asks_before_it_erases_facts_alone(proxy):
    remember(proxy, "billing", "database", "Postgres 16")
    asked = run_command("archive", "erase", "--user", "ana", "--data-dir", proxy.data_dir, typed="n\n", status=1)

    assert "1 of the facts in memory for good?" in asked.output
    assert states(proxy)


def test_the_server_lets_go_of_an_erased_users_views_and_keeps_the_others(proxy, visit, click):
    last = {user: proxy.agent(user=user).work_until_rewritten() for user in ("ana", "bo")}
    proxy.settle()
    click(visit("memory/erase?user=ana"), "Erase")
    gc.collect()
    held = {each.conversation for each in gc.get_objects() if isinstance(each, Entry)}

    assert [user for user in last if last[user].conversation in held] == ["bo"]


@pytest.mark.parametrize(
    ("address", "label"),
    [("memory/facts/1/correct", "Save"), ("memory/facts/1/forget", "Forget"), ("memory/erase?user=ana", "Erase")],
)
def test_another_site_cannot_send_a_form(proxy, visit, click, address, label):
    remember(proxy, "billing", "database", "Postgres 16")
    click(visit(address), label, 403, {"origin": "https://other.example"}, value="MySQL 8")

    assert states(proxy) == {"Postgres 16": "active"}
