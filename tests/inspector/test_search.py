"""Finding a text as it stands in a file, whatever JSON has made of it."""

import json
from urllib.parse import urlencode

import pytest

from tests.inspector.scenes import texts
from tests.support import tool
from tests.support.wires import ALL_WIRES
from tierwise.simulator import Answer

FILE = 'colour="teal"\npath = C:\\new\\table\nprint("a\\tb")\nZürich 数据 🦓'


def search(visit, words):
    return visit(f"search?{urlencode({'q': words})}")


@pytest.mark.parametrize("api", ALL_WIRES)
def test_each_line_of_a_file_is_found_in_a_call_and_in_its_result(proxy, visit, api):
    agent = proxy.agent(api=api)
    agent.say("Write it.", Answer(calls=[tool("run", text=FILE)]))
    agent.report(json.dumps({"wrote": FILE}), then=Answer("Done."))

    for line in FILE.splitlines():
        excerpts = [found.get_text() for found in search(visit, line).select("pre")]
        assert [line in excerpt for excerpt in excerpts] == [True, True], excerpts


@pytest.mark.parametrize(
    "result",
    [
        json.dumps({"body": json.dumps([json.dumps(FILE)])}),
        f"Exit code: 0\n{json.dumps({'text': FILE, 'more': 'cut short'})[:-8]}",
    ],
    ids=["JSON in JSON", "cut short, among other text"],
)
@pytest.mark.store
def test_a_hit_under_escapes_leads_to_a_page_that_marks_it(agent, visit, result):
    agent.work(1)
    agent.report(result, then=Answer("Seen."))
    found = search(visit, 'ZÜRICH 🦓 colour="teal"')
    message = visit(found.select_one("h3 a")["href"])

    assert texts(found, "mark") == texts(message, "mark") == ['colour="teal"', "Zürich", "🦓"]
    assert result in visit(message.select_one(".more a")["href"]).select_one("pre").get_text()
    assert texts(search(visit, "\\u00fcrich"), "mark") == ["\\u00fcrich"]


def test_code_outside_json_keeps_its_backslashes(agent, visit):
    agent.say(FILE)
    assert 'path = C:\\new\\table\nprint("a\\tb")' in search(visit, "path").select_one("pre").get_text()


@pytest.mark.store
def test_a_letter_that_folds_to_two_is_marked_in_its_place(agent, visit):
    agent.say(f"{'Maß ' * 100}die Hauptstraße, İzmir und Ulm")
    assert texts(search(visit, "STRASSE ulm"), "mark") == ["straße", "Ulm"]
