"""A citation names a source by its number, and a rewrite takes sources out."""

import pytest

from tests.apis.answers.scenes import block_events, message, message_stream, played, seen, whole
from tests.support import assert_append_only, prose, rewrites, text_of, tool
from tests.support.shapes import assistant, of_type, text, tool_result, tool_use, user
from tierwise.simulator import Answer, flavours

FIELDS = {"document": "document_index", "search_result": "search_result_index"}


def source(kind, number):
    words = prose(number, 400)
    if kind == "document":
        return {"type": kind, "title": f"Deed {number}", "source": {"type": "text", "data": words}}
    return {"type": kind, "title": f"Deed {number}", "source": "registry", "content": [text(words)]}


def bringing(kind, number):
    """The user attaches a document, and a tool returns a search result."""
    question = text("Does it hold?")
    if kind == "document":
        return [user(source(kind, number), question)]
    return [user(question), assistant(tool_use(number)), user(tool_result(number, source(kind, number)))]


def titles(messages, kind):
    return [block["title"] for block in of_type(messages, kind)]


def citing(request, kind, *places):
    """The model cites sources by their places among those that it was sent."""
    sent = titles(request.body["messages"], kind)
    citations = [{"type": "place", FIELDS[kind]: place % len(sent), "title": sent[place]} for place in places]
    if not request.body.get("stream"):
        return whole(message(text("It holds.") | {"citations": citations}))
    cited = [{"type": "citations_delta", "citation": citation} for citation in citations]
    return message_stream(*block_events(0, text("It holds."), *cited))


def citations_in(exchange):
    if not exchange.body.get("stream"):
        return of_type(exchange.response.json(), "place")
    return of_type(seen(exchange), "place")


def assert_in_place(citations, messages, kind):
    listed = titles(messages, kind)
    assert [listed[each[FIELDS[kind]]] for each in citations] == [each["title"] for each in citations]


def read_deeds(agent, kind):
    agent.provider.flavour = flavours.ANTHROPIC
    agent.provider.improvise = lambda request: citing(request, kind, -1, len(titles(request.body, kind)) // 2)
    for number in range(16):
        agent.history += bringing(kind, number)
        citations = citations_in(played(agent))
        agent.history.append({"role": "assistant", "content": [text("It holds.") | {"citations": citations}]})
    return agent


@pytest.mark.parametrize(("kind", "streams"), [("document", False), ("document", True), ("search_result", True)])
def test_each_side_gets_citations_of_its_own_sources(proxy, kind, streams):
    agent = read_deeds(proxy.agent(api="anthropic", tools=(), stream=streams), kind)
    assert len(titles(agent.exchanges[-1].messages, kind)) < 16
    assert len(of_type(agent.history, "place")) == 32
    assert_in_place(of_type(agent.history, "place"), agent.history, kind)
    for exchange in agent.exchanges:
        assert_in_place(of_type(exchange.messages, "place"), exchange.messages, kind)
    assert of_type(rewrites(agent.exchanges)[-1].messages, "place")
    assert_append_only(agent.exchanges)


@pytest.mark.parametrize("streams", [False, True])
def test_a_document_that_the_model_fetched_again_is_cited_where_the_client_has_it(proxy, provider, streams):
    agent = read_deeds(proxy.agent(api="anthropic", stream=streams), "document")
    assert "Deed 1" not in titles(agent.exchanges[-1].messages, "document")
    provider.improvise = lambda request: citing(request, "document", -1)
    agent.history.append(user(text("And the second?")))
    exchange = played(agent, Answer(calls=[tool("context_read", id="m3")]))
    assert citations_in(exchange) == [{"type": "place", "document_index": 1, "title": "Deed 1"}]


def test_search_results_that_the_user_sent_leave_the_view_and_can_be_read_again(proxy, provider):
    agent = proxy.agent(api="anthropic")
    provider.flavour = flavours.ANTHROPIC
    provider.improvise = lambda request: citing(request, "search_result", -1)
    for number in range(24):
        agent.history.append(user(source("search_result", number), text("Does it hold?")))
        citations = citations_in(played(agent))
        agent.history.append({"role": "assistant", "content": [text("It holds.") | {"citations": citations}]})
    last = agent.exchanges[-1]
    assert last.tokens("sent") < last.tokens("received") * 0.6
    assert "Deed 1" not in titles(last.messages, "search_result")
    assert_in_place(of_type(agent.history, "place"), agent.history, "search_result")
    assert_in_place(of_type(last.messages, "place"), last.messages, "search_result")

    agent.history.append(user(text("And the second?")))
    played(agent, Answer(calls=[tool("context_read", id="m3")]))
    result = provider.requests[-1].body["messages"][-1]
    assert "Deed 1" in text_of(result) and prose(1, 400)[-60:] in text_of(result)
    assert of_type(result, "search_result") == []
