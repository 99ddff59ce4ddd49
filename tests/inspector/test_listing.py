"""The list of conversations: its period, its order and its sessions."""

import json

import pytest

from tests.inspector.scenes import figures, place, texts
from tests.stats.scenes import add_conversation, add_drawn
from tierwise.common.intervals import FEWEST
from tierwise.server.inspector import paging
from tierwise.simulator import Answer

pytestmark = pytest.mark.store

DAY = 86_400
MAIN, OTHER, CHILD = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "abc")


@pytest.fixture
def add(proxy, clock):
    """Writes a conversation's rows. Each request is a dict, in which `ago` is in days."""

    def add(title, *requests, **columns):
        dated = [each | {"at": clock() - each.pop("ago", 0) * DAY} for each in map(dict, requests)]
        times = {"created": dated[0]["at"], "updated": dated[-1]["at"], "requests": len(dated)}
        with proxy.app.engine.parts.database.write() as db:
            return add_conversation(db, *dated, title=title, **times | columns)

    return add


def sessions(page):
    return [texts(body, ".title") for body in page.select("tbody")]


def test_a_period_counts_only_its_own_requests(add, visit):
    add("Long", {"cost": 1, "direct_cost": 11, "ago": 20}, {"cost": 2, "direct_cost": 3, "ago": 2})
    add("Old", {"cost": 100, "direct_cost": 200, "ago": 90}, end_user="ana")

    week, month, always = visit(), visit("?since=30d"), visit("?since=all")

    assert [figures(page)["Saved"] for page in (week, month, always)] == ["$1.00", "$11.00", "$111.00"]
    assert texts(week, "tbody td")[2::3] == ["1of 2", "$1.00 33%"]
    assert sessions(always) == [["Long"], ["Old"]]
    assert sessions(visit("?user=ana")) == [["Old"]], "with nothing in the usual period, it shows all"
    assert texts(visit("?since=today"), ".empty h2") == ["No requests in this period"]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("paid", ["Dear", "Loser", "Saver", "Shadow", "Plan"]),
        ("saved", ["Saver", "Dear", "Shadow", "Plan", "Loser"]),
        ("lost", ["Loser", "Plan", "Shadow", "Dear", "Saver"]),
    ],
)
@pytest.mark.parametrize("by", ["session", "project"])
def test_the_order_holds_across_pages(add, visit, monkeypatch, order, expected, by):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    requests = {
        "Plan": {"cost": 500, "direct_cost": 900, "payment": "subscription"},
        "Saver": {"cost": 2, "direct_cost": 9},
        "Loser": {"cost": 3, "side_cost": 2, "direct_cost": 4},
        "Shadow": {"cost": 1, "planned_cost": 0.5, "action": "shadow"},
        "Dear": {"cost": 50, "direct_cost": 51},
    }
    for title, request in requests.items():
        add(title, request, project=title)

    pages = [visit(f"?sort={order}&by={by}")]
    while link := pages[-1].select_one("a[rel=next]"):
        pages.append(visit(link["href"]))

    assert [title for page in pages for title in texts(page, ".title")] == expected


def claude_code(session, **headers):
    user = json.dumps({"device_id": "d", "account_uuid": "", "session_id": session})
    return {"api": "anthropic", "metadata": {"user_id": user}, "headers": headers}


CLIENTS = {
    "claude": (
        claude_code(MAIN, **{"x-claude-code-session-id": MAIN}),
        claude_code(MAIN, **{"x-claude-code-session-id": MAIN, "x-claude-code-agent-id": "a1"}),
    ),
    "claude behind a gateway": (claude_code(MAIN), claude_code(MAIN)),
    "codex": (
        {"api": "responses", "headers": {"session-id": MAIN, "thread-id": MAIN}},
        {"api": "responses", "headers": {"session-id": MAIN, "thread-id": CHILD, "x-codex-parent-thread-id": MAIN}},
    ),
    "codex, two levels down": (
        {"api": "responses", "headers": {"session-id": MAIN, "thread-id": MAIN}},
        {"api": "responses", "headers": {"session-id": MAIN, "thread-id": "c2", "x-codex-parent-thread-id": CHILD}},
    ),
    "opencode": (
        {"headers": {"x-session-affinity": "ses_main"}},
        {"headers": {"x-session-affinity": "ses_child", "x-parent-session-id": "ses_main"}},
    ),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_sub_agent_goes_under_its_session(proxy, clock, visit, client):
    as_main, as_child = CLIENTS[client]
    main, child = proxy.agent(**as_main), proxy.agent(system="You explore.", **as_child)
    proxy.agent(system="You write titles.", **as_main).say("Name this task.")
    for agent, task in ((main, "Mend the build."), (child, "Find the makefile.")):
        clock.advance(seconds=1)
        agent.say(task)
        agent.say("Go on.")
    clock.advance(seconds=1)
    proxy.agent(headers={"x-session-id": OTHER}).say("Another session.")

    listed = visit()
    session = visit(visit(place(child)).select_one(".about a[href*=sessions]")["href"])

    members = ["Find the makefile.", "Mend the build.", "Name this task."]
    assert sessions(listed) == [["Another session."], [members[1], members[1], members[0], members[2]]]
    assert texts(session, "h1") == ["Mend the build."]
    assert texts(session, ".title") == members


def test_forks_without_a_session_go_under_the_first_of_their_line(add, visit):
    parent = add("First", {"cost": 1, "ago": 30})
    for number in range(6):
        parent = add(f"Fork {number}", {"cost": 1, "ago": 6 - number}, forked_from=parent)
    for name in ("Orphan", "Its twin"):
        add(name, {"cost": 1}, forked_from="erased")

    page = visit("?since=all&sort=paid")
    line, orphans = sessions(page)

    assert line == ["First", "First", "Fork 5", "Fork 4", "Fork 3"]
    assert orphans == ["Orphan", "Orphan", "Its twin"]
    assert figures(visit(page.find("a", string="and 3 more")["href"]))["Paid"] == "$7.00"


def test_a_project_leads_to_its_sessions(add, visit):
    for title, project in (("One", "shop & <co>"), ("Two", "shop & <co>"), ("Three", "")):
        add(title, {"cost": 1, "direct_cost": 3}, project=project)

    page = visit("?by=project&sort=saved")

    assert texts(page, "td.grows") == ["shop & <co>", "No project"]
    assert texts(page, ".saved b") == ["$4.00", "$2.00"]
    assert sessions(visit(page.select_one("a.title")["href"])) == [["One"], ["Two"]]


def test_a_shadow_is_never_said_to_have_saved(add, visit):
    add("Watched", {"cost": 10, "planned_cost": 7, "action": "shadow", "reason": "pays"})

    page = visit()

    assert figures(page)["Would save"] == "$3.00"
    assert "Saved" not in figures(page)
    assert texts(page, ".saved") == ["$3.00 would save"]
    assert "0 rewrites" in texts(page, ".about span")


def test_a_subscription_sees_no_dollars(proxy, visit):
    agent = proxy.agent(api="anthropic", key="sk-ant-oat01-abc")
    agent.say("One.", Answer("Yes."))

    for address in ("", "?by=user", place(agent)):
        page = visit(address)
        assert "$" not in page.get_text()
        assert figures(page)["Saved on the plan"] == "0%"


def test_the_holdout_has_an_interval_only_with_enough_sessions(proxy, clock, visit):
    def measured_after(sessions):
        with proxy.app.engine.parts.database.write() as db:
            for number in range(sessions):
                is_held_out = number % 2
                request = {"at": clock(), "cost": (5 + number % 7) * (1 + is_held_out)}
                add_drawn(db, is_held_out, request, created=clock(), updated=clock())
        page = visit(visit().select_one("a[href*=holdout]")["href"])
        return texts(page, "tbody tr:first-child td")[3:]

    assert not visit().select("a[href*=holdout]")
    assert visit("holdout").select(".empty")
    assert measured_after(10) == ["too few to tell", ""]
    change, verdict = measured_after(2 * FEWEST)
    assert (change[:7], verdict) == ("-50% (-", "better")


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("?since=soon", 400, "like 24h"),
        ("?since=2999-01-01", 400, "future"),
        ("?sort=title", 400, "recent, paid, saved, lost"),
        ("?by=day", 400, "session, project, user"),
        ("sessions/no%00ne", 404, "no session"),
    ],
)
def test_a_bad_choice_is_explained(visit, address, status, cause):
    assert cause in texts(visit(address, status), ".empty p")[0]


@pytest.mark.sqlite
def test_a_store_in_memory_says_that_nothing_is_kept(start_proxy, http, visit):
    assert "Nothing is kept" in http.get(f"{start_proxy(store='memory').url}/_tierwise/").text
    assert "Nothing is kept" not in visit().get_text()
