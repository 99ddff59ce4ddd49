"""A client may fetch a stored response later, or delete it."""

import pytest

from tests.apis.stored_responses.scenes import (
    LONG,
    RUN,
    TASK,
    Chaining,
    Referring,
    is_untouched,
    last_round,
    read,
    responses_in,
    rewritten,
)
from tests.recall.scenes import SEARCH, go_on
from tierwise.simulator import Answer


def call(agent, method, response_id, url=None):
    address = f"{url or agent.url}/v1/responses/{response_id}"
    return agent.http.request(method, address, headers=agent.wire.credential(agent.key))


def in_background(agent, text, answer):
    """Asks, and fetches the answer."""
    exchange = agent.say(text, answer)
    assert exchange.response.json()["status"] == "queued"
    fetched = call(agent, "GET", agent.previous).json()
    assert fetched["previous_response_id"] == exchange.body["previous_response_id"]
    agent.history += fetched["output"]
    agent.known = len(agent.history)
    return exchange


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_is_fetched_as_the_client_saw_it(proxy, stream):
    agent = rewritten(Chaining(proxy, stream=stream))
    exchange = go_on(agent, Answer("Let me look.", calls=[SEARCH]), Answer("So.", calls=[SEARCH, RUN]))
    fetched = call(agent, "GET", agent.previous).json()
    assert fetched | {"usage": None} == responses_in(exchange)[-1] | {"usage": None}


def test_a_response_that_we_left_alone_is_fetched_byte_for_byte_and_by_its_tenant_alone(agent, provider):
    agent.say(TASK)
    assert call(agent, "GET", agent.previous).content == call(agent, "GET", agent.previous, provider.url).content
    agent.key = "sk-another"
    assert call(agent, "GET", agent.previous).status_code == 404


@pytest.mark.parametrize("client", [Chaining, Referring])
def test_answers_from_the_background_are_archived_and_shortened_once_they_are_fetched(proxy, client):
    agent = client(proxy, background=True)
    in_background(agent, TASK, Answer(LONG))
    in_background(agent, "Go on.", Answer("Half way."))
    exchange = in_background(agent, "Go on.", Answer("Done."))
    assert TASK in read(exchange) and "Half way." in read(exchange) and LONG not in read(exchange)
    assert len(proxy.archive.history(exchange.conversation)) == 6


def test_a_chain_whose_background_answer_we_never_saw_goes_on_at_the_provider(agent):
    rewritten(agent).fields["background"] = True
    go_on(agent, Answer("It is the tax."))
    exchange = agent.say("Fix it.")
    assert is_untouched(exchange) and TASK in read(exchange) and "It is the tax." in read(exchange)


@pytest.mark.parametrize(("client", "status"), [(Chaining, 400), (Referring, 404)])
def test_a_deleted_response_is_not_brought_back(proxy, client, status):
    agent = rewritten(client(proxy))
    go_on(agent.fork())
    assert call(agent, "DELETE", agent.previous).json()["deleted"]
    go_on(agent, status=status)


def test_deleting_an_older_response_or_another_tenants_leaves_the_chain(proxy, agent):
    rewritten(agent)
    call(agent, "DELETE", agent.exchanges[1].response.json()["id"])
    assert call(Chaining(proxy, key="sk-another"), "DELETE", agent.previous).status_code == 404
    proxy.restart()
    assert go_on(agent).action == "appended"


def test_deleting_by_the_id_of_a_hidden_round_deletes_the_last_round_too(proxy, provider):
    agent = rewritten(Chaining(proxy, stream=True))
    exchange = go_on(agent, Answer("Let me look.", calls=[SEARCH]), Answer("So."))
    call(agent, "DELETE", agent.previous)
    assert call(agent, "GET", last_round(exchange)["id"], provider.url).status_code == 404
    go_on(agent, status=400)


def test_deleting_our_reply_to_a_command_leaves_the_response_before_it(agent):
    earlier = rewritten(agent).finish().response.json()["id"]
    agent.say("/context")
    call(agent, "DELETE", agent.previous)
    agent.previous = earlier
    assert agent.say("Go on.").action == "appended"
