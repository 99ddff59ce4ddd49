"""Hidden rounds, commands and side calls in Gemini's own API."""

import json

import pytest

from tests.apis.gemini.scenes import (
    OLDER,
    SIGNED,
    all_of,
    call,
    change_each_request,
    chunk,
    function_names,
    results,
    streamed,
    whole,
)
from tests.recall.scenes import READ, SEARCH, SECRET, assert_hidden, bury, go_on
from tests.support import assert_append_only, marks, text_of, tool
from tierwise.engine.hidden_rounds import MOST_ROUNDS
from tierwise.simulator import Answer

RUN = tool("run", command="pwd")


def test_a_round_is_unseen_and_stays_in_the_prefix(every):
    bury(every)
    exchange = go_on(every, Answer("Let me see. ", "Hm.", [READ]), Answer("He rows.", calls=[RUN]))
    following = go_on(every, Answer("Done."))

    assert_hidden(exchange)
    assert SECRET in text_of(results(exchange.sent)[-1])
    shown = every.wire.events(exchange.response.content) if every.stream else [exchange.response.json()]
    usage = all_of(shown, "usageMetadata")[-1]
    assert usage["totalTokenCount"] == exchange.sent.usage.prompt + sum(each.usage.output for each in exchange.attempts)
    assert "Let me see. He rows." in "".join(all_of(shown, "text"))
    assert_append_only([exchange, following])
    assert len(following.attempts) == 1


@pytest.mark.parametrize("model", [OLDER, "gemini-3.8-flash"])
def test_our_calls_among_the_apps_are_answered_in_their_order(either, model):
    either.fields["model"] = model
    bury(either)
    assert_hidden(go_on(either, Answer(calls=[SEARCH, RUN, READ, tool("run", command="ls")])))
    following = either.report("/work", "a.py", then=Answer("Done."))

    answer, answered = following.messages[-2:]
    assert all_of(answer, "name") == all_of(answered, "name") == ["context_search", "run", "context_read", "run"]
    assert ["thoughtSignature" in part for part in answer["parts"]] == [True, False, False, False]
    assert results(following.sent)[-3::2] == [{"output": "/work"}, {"output": "a.py"}]
    assert len(following.attempts) == 1


def test_the_clients_own_history_stays_valid_when_our_call_had_the_signature(either):
    bury(either)
    go_on(either, Answer(calls=[SEARCH, RUN]))
    exchange = go_on(either, Answer("Done."), headers={"x-tierwise-rewrite": "off"})
    assert exchange.sent.raw == exchange.raw and exchange.sent.refusal is None


def test_a_blocked_call_gets_its_own_result_though_another_has_its_name(agent):
    agent.fields["model"] = OLDER
    mark = marks(bury(agent).exchanges[-1].messages)[0]
    texts = ["first", mark, "last"]
    go_on(agent, Answer(calls=[tool("write", path="a.py", content=text) for text in texts]))
    following = agent.report("wrote first", "wrote last")

    assert all_of(following.messages[-2], "content") == texts
    first, blocked, last = results(following.sent)[-3:]
    assert (first, list(blocked), last) == ({"output": "wrote first"}, ["error"], {"output": "wrote last"})


def test_a_round_outlasts_a_client_that_makes_up_ids(agent):
    def with_ids(body):
        for kind in ("functionCall", "functionResponse"):
            for number, each in enumerate(all_of(body, kind)):
                each["id"] = f"made-up-{number}"
        return body

    agent.fields["model"] = OLDER
    change_each_request(agent, with_ids)
    go_on(bury(agent), Answer(calls=[READ]), Answer(calls=[SEARCH, RUN]))
    answer, answered = go_on(agent, Answer("Done.")).messages[-2:]

    assert SECRET in text_of(agent.exchanges[-1].messages[-3])
    assert all_of(answer, "id") == all_of(answered, "id") != []


def test_another_answer_to_the_same_request_does_not_get_the_round(agent):
    agent.fields["model"] = OLDER
    bury(agent).add_results("ok")
    again = agent.fork()
    agent.send(Answer(calls=[READ]), Answer(calls=[RUN]))
    again.send(Answer(calls=[tool("run", command="ls")]))
    assert SECRET not in text_of(again.report("a.py").messages)


def test_a_model_that_never_stops_is_forbidden_to_call(agent):
    agent.fields["tool_config"] = {"retrieval_config": {"language_code": "cy"}}
    exchange = go_on(bury(agent), *[Answer(calls=[SEARCH])] * (MOST_ROUNDS + 1), Answer("Enough."))
    forbidding = {"retrievalConfig": {"language_code": "cy"}, "functionCallingConfig": {"mode": "NONE"}}
    assert exchange.sent.body["tool_config"] == forbidding


def test_a_client_that_demands_a_call_gets_one_of_its_own(agent):
    agent.fields["toolConfig"] = {"functionCallingConfig": {"mode": "ANY"}}
    sent = go_on(bury(agent), *[Answer(calls=[SEARCH])] * (MOST_ROUNDS + 1), Answer(calls=[RUN])).sent
    assert function_names(sent) == list(agent.tools) and sent.body["toolConfig"] == agent.fields["toolConfig"]


def test_an_answer_in_json_is_not_followed_by_another(agent):
    agent.fields["generationConfig"] = {"responseMimeType": "application/json"}
    exchange = go_on(bury(agent), Answer('{"when": "dawn"}', calls=[READ]))
    assert all_of(exchange.response.json(), "parts") == [[{"text": '{"when": "dawn"}'}]]


def test_a_call_in_the_chunk_that_ends_the_answer(proxy):
    agent = bury(proxy.agent(api="gemini", model=OLDER, stream=True))
    looks = chunk({"text": "Looking."}, call("context_read", id="m3") | SIGNED, finish="STOP")
    runs = streamed(chunk(call("run") | SIGNED), chunk(call("context_read", id="m3"), finish="STOP"))
    exchange = go_on(agent, streamed(looks, {"usageMetadata": looks["usageMetadata"]}), runs)

    assert_hidden(exchange)
    assert [content["parts"] for content in agent.history[-3:]] == [
        [{"text": "Looking."}],
        [call("run") | SIGNED],
        [{"text": ""}],
    ]


def test_a_call_that_vertex_streams_in_pieces(proxy):
    def in_pieces(name, *arguments):
        yield chunk({"functionCall": {"name": name, "willContinue": True}} | SIGNED)
        for path, value in arguments:
            piece = {"jsonPath": path, "stringValue" if isinstance(value, str) else "numberValue": value}
            yield chunk({"functionCall": {"partialArgs": [piece], "willContinue": True}})
        yield chunk({"functionCall": {}}, finish="STOP")

    agent = bury(proxy.agent(api="gemini-vertex", stream=True))
    ours = in_pieces("context_read", ("$.id", "m"), ("$.id", "3"))
    apps = list(in_pieces("run", ("$.steps[0].cmd", "l"), ("$.steps[0].cmd", "s"), ("$['time out']", 5)))
    agent.add_results("ok")
    exchange = agent.post(json.dumps(agent.body()).encode(), streamed(*ours), streamed(*apps))

    assert SECRET in text_of(results(exchange.sent)[-1])
    assert all_of(agent.wire.events(exchange.response.content), "parts") == all_of(apps, "parts")
    whole_call = {"role": "model", "parts": [call("run", steps=[{"cmd": "ls"}], **{"time out": 5}) | SIGNED]}
    agent.history.append(whole_call)
    agent.open_calls = [{"name": "run"}]
    assert_append_only([exchange, agent.report("a.py")])


def test_sources_stay_tied_to_their_text_after_a_round(agent):
    grounding = {"groundingSupports": [{"segment": {"endIndex": 8}, "groundingChunkIndices": [0]}]}
    grounded = whole(chunk({"text": "He rows."}, finish="STOP", groundingMetadata=grounding))
    shown = go_on(bury(agent), Answer("Let me see.", calls=[READ]), grounded).response.json()
    [segment] = all_of(shown, "segment")
    assert all_of(shown, "parts")[0][segment["partIndex"]] == {"text": "He rows."}


@pytest.mark.parametrize("name", ["citationSources", "citations"])
def test_citations_stay_on_their_words_after_a_round(either, name):
    def citing(text, *calls):
        cited = {name: [{"endIndex": len(text.encode()), "uri": text}]}
        thought = {"text": "Where is it?", "thought": True}
        reply = chunk(thought, {"text": text}, *calls, finish="STOP", citationMetadata=cited)
        return streamed(reply) if either.stream else whole(reply)

    first = citing("Voilà, a look. ", call("context_read", id="m3") | SIGNED)
    content = go_on(bury(either), first, citing("He rows.")).response.content
    shown = either.wire.events(content) if either.stream else json.loads(content)
    sources = [source for listed in all_of(shown, name) for source in listed]
    cited = ["Voilà, a look. He rows.".encode()[each.get("startIndex") : each["endIndex"]].decode() for each in sources]
    assert cited == [each["uri"] for each in sources] == ["Voilà, a look. ", "He rows."]


def test_an_answer_that_was_stopped_gets_no_further_round(agent):
    stopped = whole(chunk(call("context_read", id="m3") | SIGNED, finish="SAFETY"))
    exchange = go_on(bury(agent), stopped)
    assert_hidden(exchange)
    assert len(exchange.attempts) == 1 and all_of(exchange.response.json(), "finishReason") == ["SAFETY"]


def test_commands_and_side_calls_go_the_way_of_the_conversation(start_proxy, provider, every):
    every.url = start_proxy(budget=4000, subscription_side_calls=True).url
    every.fields["labels"] = {"team": "tides"}
    provider.improvise = lambda request: Answer("The totals round early (m3).")
    every.work(6)
    every.finish()
    command = every.say("/summarize")

    [side] = provider.side_calls
    asked = every.exchanges[0].sent
    assert command.attempts == [] and "[Tierwise]" in text_of(every.history[-1])
    assert (side.path, side.query, side.refusal) == (asked.path, asked.query, None)
    assert all_of(side.body, "labels") == [{"team": "tides"}] and side.body.get("project") == asked.body.get("project")
    assert "The totals round early" in text_of(every.say("Go on.").messages)


def test_a_sub_agent_has_our_tools(agent, provider):
    steps = iter([Answer(calls=[READ]), Answer("He rows at dawn (m3).")])
    provider.improvise = lambda request: next(steps)
    exchange = go_on(bury(agent), Answer(calls=[tool("context_ask", question="Who rows?")]), Answer("The keeper."))
    assert SECRET in text_of(results(provider.side_calls[-1])) and "dawn (m3)" in text_of(results(exchange.sent)[-1])
