"""A client may go on from the id of an answer, whatever rounds it took."""

import json

import pytest

from tests.answers.scenes import played, seen
from tests.recall.scenes import SEARCH
from tests.support import tool
from tierwise.simulator import Answer


def answered(agent, *replies):
    """Returns the one id that the client was given, and the last round's."""
    body = agent.body() | {"store": True}
    exchange = agent.post(json.dumps(body).encode(), *replies)
    if not agent.stream:
        return exchange.response.json()["id"], json.loads(exchange.sent.response)["id"]
    [given] = {event["response"]["id"] for event in seen(exchange) if "response" in event}
    last_event = exchange.sent.response.rpartition(b"data:")[2]
    return given, json.loads(last_event)["response"]["id"]


def going_on(agent, response_id, *items):
    agent.history = list(items) or [{"role": "user", "content": "Thanks."}]
    agent.fields["previous_response_id"] = response_id
    return played(agent).sent.body


@pytest.mark.parametrize(("streams", "text"), [(False, "Let me look."), (True, "")])
def test_the_client_gets_the_last_rounds_id(rewritten, streams, text):
    given, last = answered(rewritten("responses", streams), Answer(text, calls=[SEARCH]), Answer("So."))
    assert given == last


def test_the_id_of_a_round_that_was_streamed_leads_to_the_last_for_its_tenant_alone(rewritten):
    agent = rewritten("responses")
    given, last = answered(agent, Answer("Let me look.", calls=[SEARCH]), Answer("So."))
    assert going_on(agent, given)["previous_response_id"] == last != given
    agent.key = "sk-another"
    refused = agent.send(status=400)
    assert refused.sent.body["previous_response_id"] == given


def test_our_result_joins_the_apps_in_a_request_that_goes_on_from_an_id(rewritten):
    agent = rewritten("responses", stream=False)
    given, _ = answered(agent, Answer(calls=[SEARCH, tool("run")]))
    ours, theirs = json.loads(agent.exchanges[-1].sent.response)["output"]
    sent = going_on(agent, given, *agent.wire.results([(theirs["call_id"], "ok")]))
    assert [item["call_id"] for item in sent["input"]] == [ours["call_id"], theirs["call_id"]]
