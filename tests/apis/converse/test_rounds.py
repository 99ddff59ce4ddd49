"""Hidden rounds, typed commands and side calls over Converse."""

import base64
import contextlib

import pytest

from tests.apis.converse.scenes import (
    BOUND,
    LLAMA,
    PICTURE,
    block_events,
    document,
    of_kind,
    results,
    streamed,
    tool_names,
    whole,
)
from tests.recall.scenes import READ, SEARCH, SECRET, assert_hidden, bury, go_on
from tests.steering.scenes import Summariser, command
from tests.support import CLIENT_HEADER, text_of, tool
from tests.support.converse import frames
from tierwise.engine.hidden_rounds import MOST_ROUNDS
from tierwise.simulator import Answer, Raw, flavours

FOUND = Answer("At dawn.")
OUR_CALL = {"toolUseId": "t1", "name": SEARCH.name}


def test_a_round_is_one_answer_with_all_the_output_and_is_spliced_back(either, provider):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    either.fields["model"] = BOUND
    bury(either, thinking=True)
    exchange = go_on(either, Answer("Let me look.", "Hm.", [SEARCH]), Answer("At dawn.", "Ah."))
    ending = dict(frames(exchange.response.content))["metadata"] if either.stream else exchange.response.json()

    assert_hidden(exchange)
    assert SECRET in results(exchange.sent)[-1]
    assert of_kind(either.history[-1], "text") == ["Let me look.", "At dawn."]
    assert ending["usage"]["outputTokens"] == sum(attempt.usage.output for attempt in exchange.attempts)
    [later] = go_on(either, FOUND).attempts
    assert SECRET in text_of(later.body)
    assert later.usage.cached >= exchange.attempts[0].usage.prompt


def test_our_call_beside_the_apps_is_answered_in_the_apps_message(either):
    assert_hidden(go_on(bury(either), Answer(calls=[SEARCH, tool("run")])))
    assert len(either.open_calls) == 1
    ours, apps = results(go_on(either, FOUND).sent)[-2:]
    assert (SECRET in ours, apps) == (True, "ok")


def test_blank_text_sealed_reasoning_and_a_skipped_index_survive_a_streamed_round(agent):
    agent.stream = True
    sealed = [{"reasoningContent": {"redactedContent": base64.b64encode(piece).decode()}} for piece in (b"a", b"bc")]
    first = streamed(
        *block_events(1, *sealed),
        *block_events(2, {"text": "\n\n"}),
        *block_events(4, {"toolUse": {"input": '{"query": "keeper"}'}}, start={"toolUse": OUR_CALL}),
        stop="tool_use",
    )
    exchange = go_on(bury(agent), first, FOUND)

    assert [attempt.refusal for attempt in exchange.attempts] == [None, None]
    assert exchange.messages[-2]["content"][0] == {"reasoningContent": {"redactedContent": "YWJj"}}
    ends = [name for name, _ in frames(exchange.response.content) if "Block" not in name]
    assert ends == ["messageStart", "messageStop", "metadata"]


def test_a_stream_that_hides_nothing_keeps_bedrocks_frames(agent):
    agent.stream = True
    exchange = go_on(bury(agent), Answer("Running.", "Hm.", [tool("run")]))
    assert exchange.response.content == exchange.sent.response


def test_an_error_in_a_later_round_ends_the_stream_as_an_exception(agent):
    agent.stream = True
    bury(agent).add_results("ok")
    with contextlib.closing(agent.open(Answer(calls=[SEARCH]), Raw(429, b'{"message": "Slow down."}'))) as response:
        assert frames(response.read())[-1] == ("throttlingException", {"message": "Slow down."})


def test_with_no_way_to_forbid_calls_the_last_round_has_only_the_apps_tools(agent, provider):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    agent.fields["model"] = BOUND
    bury(agent)
    provider.improvise = lambda sent: Answer("", "Hm.", [SEARCH]) if SEARCH.name in tool_names(sent) else FOUND
    exchange = go_on(agent)

    assert len([attempt for attempt in exchange.attempts if attempt.usage]) == MOST_ROUNDS + 2
    assert tool_names(exchange.sent) == list(agent.tools)
    assert of_kind(agent.history[-1], "text") == ["At dawn."]
    assert go_on(agent, FOUND).action in ("appended", "rewritten")


def test_a_forced_choice_stays_beside_our_tools(agent):
    bury(agent).fields["toolConfig"] = {"toolChoice": {"any": {}}}
    exchange = go_on(agent, Answer(calls=[SEARCH]), Answer(calls=[tool("run")]))
    assert exchange.sent.body["toolConfig"]["toolChoice"] == {"any": {}}
    assert SEARCH.name in tool_names(exchange.sent)


def test_a_document_that_is_read_twice_has_a_new_name_each_time(agent):
    bury(agent, [{"text": SECRET * 30}, document(1), PICTURE])
    exchange = go_on(agent, Answer(calls=[READ]), Answer(calls=[tool("context_read", id="m2-m3")]), FOUND)
    assert [attempt.refusal for attempt in exchange.attempts] == [None] * 3
    assert len(of_kind(exchange.messages[-4:], "document")) == 2


def test_a_model_that_takes_no_picture_in_a_result_is_told_that_it_is_missing(proxy, provider):
    provider.flavour = flavours.LLAMA_ON_BEDROCK
    agent = proxy.agent(api="converse", model=LLAMA)
    agent.say("Hello.")
    agent.say([PICTURE, {"text": "What is this?"}])
    agent.work(14)
    exchange = go_on(agent, Answer(calls=[READ]), FOUND)
    assert exchange.header("retry") == "rounds"
    assert "image left out" in results(exchange.sent)[-1]


def test_a_typed_command_is_answered_and_its_summary_keeps_the_metadata(either, provider):
    provider.improvise = Summariser(provider)
    either.fields["requestMetadata"] = {"team": "tides"}
    either.work(5)
    either.finish()

    assert "[Tierwise]" in command(either, "/summarize")
    side = provider.side_calls[-1]
    assert (side.refusal, side.path) == (None, either.exchanges[0].sent.path)
    assert side.body["requestMetadata"] == {"team": "tides"}
    assert "the ledger rounds too early" in text_of(either.say("What now?").messages)


@pytest.mark.parametrize(
    ("last_word", "told"),
    [
        (Answer("At dawn (m3)."), "At dawn (m3)."),
        (whole({"text": "Sorry, I can't help."}, stop="guardrail_intervened"), "The helper gave no answer"),
    ],
    ids=["answer", "guardrail"],
)
def test_the_sub_agent_keeps_its_tools_to_the_end_and_a_guardrails_notice_is_no_answer(
    start_proxy, provider, last_word, told
):
    def sub_agent(request):
        assert CLIENT_HEADER not in request.headers
        return last_word if "answer now" in text_of(request.body["system"]) else Answer(calls=[SEARCH])

    agent = bury(start_proxy(budget=4000, summaries=False).agent(api="converse"))
    provider.improvise = sub_agent
    exchange = go_on(agent, Answer(calls=[tool("context_ask", question="When does he row?")]), FOUND)
    assert told in results(exchange.sent)[-1]
    assert {side.refusal for side in provider.side_calls} == {None}
