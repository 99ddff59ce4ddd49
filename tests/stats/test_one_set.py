"""Every page and command that shows a saving shows the same one, on traffic of every kind."""

import json
import re
import time

import pytest
from bs4 import BeautifulSoup

from tests.inspector.scenes import figures, texts
from tests.stats.scenes import stats, stats_json, unwrapped
from tests.support import tool
from tests.support.command_line import run_command
from tierwise.commands.launch import savings
from tierwise.common.amounts import dollars, percent, tokens
from tierwise.simulator import Answer, Raw

pytestmark = pytest.mark.sqlite


def amount(text):
    return float(re.search(r"-?\$[\d.]+", text.replace("\N{MINUS SIGN}", "-"))[0].replace("$", ""))


def play_mixed_traffic(proxy):
    """Returns the id of the conversation with side calls, a hidden round and an error."""
    busy = proxy.agent(user="busy")
    busy.work(45)
    busy.finish()
    twin = busy.fork()
    busy.say("What was in the first file?", Answer(calls=[tool("context_read", id="m3")]), Answer("Code."))
    twin.say("Something else.")
    busy.say("More.", Raw(429), status=429)
    proxy.agent(api="anthropic", key="sk-ant-oat01-abc").work(25)
    proxy.agent(model="home-made").work(2)
    proxy.settle()
    return busy.exchanges[-1].conversation


def test_every_report_gives_the_same_figures(start_proxy, http, clock):
    clock.now = time.time()
    proxy = start_proxy(holdout=1.0)
    proxy.agent(user="held").work(3)
    proxy.settle()
    earlier = savings.Meter(proxy.port).read()
    proxy.restart(holdout=0.0, shadow=True)
    proxy.agent(user="watched").work(25)
    proxy.settle()
    in_shadow = savings.Meter(proxy.port).read()
    proxy.restart(shadow=False)
    busy = play_mixed_traffic(proxy)

    def visit(address=""):
        return BeautifulSoup(http.get(f"{proxy.url}/_tierwise/{address}").text, "html.parser")

    def archive(*arguments):
        return run_command("archive", *arguments, "--data-dir", proxy.data_dir).output

    total = stats_json(proxy.data_dir)["total"]
    metered, plan, unpriced = (total[payment] for payment in ("metered", "subscription", "unpriced"))
    paid, direct, saved = (dollars(metered[name]) for name in ("cost", "direct_cost", "saved"))
    would_save = dollars(metered["shadow"]["would_save"])
    sent = metered["sent"] + plan["sent"] + unpriced["sent"]
    assert metered["side_cost"] > 0 and metered["holdout"]["requests"] == 3 and metered["shadow"]["requests"] == 25
    assert total["requests"] == total["without_usage"] + sum(each["requests"] for each in (metered, plan, unpriced))
    assert total["rewrites"] == proxy.metric("tierwise_rewrites_total"), "those that were only planned don't count"

    closing_line = savings.summary([earlier, in_shadow, savings.Meter(proxy.port).read()])
    assert closing_line.startswith(f"{total['requests']} requests, {total['rewrites']} rewrites, 3 held out.")
    assert f"Sent {tokens(sent)} " in closing_line and f"Paid {paid} against {direct} direct" in closing_line
    verb = "lost" if metered["saved"] < 0 else "saved"
    for text in (closing_line, run_command("status", "--line", "--port", proxy.port).output):
        assert f"{verb} {saved.lstrip('-')} ({percent(abs(metered['share']))})" in text
        assert f"would have saved {would_save}" in text
        assert f" {percent(abs(plan['share']))} " in text
    assert f"paid {paid}, where direct calls with their own cache would have cost {direct}" in unwrapped(
        stats(proxy.data_dir)
    )

    listing = visit()
    tiles = figures(listing)
    assert [amount(tiles[name]) for name in ("Paid", "Saved", "Would save")] == [
        *map(amount, (paid, saved, would_save))
    ]
    assert (tiles["Saved on the plan"], tiles["Prompt tokens sent"]) == (percent(plan["share"]), tokens(sent))
    rows = [texts(row, "td") for row in listing.select("tbody tr:first-child")]
    assert sum(int(row[2]) for row in rows) == total["requests"]
    assert sum(amount(row[4]) for row in rows if "$" in row[4]) == pytest.approx(metered["cost"], abs=0.02)

    listed = {each["id"]: each for each in map(json.loads, archive("list", "--json").splitlines())}
    exported = [json.loads(line) for line in archive("export").splitlines()]
    requests = [each for each in exported if each["type"] == "request"]
    assert sum(each["sent"] for each in listed.values()) == sum(each["sent"] or 0 for each in requests) == sent
    for name in ("cost", "direct_cost"):
        assert sum(each[name] for each in listed.values()) == pytest.approx(metered[name])
    assert sum((each["cost"] or 0) + (each["side_cost"] or 0) for each in requests) == pytest.approx(
        metered["cost"] + unpriced["side_cost"]
    )
    assert all(each.items() >= listed[each["id"]].items() for each in exported if each["type"] == "conversation")
    assert f"would save {would_save}" in archive("list")

    page = visit(f"conversations/{busy}")
    its_own = listed[busy]["metered"]
    cells = [texts(row, "td")[-2:] for row in page.select(".requests tbody tr")]
    for column, (tile, name) in enumerate({"Paid": "cost", "Saved": "saved"}.items()):
        assert amount(figures(page)[tile]) == amount(dollars(its_own[name]))
        assert sum(amount(row[column]) for row in cells if "$" in row[0]) == pytest.approx(its_own[name], abs=0.002)
    assert f"{dollars(its_own['saved'])} ({percent(its_own['share'])})" in archive("list", "--user", "busy")
