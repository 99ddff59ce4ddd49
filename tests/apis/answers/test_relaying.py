"""An answer reaches the client as the provider gave it, however odd, unless something in it must change."""

import pytest

from tests.apis.answers.scenes import (
    USAGE,
    added,
    block_events,
    chunk,
    chunks,
    completion,
    deltas,
    done,
    fragment,
    message,
    message_stream,
    played,
    response_stream,
    seen,
    stream,
    whole,
)
from tests.recall.scenes import SEARCH, assert_hidden
from tierwise.simulator import Answer

LOOK = Answer("Let me look.", calls=[SEARCH])
QUERY = '{"query": "totals"}'
THOUGHT = {"type": "reasoning", "id": "rs_x", "summary": []}
SAID = {"type": "message", "id": "msg_x", "role": "assistant", "content": [{"type": "output_text", "text": "So."}]}
CALL = {"type": "function_call", "id": "fc_x", "call_id": "call_x", "name": "run", "arguments": "{}"}
USE = {"type": "tool_use", "id": "toolu_x", "name": "run", "input": {}}
TEXT = {"type": "text", "text": "So."}
FROM_CODE = stream(
    {"type": "message_start", "message": message(USE, stop="tool_use", container={"id": "box"})},
    {"type": "message_stop"},
)

ODD = {
    "chat": [
        chunks(chunk(role="assistant", content="So.", finish="stop", beside={"usage": USAGE})),
        chunks(chunk(content="So."), chunk("stop", {"x_groq": {"usage": USAGE}}), {"choices": [], "rating": 1}),
        chunks(chunk(tool_calls=[fragment("run", "{}"), fragment("run", "{}")]), chunk("stop", content="Both.")),
        chunks(chunk(tool_calls=[fragment("run", '{"a', index=3)]), chunk("length")),
        chunks(chunk(tool_calls=[fragment("run", "{}", index=0)]), {"error": {"message": "Lost."}}),
    ],
    "anthropic": [
        FROM_CODE,
        message_stream(*list(block_events(0, USE))[:-1], {"type": "ping"}, stop="max_tokens"),
        message_stream(*block_events(0, USE), *block_events(2, TEXT), stop="tool_use"),
        whole(message(stop="tool_use")),
    ],
    "responses": [
        response_stream(added(0, THOUGHT), added(1, SAID), done(1, SAID), done(0, THOUGHT), output=[THOUGHT, SAID]),
        response_stream(added(0, CALL), added(1, SAID), done(1, SAID), output=[CALL, SAID]),
        response_stream(done(0, SAID), done(0, CALL), output=[]),
        response_stream(added(0, CALL) | {"sequence_number": 7}, output=[], last="failed", error={"message": "Lost."}),
    ],
}


@pytest.mark.parametrize("api", ODD)
def test_odd_answers_keep_their_bytes_after_a_rewrite(rewritten, api):
    agent = rewritten(api)
    for reply in ODD[api]:
        assert played(agent, reply).response.content == reply.body


def test_a_stream_that_stops_in_a_call_ends_in_an_error_and_without_the_call(rewritten):
    exchange = played(rewritten("chat"), stream(chunk(tool_calls=[fragment("run", '{"a', index=0)])))
    [event] = seen(exchange)
    assert "broke off" in event["error"]["message"]


def test_calls_with_no_index_or_id_are_told_from_ours(rewritten):
    theirs = [fragment("run", '{"n": 1}'), fragment("run", '{"n":'), fragment(None, " 2}")]
    calls = [theirs[0], fragment("context_search", QUERY), *theirs[1:]]
    exchange = played(rewritten("chat"), chunks(*(chunk(tool_calls=[call]) for call in calls), chunk("tool_calls")))
    assert [call for delta in deltas(exchange) for call in delta.get("tool_calls", [])] == theirs


def test_a_call_of_ours_that_no_event_closes_is_still_hidden_and_answered(rewritten):
    ours = CALL | {"name": "context_search", "arguments": ""}
    arguments = {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": QUERY}
    exchange = played(rewritten("responses"), response_stream(added(0, ours), arguments, output=[]), Answer("So."))
    assert exchange.messages[-2]["arguments"] == QUERY
    assert_hidden(exchange)


def test_items_keep_their_places_after_a_hidden_round(rewritten):
    exchange = played(rewritten("responses"), LOOK, ODD["responses"][0])
    closed = [(event["output_index"], event["item"]) for event in seen(exchange) if event["type"].endswith("item.done")]
    assert closed[1:] == [(2, SAID), (1, THOUGHT)]
    assert seen(exchange)[-1]["response"]["output"] == [closed[0][1], THOUGHT, SAID]


def test_blocks_that_come_with_the_start_of_a_later_round_are_streamed(rewritten):
    *_, start, _, ending, _ = seen(played(rewritten("anthropic"), LOOK, FROM_CODE))
    assert (start["index"], start["content_block"]) == (1, USE)
    assert ending["delta"] == {"stop_reason": "tool_use", "container": {"id": "box"}}


def test_usage_stays_where_the_provider_put_it_and_has_the_output_of_every_round(rewritten, proxy):
    agent = rewritten("chat")
    before = proxy.metric("tierwise_output_tokens_total")
    beside = {"x_groq": {"usage": USAGE}}
    search = chunks(chunk("tool_calls", beside, tool_calls=[fragment("context_search", QUERY, id="a", index=0)]))
    [last] = seen(played(agent, search, chunks(chunk("stop", beside, content="So."))))
    assert last["x_groq"]["usage"] == {"prompt_tokens": 700, "completion_tokens": 18, "total_tokens": 718}
    assert proxy.metric("tierwise_output_tokens_total") - before == 18


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", chunks(chunk(content="So"), {"error": {"message": "Lost."}, "usage": USAGE})),
        ("chat", whole({"error": {"message": "Lost."}, "usage": USAGE}, 502)),
        ("responses", response_stream(output=[], last="failed", error={}, usage={"output_tokens": 9})),
    ],
)
def test_usage_beside_an_error_is_counted(proxy, api, reply):
    agent = proxy.agent(api=api, stream=True)
    agent.history.append({"role": "user", "content": "Hello."})
    assert played(agent, reply, status=reply.status).response.content == reply.body
    assert proxy.metric("tierwise_output_tokens_total") == 9


@pytest.mark.parametrize("status", [500, 200, None], ids=["an error", "a 200", "in a stream"])
def test_usage_beside_an_error_is_counted_though_the_next_try_passes(proxy, rewritten, status):
    error = {"error": {"message": "Lost."}, "usage": USAGE}
    agent = rewritten("chat", stream=status is None)
    before = proxy.metric("tierwise_output_tokens_total")
    exchange = played(agent, whole(error, status) if status else chunks(error), Answer("Found."))
    assert len(exchange.attempts) == 2
    assert proxy.metric("tierwise_output_tokens_total") - before == 9 + exchange.sent.usage.output


def test_an_answer_without_text_stays_what_it_is_after_a_hidden_round(rewritten):
    search = Answer(calls=[SEARCH])
    agent = rewritten("chat", stream=False)
    for reason in ("length", "content_filter", "stop"):
        [choice] = played(agent, search, completion(reason, content="")).response.json()["choices"]
        assert (choice["finish_reason"], choice["message"]["content"]) == (reason, "")

    picture = {"type": "image_generation_call", "id": "ig_x", "result": "aGk="}
    exchange = played(rewritten("responses", stream=False), search, whole({"id": "resp_x", "output": [picture]}))
    assert exchange.response.json()["output"] == [picture]


def test_an_error_in_a_200_that_no_retry_mends_is_passed_on_after_a_hidden_round(rewritten, provider):
    agent = rewritten("chat", stream=False)
    error = whole({"error": {"message": "Lost."}})
    provider.improvise = lambda request: error
    assert played(agent, LOOK).response.content == error.body


def test_a_refusal_in_the_middle_of_our_call_ends_the_answer(rewritten):
    ours = USE | {"name": "context_search"}
    exchange = played(rewritten("anthropic"), message_stream(*block_events(0, ours), stop="refusal"))
    assert len(exchange.attempts) == 1
    assert [event.get("delta") for event in seen(exchange)] == [None, {"stop_reason": "refusal"}, None]


def test_blocks_of_content_join_the_text_of_an_earlier_round(rewritten):
    blocks = [{"type": "thinking", "thinking": [TEXT]}, TEXT]
    [choice] = played(rewritten("chat", stream=False), LOOK, completion(content=blocks)).response.json()["choices"]
    assert choice["message"]["content"] == [{"type": "text", "text": LOOK.text}, *blocks]


@pytest.mark.parametrize("streams", [False, True])
def test_an_annotation_still_points_to_its_words_after_a_hidden_round(rewritten, streams):
    fields = {"content": "See this.", "annotations": [{"url_citation": {"start_index": 4, "end_index": 8}}]}
    last = chunks(chunk("stop", **fields)) if streams else completion(**fields)
    exchange = played(rewritten("chat", streams), LOOK, last)
    pieces = deltas(exchange) if streams else [exchange.response.json()["choices"][0]["message"]]
    span = pieces[-1]["annotations"][0]["url_citation"]
    assert "".join(piece.get("content") or "" for piece in pieces)[span["start_index"] : span["end_index"]] == "this"


def _details(*pieces, kind="reasoning.text"):
    return [{"type": kind, "index": 0} | piece for piece in pieces]


def _thinking(*pieces):
    return [{"type": "thinking", "thinking": text, "signature": signature} for text, signature in pieces]


SEALED = _details({"data": "one"}, {"data": "two"}, kind="reasoning.encrypted")
FRAGMENTS = [
    (
        "reasoning_details",
        [*_details({"text": "a"}, {"text": "b"}, {"signature": "s"}, {"text": "c", "signature": "t"}), *SEALED],
        [*_details({"text": "ab", "signature": "s"}, {"text": "c", "signature": "t"}), *SEALED],
    ),
    ("thinking_blocks", _thinking(("a", ""), ("b", ""), ("", "s")), _thinking(("ab", "s"))),
    ("thinking_blocks", _thinking(("a", ""), ("b", ""), ("ab", "s")), _thinking(("ab", "s"))),
]


def test_fragments_of_reasoning_go_back_joined_and_reach_the_client_as_they_came(rewritten):
    agent = rewritten("chat")
    search = chunk("tool_calls", tool_calls=[fragment("context_search", QUERY, id="a", type="function", index=0)])
    for field, pieces, joined in FRAGMENTS:
        exchange = played(agent, chunks(*(chunk(**{field: [piece]}) for piece in pieces), search), Answer("So."))
        assert exchange.messages[-2][field] == joined
        assert [piece for delta in deltas(exchange) for piece in delta.get(field, [])] == pieces
