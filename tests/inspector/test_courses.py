"""A request's errors, rounds, retries and side calls, with what each has cost."""

import json
import math

import pytest

from tests.fallbacks.scenes import error, forbid
from tests.inspector.scenes import figures, last_request, place, texts
from tests.recall.scenes import bury, go_on
from tests.support import eventually, tool
from tests.support.command_line import run_command
from tierwise.engine.provider_errors import LONGEST_MESSAGE
from tierwise.simulator import Answer, HangUp, Raw

KEY = "ours-0f3a"


def failure(visit, agent):
    return " ".join(texts(visit(last_request(agent)), ".failure"))


def on_disk(proxy):
    return str(proxy.archive.sql("SELECT course FROM requests"))


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses", "gemini", "converse"])
@pytest.mark.parametrize(("status", "stream"), [(429, False), (529, True)])
def test_a_refusal_is_on_the_page_in_the_table_and_in_the_chart(proxy, visit, api, status, stream):
    agent = proxy.agent(api=api, stream=stream)
    agent.work()
    agent.report("ok", then=error(status, "Not <i>now</i>."), status=status)
    assert f"refused it with {status}" in failure(visit, agent) and "Not <i>now</i>." in failure(visit, agent)
    page = visit(place(agent))
    assert texts(page, ".requests small.loss") == [f"refused: {status}"]
    assert [pin["href"][-2:] for pin in page.select(".pins .failed")] == ["/2"]


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (b'{"type":"error","error":{"type":"overloaded_error","message":"Busy"}}', "overloaded_error: Busy"),
        (b'[{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","message":"Quota"}}]', "RESOURCE_EXHAUSTED: Quota"),
        (b'{"Message":"Too many tokens"}', "Too many tokens"),
        (b'{"error":{"message":"Half \\ud83d \\u0000"}}', "Half \ufffd \\u0000"),
        (b"<h1>Down \xff</h1>", "<h1>Down \ufffd</h1>"),
        (b"la " * 100_000, ("la " * LONGEST_MESSAGE)[: LONGEST_MESSAGE - 1] + "…"),
    ],
    ids=range(6),
)
def test_the_message_is_found_in_any_error(agent, visit, body, shown):
    agent.say("Hello", Raw(503, body), status=503)
    assert texts(visit(last_request(agent)), ".failure blockquote") == [shown]


def test_no_credential_that_an_error_quotes_is_stored(proxy):
    agent = proxy.agent(key=KEY, headers={"helicone-auth": "Bearer gate/way-77"})
    quoted = [KEY, "gate/way-77", "sk-proj-ab********wxyz", "IQoJb3JpZ2luX2Vj" * 4]
    body = json.dumps({"error": {"message": f"Wrong: {', '.join(quoted)}. {'la ' * 143}{KEY}"}}).replace("/", "\\/")
    agent.say("Hello", Raw(401, body.encode()), status=401)
    assert "Wrong: [redacted], [redacted], [redacted], [redacted]" in on_disk(proxy)
    assert KEY[:4] not in on_disk(proxy)


def test_an_error_inside_a_stream(proxy, visit):
    agent = proxy.agent(api="anthropic", stream=True)
    agent.history.append({"role": "user", "content": "Hello"})
    event = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Busy"}}\n\n'
    agent.post(json.dumps(agent.body()).encode(), Raw(200, event, {"content-type": "text/event-stream"}))
    assert failure(visit, agent).endswith("sent an error in its answer overloaded_error: Busy")


def test_an_upstream_that_hangs_up_before_or_within_its_answer(proxy, visit):
    agent = proxy.agent(stream=True)
    agent.say("Hello", HangUp(), status=502)
    assert "could not be reached, so the client got 502" in failure(visit, agent)
    agent.post(json.dumps(agent.body()).encode(), Answer("One two three four.", cut_after=2))
    assert "broke off before its end" in failure(visit, agent)


def test_a_client_that_leaves(proxy, provider, agent, visit):
    agent.work()
    agent.add_results("ok")
    with agent.waiting(Answer(delay=math.inf)):
        eventually(lambda: len(provider.requests) == 2)
    proxy.settle()
    assert texts(visit(place(agent, "/requests/2")), ".failure") == ["The client left before the answer was complete"]


@pytest.mark.store
def test_rounds_and_side_calls_add_up_to_what_was_paid(proxy, agent, visit):
    proxy.restart(summaries=False)
    bury(agent)
    lookups = [Answer(calls=[tool("context_read", id="m3")]), Answer(calls=[tool("context_ask", question="Why?")])]
    go_on(agent, *lookups, Answer("Noted."))
    page = visit(last_request(agent))
    assert texts(page, ".calls tbody b") == ["Recall round", "Recall round", "The answer", "Side call"]
    assert texts(page, ".calls code") == ['context_read {"id":"m3"}', 'context_ask {"question":"Why?"}']
    assert agent.fields["model"] in texts(page, ".calls tbody tr")[-1]
    assert texts(page, ".calls tfoot td")[-1].startswith(figures(page)["Paid"])

    exported = run_command("archive", "export", agent.exchanges[-1].conversation, "--data-dir", proxy.data_dir)
    request = json.loads(exported.output.splitlines()[-1])
    assert sum(post["spent"]["cost"] for post in request["posts"]) == pytest.approx(request["cost"])
    assert sum(post["spent"]["prompt"] for post in request["posts"]) == request["sent"]
    assert [call["spent"]["cost"] for call in request["side_calls"]] == [request["side_cost"]]


@pytest.mark.store
def test_a_retry_names_its_cause_and_its_remedy(proxy, provider, agent, visit):
    forbid(provider, "context_read")
    agent.work_until_rewritten()
    rows = texts(visit(last_request(agent)), ".calls tbody tr")
    assert "refused it with 400" in rows[-2] and "without our tools" in rows[-2] and "rule 7" in rows[-2]
    assert rows[-1].startswith("The answer") and failure(visit, agent) == ""


def test_rounds_before_a_refusal_keep_their_cost(agent, visit):
    bury(agent)
    go_on(agent, Answer(calls=[tool("context_read", id="m3")]), error(429, "Slow down."), status=429)
    page = visit(last_request(agent))
    assert texts(page, ".calls tbody b") == ["Recall round", "Not answered"] and "Paid" in figures(page)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("moment", ["while our tool runs", "while the next round waits"])
def test_a_round_keeps_its_cost_when_the_client_leaves_after_it(proxy, provider, visit, moment, stream):
    proxy.restart(summaries=False)
    agent = bury(proxy.agent(stream=stream))
    page = place(agent, f"/requests/{len(agent.exchanges) + 1}")
    posts, paid = len(provider.requests), proxy.metric("tierwise_cost_dollars_total", kind="actual")
    provider.improvise = lambda request: Answer(delay=math.inf)
    lookup = tool("context_ask", question="Why?") if moment == "while our tool runs" else tool("context_read", id="m3")

    agent.add_results("ok")
    with agent.waiting(Answer(calls=[lookup]), Answer(delay=math.inf)):
        eventually(lambda: len(provider.requests + provider.side_calls) == posts + 2)
    proxy.settle()

    [(cost,)] = proxy.archive.sql("SELECT cost FROM requests ORDER BY number DESC LIMIT 1")
    assert cost > 0
    assert proxy.metric("tierwise_cost_dollars_total", kind="actual") == pytest.approx(paid + cost)
    assert "client left" in texts(visit(page), ".failure")[0]
    assert "Paid" in figures(visit(page))


def test_a_failed_side_call_is_listed_with_its_cause_and_no_cost(proxy, provider, agent, visit):
    proxy.restart(summaries=False)
    bury(agent)
    provider.improvise = lambda request: error(529, "Busy.")
    go_on(agent, Answer(calls=[tool("context_ask", question="Why?")]), Answer("Noted."))

    row = texts(visit(last_request(agent)), ".calls tbody tr")[-1]
    assert row.startswith("Failed side call") and "status 529" in row and "$" not in row
    assert "1 side call, 1 failed" in texts(visit(place(agent)), ".requests small")


def test_so_is_a_failed_summary(provider, agent, visit):
    agent.work_until_rewritten()
    agent.finish()
    provider.improvise = lambda request: error(529, "Busy.")
    agent.say("/summarize")

    [row] = texts(visit(last_request(agent)), ".calls tbody tr")
    assert row.startswith("Failed side call For a summary")


def test_a_subscription_is_shown_no_dollars(proxy, visit):
    agent = bury(proxy.agent(api="anthropic", headers={"anthropic-beta": "oauth-2025-04-20"}))
    go_on(agent, Answer(calls=[tool("context_read", id="m3")]), Answer("Noted."))
    page = visit(last_request(agent))
    assert page.select(".calls") and "$" not in " ".join(texts(page, ".calls, .tiles"))
    assert "$" not in visit(place(agent)).get_text()


@pytest.mark.store
def test_a_side_cost_from_format_1_is_not_made_up(proxy, agent, visit):
    agent.work()
    proxy.archive.sql("UPDATE requests SET side_cost = 0.5")
    row = texts(visit(last_request(agent)), ".calls tbody tr")[-1]
    assert "are not known" in row and row.endswith("$0.5000")


@pytest.mark.store
def test_verify_finds_a_damaged_course(proxy, agent):
    agent.work()
    proxy.archive.sql("UPDATE requests SET course = '{'")
    assert "request 1: the record" in run_command("archive", "verify", "--data-dir", proxy.data_dir, status=1).output
