"""The inspector in headless Chromium."""

import os
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.inspector.scenes import ANA, place, remember
from tests.support import TIMEOUT, source_file, tool
from tierwise.simulator import Answer

IS_REQUIRED = os.environ.get("TIERWISE_TEST_ALL") == "1"  # read now, since a fixture clears these variables
TIMEOUT_MS = TIMEOUT * 1000
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = """</title></pre>"'><b id=planted>{{ 7*7 }}</b><script>document.title=1</script>"""
LEFT_OF_EACH_WORD = r"""element => {
  const left = {}, range = new Range(), texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\S+/g)) {
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    left[word[0]] = range.getBoundingClientRect().left;
  }
  return left;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if IS_REQUIRED else pytest.skip)("there is no chromium on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET, timeout=TIMEOUT_MS)


@pytest.fixture
def page(browser, proxy):
    """Fails the test if the page asks for anything beyond the inspector, or the browser complains."""
    with browser.new_context(base_url=f"{proxy.url}/_tierwise/") as context:
        context.set_default_timeout(TIMEOUT_MS)
        page, addresses, complaints = context.new_page(), [], []
        page.on("request", lambda request: addresses.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        yield page
    assert [address for address in addresses if not address.startswith(f"{proxy.url}/_tierwise/")] == []
    assert complaints == []


def test_from_the_list_through_the_chart_to_a_request_and_a_search(agent, page):
    agent.work_until_rewritten()
    page.goto("")
    page.get_by_role("link", name="Find out why the totals are wrong.").click()
    page.locator(".pins circle").click()

    expect(page.locator("h1")).to_have_text(f"Request {len(agent.exchanges)}")
    original, sent = (page.locator(f".pair .{side}").first.bounding_box() for side in ("original", "sent"))
    assert original["y"] == sent["y"]
    assert original["x"] + original["width"] <= sent["x"]

    page.get_by_role("searchbox").fill("module_2.py")
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text(["module_2.py"])


def test_the_forms_pass_the_guard(proxy, page):
    remember(proxy, "billing", "region", "eu-west-1", origin="tool")
    page.goto("memory/queue")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("status")).to_contain_text("rejected")
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("link", name="Sign-off").click()
    page.get_by_role("button", name="Approve").click()

    expect(page.get_by_role("status")).to_contain_text("approved")


def test_a_fact_is_found_corrected_and_forgotten_and_its_user_erased(proxy, page):
    remember(proxy, "billing", "database", "Postgres 61", conversation=proxy.agent(user="ana").say("Hi.").conversation)
    page.goto("memory")
    page.get_by_label("Search the facts").fill("postgres")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Correct f1").click()
    page.get_by_label("Value").fill("Postgres 16")
    page.keyboard.press("Enter")
    expect(page.locator("article").first).to_contain_text("Postgres 16")

    page.goto("memory/facts/1/forget")
    page.get_by_role("button", name="Forget for good").click()
    expect(page.locator(".empty h2")).to_have_text("Forgotten")
    page.get_by_role("link", name="Erase", exact=True).click()
    page.get_by_label("User").fill("ana")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Erase for good").click()

    expect(page.get_by_role("status")).to_contain_text("Erased 1 conversation")


def test_hostile_text_stays_text_and_fits_a_phone(proxy, page):
    agent = proxy.agent(user=HOSTILE, model=HOSTILE, system=HOSTILE)
    agent.say(HOSTILE, Answer(HOSTILE, calls=[tool("read", path=HOSTILE)]))
    result = f"{HOSTILE} [tierwise: {HOSTILE}] \u202e\x00\ud800 {'W' * 400}\n{source_file(0)}"
    agent.report(result, then=Answer(HOSTILE))
    agent.work_until_rewritten()
    owner = ANA._replace(tenant=HOSTILE, user=HOSTILE, project=HOSTILE)
    fact = remember(proxy, "billing", "database", HOSTILE, owner=owner)
    remember(proxy, "billing", "region", HOSTILE, owner=owner, origin="tool")
    page.set_viewport_size({"width": 360, "height": 700})

    for address in (
        f"?{urlencode({'user': HOSTILE})}",
        f"search?{urlencode({'q': HOSTILE})}",
        *(place(agent, rest) for rest in ("", f"/requests/{len(agent.exchanges)}", "/messages")),
        *("memory", "memory/history", "memory/queue", f"memory/facts/{fact.number}"),
        *("memory/facts", f"memory/facts/{fact.number}/correct", f"memory/facts/{fact.number}/forget"),
        f"memory/erase?{urlencode({'user': HOSTILE})}",
        f"memory/wiki?{urlencode(owner._asdict())}",
        place(agent, "/messages/3"),
    ):
        assert page.goto(address).status == 200
        text, planted, width = page.evaluate(
            "[document.body.textContent, document.querySelectorAll('#planted, script').length,"
            " document.documentElement.scrollWidth]"
        )
        assert (HOSTILE in text, planted, width) == (True, 0, 360), address
    assert r"\u202e\u0000\ud800" in text


def test_each_line_reads_in_its_own_direction(proxy, page):
    line = "ראשון Linux אחרון"
    agent = proxy.agent()
    agent.say(line, Answer(f"first שלום last\n{line}\n[ code ]"))
    fact = remember(proxy, line, "name", line)

    for address, selector in (
        ("", ".title"),
        (place(agent), "h1"),
        (place(agent, "/messages/2"), "pre"),
        ("search?q=last+Linux", "pre"),
        (f"memory/facts/{fact.number}", "article bdi"),
        (f"memory/facts/{fact.number}", "article b"),
    ):
        page.goto(address)
        left = page.locator(selector).first.evaluate(LEFT_OF_EACH_WORD)
        assert left["אחרון"] < left["Linux"] < left["ראשון"], address
        if selector == "pre":
            assert left["first"] < left["שלום"] < left["last"], address
            assert left["["] < left["code"] < left["]"], address
