"""The working state on a request's page is what the provider got."""

import pytest

from tests.inspector.scenes import last_request, texts
from tests.support import prose, source_file, text_of, tool
from tierwise.simulator import Answer

RULE = "Never touch the ledger table."
TODOS = [{"content": "Round the tax once", "status": "pending"}]
FAILURE = "Exit code 1\nFAILED tests/test_tax.py::test_cents - AssertionError: 101 != 100"


def does(agent, call, result):
    agent.report(*["ok"] * len(agent.open_calls), then=Answer(calls=[call]))
    agent.report(result, then=Answer(calls=[tool("Bash", command="ls")]))


def states(page, topic):
    return [(row.a.text, row.select_one(".tag").text) for row in page.select(f"#state-{topic} li")]


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses", "gemini", "converse"])
def test_each_part_is_linked_and_said_to_be_whole_only_if_it_went_out(proxy, visit, api):
    agent = proxy.agent(api=api, tools=("Bash", "Edit", "TodoWrite", "read"))
    agent.work()
    agent.finish()

    agent.say(RULE, Answer(calls=[tool("Bash", command="ls")]))
    does(agent, tool("TodoWrite", todos=TODOS), "Noted.")
    does(agent, tool("Edit", file_path="billing/tax.py", old_string="round(x)", new_string="cents(x)"), "Updated.")
    does(agent, tool("Bash", command="pytest"), FAILURE)
    agent.work_until_rewritten(tokens=900)
    agent.work(tokens=20)

    page = visit(last_request(agent))
    assert states(page, "words") == [("m1", "whole"), ("m5", "whole")]
    assert [state for _, state in states(page, "todos")] == ["whole"]
    assert [state for _, state in states(page, "failures")] == ["errors kept"]
    assert texts(page, "#state-changed li bdi") == ["billing/tax.py"]
    assert RULE in visit(page.select("#state-words a")[1]["href"]).get_text()

    sent = text_of(agent.exchanges[-1].messages)
    reads = [row for row in page.select("#state-files li") if "module_" in row.bdi.text]
    assert {row.select_one(".tag").text for row in reads} == {"whole", "shortened"}
    for row in reads[:-1]:
        number = int(row.bdi.text.partition("_")[2].removesuffix(".py"))
        lines = source_file(number, 900).split("\n")
        went_out = all(line.strip() in sent for line in lines)
        assert went_out == (row.select_one(".tag").text == "whole"), row.text


@pytest.mark.parametrize(("tokens", "state"), [(120, "whole"), (9000, "shortened")])
@pytest.mark.parametrize(("topic", "name"), [("plan", "ExitPlanMode"), ("instructions", "Skill"), ("reports", "Task")])
def test_a_plan_a_skill_and_a_report_are_whole_unless_they_lack_the_room(proxy, visit, topic, name, tokens, state):
    agent = proxy.agent(api="anthropic", tools=("Bash", "read", name))
    text = prose(topic, tokens)
    agent.work()
    does(agent, tool(name), text)
    agent.work_until_rewritten(tokens=900)
    agent.work_until_rewritten(tokens=900)

    assert states(visit(last_request(agent)), topic) == [("m5", state)]
    assert (text in text_of(agent.exchanges[-1].messages)) == (state == "whole")


def test_a_history_that_went_out_whole_has_none(agent, visit):
    agent.say(prose(1, 50))
    assert visit(last_request(agent)).select(".state") == []
