"""The pages about the archive, over HTTP."""

import pytest

from tests.inspector.scenes import figures, place, texts
from tests.support import BUDGET, prose, source_file, text_of, tool
from tierwise.server.inspector import conversations, paging
from tierwise.simulator import Answer, Raw
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import dumps
from tierwise_core.common.transcript import Result, Text

pytestmark = pytest.mark.store


def amount(text):
    return float(text.replace("\N{MINUS SIGN}", "-").replace("$", "").replace(",", ""))


def test_an_empty_archive_says_what_to_do(visit):
    assert texts(visit("/_tierwise"), ".empty h2") == ["No conversations yet"]
    assert texts(visit("?user=nobody"), ".empty h2") == ["No conversation matches"]


def test_savings_agree_with_the_metrics_and_may_be_negative(proxy, agent, visit):
    agent.work_until_rewritten()
    direct, actual = (proxy.metric("tierwise_cost_dollars_total", kind=kind) for kind in ("direct", "actual"))
    listing = visit()
    page = visit(listing.select_one("a.title")["href"])

    assert direct < actual, "a rewrite has just been paid for"
    assert amount(figures(listing)["Saved"]) == pytest.approx(direct - actual, abs=0.0001)
    assert figures(page) == figures(listing)
    assert texts(listing, "td .loss") == texts(page, ".figure.loss") == [figures(page)["Saved"]]
    assert "more than" in texts(page, ".tiles .card")[0]


def test_no_price_and_no_usage_are_not_shown_as_zero(proxy, clock, visit):
    unpriced, refused = proxy.agent(model="my-own-model"), proxy.agent()
    unpriced.work(2)
    clock.advance(minutes=1)
    refused.say("Hello?", Raw(500, b"{}"), status=500)

    assert texts(visit(), ".saved .quiet") == ["no usage", "no price"]
    for rest in ("", "/requests/1"):
        assert figures(visit(place(unpriced, rest)))["Saved"] == "No price"
    assert figures(visit(place(refused))) == {"Saved": "No usage"}
    assert figures(visit(place(refused, "/requests/1"))) == {}  # its error stands there


def test_the_chart_shows_tiers_rewrites_and_the_cached_share(agent, visit):
    agent.work(30)
    page = visit(place(agent))
    reasons = {number: each.reason for number, each in enumerate(agent.exchanges, 1) if each.reason}
    pins = {int(pin["href"].rpartition("/")[2]): pin["class"][0] for pin in page.select(".pins a")}
    columns = [title.string.splitlines() for title in page.select(".panel.tiers title")]

    assert reasons
    assert pins == {number: f"reason-{reason}" for number, reason in reasons.items()}
    assert len(page.select(".panel.tiers [class^=series-]")) > 3
    for exchange, (heading, *lines) in zip(agent.exchanges, columns, strict=True):
        usage = exchange.response.json()["usage"]
        tiers = [amount(line.rpartition(" ")[2]) for line in lines if not line.startswith("Rewritten")]
        is_calibrated = exchange.tokens("sent") > 2000
        assert sum(tiers) == pytest.approx(usage["prompt_tokens"] if is_calibrated else exchange.tokens("sent"), 0.05)
        assert heading.endswith(
            f"{usage['prompt_tokens_details']['cached_tokens'] / usage['prompt_tokens']:.0%} cached"
        )


@pytest.mark.parametrize("api", APIS)
def test_a_request_shows_the_originals_beside_all_that_the_provider_received(proxy, visit, api):
    agent = proxy.agent(api=api)
    agent.work(12, thinking=True)
    exchange = agent.work_until_rewritten(thinking=True)
    number = len(agent.exchanges)
    agent.work(3)
    page = visit(place(agent, f"/requests/{number}"))
    sent = "\n".join(pre.get_text() for pre in page.select(".sent pre, details.card pre"))
    dialect = APIS[api]
    parts = [part for item in exchange.messages for part in dialect.parts(dialect.items(dumps(item)))]

    assert [part.text for part in parts if isinstance(part, Text | Result) and part.text not in sent] == []
    assert source_file(1) not in sent
    assert source_file(1) in "".join(pre.get_text() for pre in page.select(".original pre"))
    assert f"end of file {number}" not in page.get_text(), "later messages are no part of it"
    assert texts(page, ".sent mark")[0].startswith("[tierwise: ")
    assert "context_read" in sent
    assert all(page.select(link["href"].partition("1")[2]) for link in page.select(".makeup a"))


def test_a_digest_that_was_joined_to_a_message_shares_its_row(agent, visit):
    agent.work(30)
    page = visit(place(agent, "/requests/30"))
    row = page.select_one(".pair")

    assert texts(row, ".original b")[:2] == ["m3 tool", "m4 assistant"]
    assert texts(row, ".sent h3 b") == ["Kept in place, with only the parts still needed"]
    assert texts(row, ".sent .more")[0].startswith("Joined to its end, for m4-m")
    sent = agent.exchanges[-1].messages[3]["content"]
    assert row.select_one(".sent pre").get_text() == f"[result of call_1_0]\n{sent}"
    assert "Joined to its end: The glossary" in texts(page, ".sent .more")
    assert "Nothing stands in this place" not in page.get_text()


@pytest.mark.parametrize("api", APIS)
def test_an_old_step_that_stays_whole_is_not_counted_as_a_digest(proxy, visit, api):
    agent = proxy.agent(api=api)
    agent.say("Release the shop.", Answer(calls=[tool("Skill", skill="release")]))
    agent.report(prose("skill", 400), then=Answer(calls=[tool("run", command="ls")]))
    agent.work(30)
    agent.work(tokens=BUDGET)  # so that the rewrite starts from the very beginning
    page = visit(place(agent, f"/requests/{len(agent.exchanges)}"))
    [kept] = [entry for entry in texts(page, ".makeup li") if entry.startswith("kept in place")]

    assert prose("skill", 400) in text_of(agent.exchanges[-1].messages)
    assert amount(kept.rpartition(" ")[2]) > 400


def test_a_request_that_went_out_whole_is_not_passed_off_as_shortened(proxy, agent, visit):
    agent.work_until_rewritten()
    agent.work(headers={"x-tierwise-rewrite": "off"})
    off = visit(place(agent, f"/requests/{len(agent.exchanges)}"))
    proxy.restart(shadow=True)
    agent.work()
    shadow = visit(place(agent, f"/requests/{len(agent.exchanges)}"))

    assert not off.select(".pair")
    assert texts(shadow, ".columns h2")[1] == "Planned"
    assert "would have sent" in texts(visit(place(agent)), ".notice")[0]


def test_the_chart_of_a_held_out_conversation_is_said_to_be_a_plan(proxy, agent, visit):
    proxy.restart(holdout=1)
    agent.work()
    page = visit(place(agent))

    assert "held out" in texts(page, ".notice")[0]
    assert "Tokens planned, by tier" in texts(page, ".chart h2")


def test_hidden_rounds_and_commands_are_shown(agent, visit):
    agent.work_until_rewritten()
    agent.finish()
    agent.say("What was in the first file?", Answer(calls=[tool("context_read", id="m3")]), Answer("Code."))
    agent.say("/context")
    agent.say("Thanks.")
    last = len(agent.exchanges)
    sent = texts(visit(place(agent, f"/requests/{last}")), ".sent")

    assert any("hidden rounds" in each and "end of file 1" in each for each in sent)
    assert sum("A command to Tierwise" in each for each in sent) == 2
    assert "sent nothing" in texts(visit(place(agent, f"/requests/{last - 1}")), ".notice")[0]


def test_search_leads_to_an_original_that_has_left_view(proxy, visit):
    agent = proxy.agent(user="ana")
    agent.work(1)
    agent.report(f"{source_file(0)}\nThe Zebra <crossed> here.\n{source_file(1, 3000)}", then=Answer("Seen."))
    agent.work_until_rewritten()
    found = visit("search?q=%3CCROSSED%3E+zebra")
    message = visit(found.select_one("h3 a")["href"])

    assert texts(found, "h3 a") == ["m3 tool"]
    assert texts(found, "mark") == texts(message, "mark") == ["Zebra", "<crossed>"]
    assert source_file(1, 3000) in message.select_one("pre").get_text()
    assert visit("search?q=zebra&user=bo").select(".empty")
    assert visit("search?q=zebra+giraffe").select(".empty")


def test_long_lists_come_a_page_at_a_time(proxy, clock, visit, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 3)
    monkeypatch.setattr(conversations, "_CHARTED", 3)
    for name in "abcd":
        clock.advance(minutes=1)
        agent = proxy.agent(user="ana")
        agent.say(f"Task {name}")
    proxy.agent(user="bo").say("Another's task")
    agent.work(5, tokens=20)

    def walk(address, selector, direction="next"):
        pages = [visit(address)]
        while link := pages[-1].select_one(f"a[rel={direction}]"):
            pages.append(visit(address.partition("?")[0] + link["href"]))
        return [texts(page, selector) for page in pages]

    assert walk("?user=ana", "a.title") == [["Task d", "Task c", "Task b"], ["Task a"]]
    assert walk(place(agent), "td a", "prev") == [["#6", "#5", "#4"], ["#3", "#2", "#1"]]
    assert walk(place(agent, "/requests/3"), "[id^=row] b")[1] == ["m4 assistant", "m5 tool"]
    assert list(map(len, walk(place(agent, "/messages"), "h3"))) == [3, 3, 3, 3]
    assert list(map(len, walk("search?q=task", "h3"))) == [3, 2]


def test_a_bad_address_is_explained(agent, visit):
    agent.work()
    cases = {
        "conversations/xyz": (404, "hexadecimal"),
        place(agent, "/requests/2"): (404, "no request 2"),
        place(agent, "/messages/9"): (404, "m1 to m2"),
        place(agent, f"/requests/{'9' * 30}"): (400, "whole number"),
        place(agent, "?to=0"): (400, "whole number"),
        "?page=-1": (400, "whole number"),
        "?page=999999999999999": (404, "ends before"),
        "memory/wiki": (400, "audience"),
        "memory/facts/7": (404, "no fact f7"),
    }

    for address, (status, cause) in cases.items():
        assert cause in texts(visit(address, status), ".empty p")[0]


def test_every_route_is_guarded_and_cannot_be_framed_or_cached(start_proxy, http):
    token = "a-token-of-some-length"
    proxy = start_proxy(admin_token=token)
    agent = proxy.agent()
    agent.work()
    pages = ["", "style.css", "search?q=totals", place(agent), place(agent, "/requests/1"), "memory/queue"]

    for method, address in [*(("GET", page) for page in pages), ("POST", "memory/facts/1/approve")]:
        url = f"{proxy.url}/_tierwise/{address}"
        foreign = [{"origin": "https://other.example"}, {"host": "other.example"}]
        allowed = http.request(method, url, auth=("", token))
        assert http.request(method, url).status_code == 401
        assert [http.request(method, url, auth=("", token), headers=each).status_code for each in foreign] == [403] * 2
        assert allowed.status_code == (200 if method == "GET" else 303)
        assert {"default-src 'none'", "frame-ancestors 'none'"} < {
            *allowed.headers["content-security-policy"].split("; ")
        }
        assert allowed.headers["cache-control"] == "no-store"
