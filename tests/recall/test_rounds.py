"""Hidden rounds: what the client sees of them, and what the provider sees afterwards."""

import json
import math

import pytest

from tests.recall.scenes import (
    BUDGET,
    FILE,
    OURS,
    READ,
    SEARCH,
    SECRET,
    assert_hidden,
    bury,
    go_on,
    results,
    tool_names,
)
from tests.support import assert_append_only, shapes, text_of, tool
from tests.support.wires import events
from tierwise.engine.hidden_rounds import MOST_ROUNDS
from tierwise.server import relay
from tierwise.simulator import Answer, HangUp, Raw, flavours

LOOK = Answer("Let me look.", "I should search.", [SEARCH])
FOUND = Answer("At dawn.", "There it is.")


def test_the_client_gets_one_answer_and_the_provider_its_rounds_back(proxy, every):
    before = len(bury(every).history)
    proxy.restart(budget=96_000)  # so that the rounds bring on no rewrite
    exchange = go_on(every, LOOK, Answer(calls=[READ]), FOUND)
    assert len(exchange.attempts) == 3
    assert_hidden(exchange)
    assert not every.open_calls
    assert text_of(every.history[before:]).index("Let me look.") < text_of(every.history[before:]).index("At dawn.")
    later = go_on(every)
    assert later.action == "appended"
    assert_append_only(every.exchanges)
    assert text_of(later.messages).count("Let me look.") == text_of(later.messages).count("At dawn.") == 1
    assert later.conversation == exchange.conversation


@pytest.mark.parametrize("ours_first", [True, False])
def test_our_call_beside_the_apps(every, ours_first):
    calls = [SEARCH, tool("run", command="make")][:: 1 if ours_first else -1]
    exchange = go_on(bury(every), Answer("Both.", calls=calls))
    assert_hidden(exchange)
    assert len(exchange.attempts) == len(every.open_calls) == 1
    last_two = text_of(results(every.report("it built").sent)[-2:])
    assert SECRET in last_two
    assert "it built" in last_two
    go_on(every)
    assert_append_only(every.exchanges)


@pytest.mark.parametrize("last", [FOUND, Answer("", "Both.", [tool("run"), SEARCH])], ids=["text", "mixed"])
def test_rounds_and_the_thinking_bound_to_them_survive_a_kill(spawn_proxy, provider, last):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    proxy = spawn_proxy(budget=BUDGET)
    agent = bury(proxy.agent(api="anthropic", model="claude-opus-5-5", stream=True), thinking=True)
    go_on(agent, LOOK, last)
    proxy.restart()
    later = go_on(agent)
    assert (later.action, len(later.attempts)) == ("appended", 1)
    thoughts = [block["thinking"] for block in shapes.of_type(later.messages, "thinking")]
    assert thoughts[-2:] == [LOOK.thinking, last.thinking]
    assert_append_only(agent.exchanges)


def test_each_regenerated_answer_has_its_own_rounds(each):
    bury(each).add_results("ok")
    second, third = each.fork(), each.fork()
    each.send(LOOK, FOUND)
    second.send(Answer(calls=[tool("context_search", query="zeppelin")]), Answer("No idea."))
    third.send(Answer("I won't look."))
    for branch, expected in [(each, (True, False)), (second, (False, True)), (third, (False, False))]:
        sent = text_of(go_on(branch).messages)
        assert (SECRET in sent, "Nothing matches" in sent) == expected
        assert_append_only(branch.exchanges)


def test_text_arrives_before_its_round_ends_and_silence_is_filled(monkeypatch, provider, each, api):
    monkeypatch.setattr(relay, "KEEP_ALIVE_SECONDS", 0.02)
    bury(each).add_results("ok")
    each.stream = True
    sign = {"chat": '"delta":{},"finish_reason":null', "anthropic": '"ping"', "responses": "in_progress"}[api]
    stall = {"chat": 4, "anthropic": 6, "responses": 7}[api]  # after the text
    response = each.open(Answer("aaabbbccc", calls=[SEARCH], stall_after=stall), Answer("dddeeefff", delay=math.inf))
    lines, seen = (line for line in response.iter_lines() if line.startswith("data:")), len(provider.requests)
    assert any("ccc" in line for line in lines)
    assert any(sign in line for line in lines)
    provider.resume()
    assert any(sign in line and len(provider.requests) > seen for line in lines)
    assert any(sign in line for line in lines)
    provider.resume()
    assert any("fff" in line for line in lines)
    response.close()


def test_an_overflow_in_a_later_round_is_mended(provider, every):
    bury(every).work(2, tokens=300)
    provider.window = every.exchanges[-1].sent.usage.prompt + 300
    exchange = go_on(every, Answer(calls=[READ]), FOUND)
    assert [attempt.overflowed for attempt in exchange.attempts] == [False, True, False]
    assert results(exchange.sent)[-1].endswith(FILE)
    assert "At dawn." in text_of(every.history[-2:])
    assert_hidden(exchange)
    assert not go_on(every).sent.refusal


@pytest.mark.parametrize(
    ("trouble", "status"),
    [(Raw(429, b'{"error": {"type": "rate_limit_error", "message": "Slow down."}}'), 429), (HangUp(), 502)],
)
def test_an_error_in_a_later_round_reaches_the_client_which_can_try_again(every, trouble, status):
    bury(every).add_results("ok")
    failed = every.post(
        json.dumps(every.body()).encode(), LOOK, trouble, trouble, status=200 if every.stream else status
    )
    last = events(failed.response.content)[-1] if every.stream else failed.response.json()
    message = last.get("response", last)["error"]["message"]
    assert message == "Slow down." if status == 429 else "upstream" in message
    assert_hidden(failed)
    assert SECRET not in text_of(every.send(FOUND).messages)


def test_rounds_are_bounded_and_end_with_the_models_answer(provider, every):
    bury(every)
    provider.improvise = lambda request: FOUND if "tool_choice" in request.body else Answer(calls=[SEARCH])
    exchange = go_on(every)
    assert len(exchange.attempts) == MOST_ROUNDS + 2
    assert "No more lookups" in results(exchange.sent)[-1]
    assert "At dawn." in text_of(every.history[-1])
    assert "tool_choice" not in go_on(every, FOUND).sent.body


def test_a_model_that_ignores_the_bound_still_leaves_the_client_an_answer(provider, every):
    bury(every)
    provider.improvise = lambda request: Answer(calls=[SEARCH])
    assert_hidden(go_on(every))
    assert "ask it to continue" in text_of(every.history[-1])
    assert not go_on(every, FOUND).sent.refusal


def test_a_client_that_requires_a_call_gets_one_of_its_own(provider, every, api):
    bury(every).fields["tool_choice"] = choice = {"type": "any"} if api == "anthropic" else "required"
    provider.improvise = lambda request: Answer(calls=[SEARCH if SEARCH.name in tool_names(request) else tool("run")])
    exchange = go_on(every)
    assert all(attempt.body["tool_choice"] == choice for attempt in exchange.attempts)
    assert len(every.open_calls) == 1
    assert_hidden(exchange)


def test_a_named_tool_stays_forced(each, api):
    bury(each).fields["tool_choice"] = choice = {
        "chat": {"type": "function", "function": {"name": "run"}},
        "anthropic": {"type": "tool", "name": "run"},
        "responses": {"type": "function", "name": "run"},
    }[api]
    [sent] = go_on(each, Answer(calls=[tool("run")])).attempts
    assert (sent.body["tool_choice"], len(each.open_calls)) == (choice, 1)


@pytest.mark.parametrize("first", ["", '{"when": "dawn"}'])
def test_structured_output_stays_one_document(every, api, first):
    schema = {"type": "json_schema", "name": "answer", "schema": {"type": "object"}}
    bury(every).fields |= {
        "chat": {"response_format": {"type": "json_object"}},
        "anthropic": {"output_config": {"format": schema}},
        "responses": {"text": {"format": schema}},
    }[api]
    assert_hidden(go_on(every, Answer(first, calls=[SEARCH]), Answer('{"when": "dawn"}')))
    content = every.history[-1]["content"]
    text = content if api == "chat" else "".join(part["text"] for part in content)
    assert json.loads(text) == {"when": "dawn"}


def test_a_request_for_several_choices_gets_them_and_no_tool_of_ours(agent):
    bury(agent).fields["n"] = 2
    choices = [
        {"index": n, "message": {"role": "assistant", "content": f"{n}"}, "finish_reason": "stop"} for n in (0, 1)
    ]
    reply = Raw(200, json.dumps({"id": "chatcmpl-n", "choices": choices}).encode())
    exchange = go_on(agent, reply)
    assert tool_names(exchange.sent) == list(agent.tools)
    assert exchange.response.content == reply.body


def test_tools_declared_inside_the_input_get_ours_beside_them(proxy, stream):
    agent = proxy.agent(api="responses", stream=stream, tools=())
    agent.history.append({"type": "additional_tools", "role": "developer", "tools": [agent.wire.tool("read")]})
    exchange = go_on(bury(agent), LOOK, FOUND)
    declared = shapes.of_type(exchange.messages, "additional_tools")
    assert [definition["name"] for item in declared for definition in item["tools"]] == ["read", *OURS]
    assert "tools" not in exchange.sent.body
    assert SECRET in results(exchange.sent)[-1]
    assert_hidden(exchange)
    go_on(agent)
    assert_append_only(agent.exchanges)


def test_our_call_with_broken_arguments_is_answered_and_mended_for_the_provider(provider, agent):
    provider.flavour = flavours.LOCAL
    broken = {"id": "call_cut", "type": "function", "function": {"name": "context_read", "arguments": '{"id": "m'}}
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [broken]}, "finish_reason": "length"}
    exchange = go_on(bury(agent), Raw(200, json.dumps({"choices": [choice]}).encode()), FOUND)
    assert "must be a JSON object" in results(exchange.sent)[-1]
    assert agent.history[-1]["content"] == "At dawn."
