"""The Responses API's rules. The simulator refuses whatever breaks one."""

import json

import pytest
import zstandard

from tests.support import assert_append_only, marks, prose, rewrites, shapes
from tests.support.shapes import objects, of_type, plain, user
from tests.support.wires import events
from tierwise.simulator import Answer, Raw, flavours

COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": shapes.PIXEL * 20}
OVERFLOW = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}
CREATED = {"type": "response.created", "response": {"id": "resp_0", "output": []}}


@pytest.fixture
def proxy(start_proxy, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    # Some shapes can hardly be shortened, so at any price we would stop rewriting them.
    return start_proxy(budget=3000, models={"*": {"input_price": 0, "output_price": 0}})


@pytest.fixture
def agent(proxy):
    return proxy.agent(api="responses", model="gpt-5.6-sol")


def streamed(*stream):
    numbered = (event | {"sequence_number": number} for number, event in enumerate(stream))
    raw = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in numbered)
    return Raw(200, raw.encode(), {"content-type": "text/event-stream"})


def post_to(agent, route, *replies):
    request = agent.prepare(json.dumps(agent.body()).encode(), *replies)
    request.url = request.url.join(f"responses/{route}")
    return agent.http.send(request).raise_for_status(), agent.provider.requests[-1]


def breakpoints(value):
    return [found for found in objects(value) if "prompt_cache_breakpoint" in found]


@pytest.mark.parametrize("shape", shapes.RESPONSES)
def test_no_rewrite_breaks_an_awkward_shape(agent, shape):
    shapes.repeat(agent, shapes.RESPONSES[shape])
    sent = [exchange.messages for exchange in agent.exchanges]
    intact = ("reasoning", "web_search_call", "shell_call", "program", "program_output")
    originals = of_type(agent.history, *intact)
    assert all(item in originals for item in of_type(sent, *intact))


def test_dropped_reasoning_takes_its_siblings_ids_and_leaves_phase_and_namespace(agent):
    shapes.repeat(agent, shapes.RESPONSES["phase"], until_rewrites=2)
    sent = [exchange.messages for exchange in rewrites(agent.exchanges)]
    calls, said = of_type(sent, "function_call"), [item for item in objects(sent) if item.get("role") == "assistant"]
    assert any("id" not in item for item in calls)
    assert all(item["namespace"] == "files" for item in calls)
    assert {item.get("phase") for item in said} == {"commentary"}


def test_a_custom_calls_input_is_shortened_as_text(agent):
    patch = shapes.call(1, kind="custom_tool_call", name="apply_patch", input=prose("patch", 600))
    search = shapes.RESPONSES["tool_search"](1)[:3]  # keeps the step in its own shape
    agent.history += [
        user("Patch it."),
        *search[:2],
        patch,
        search[2],
        shapes.output(1, kind="custom_tool_call_output"),
    ]
    [call] = of_type(agent.work_until_rewritten().messages, "custom_tool_call")
    assert call["input"].startswith("Note patch.")
    assert marks(call["input"])


def test_a_client_that_echoes_no_reasoning_or_ids_stays_in_its_conversation(agent):
    for _ in range(10):
        agent.work(thinking=True)
        kept = (item for item in agent.history if item.get("type") != "reasoning")
        agent.history = [{name: value for name, value in item.items() if name != "id"} for item in kept]
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert_append_only(agent.exchanges)


def test_the_archive_takes_reasoning_from_the_finished_item(proxy, agent):
    agent.stream = True
    [exchange] = agent.work(thinking=True)
    assert shapes.archived(proxy, exchange.conversation) == agent.history


def test_tools_and_instructions_inside_the_input_stay_first(agent):
    agent.tools, agent.system = (), None
    tools = {"type": "additional_tools", "role": "developer", "tools": [agent.wire.tool("read")]}
    agent.history += [tools, {"role": "developer", "content": prose("rules", 300)}]
    first, second = agent.work_until_rewritten(thinking=True).messages[:2]
    assert (first["type"], first["tools"][0], second) == ("additional_tools", tools["tools"][0], agent.history[1])


def test_input_may_be_a_string(agent):
    exchange = agent.post(b'{"model": "gpt-5.6-sol", "input": "Hello."}')
    assert exchange.sent.raw == exchange.raw


def test_breakpoints_go_on_input_parts_and_leave_the_implicit_one_its_slot(agent):
    last = agent.work(14)[-1]
    assert 0 < len(breakpoints(last.messages)) <= 3
    assert {part["type"] for part in breakpoints(last.messages)} == {"input_text"}
    assert_append_only(agent.exchanges)


@pytest.mark.parametrize("fields", [{"model": "gpt-5.4"}, {"prompt_cache_options": {"mode": "explicit"}}])
def test_no_breakpoints_for_an_older_model_or_with_caching_turned_off(agent, fields):
    agent.fields |= fields
    assert not breakpoints(agent.work_until_rewritten().messages)


@pytest.mark.parametrize("feature", ["previous_response_id", "conversation"])
def test_history_on_the_server_passes_untouched_is_counted_and_is_explained_once(proxy, agent, caplog, feature):
    headers = agent.wire.credential(agent.key)
    earlier = agent.http.post(agent.provider.url + agent.wire.path, json={"input": "Hi."}, headers=headers).json()
    agent.fields[feature] = earlier["id"]
    exchanges = agent.work(4, tokens=1500)
    assert all((exchange.action, exchange.sent.raw) == ("passed", exchange.raw) for exchange in exchanges)
    assert proxy.metric("tierwise_prompt_tokens_total", kind="sent") == sum(e.sent.usage.prompt for e in exchanges)
    assert caplog.text.count(f"Requests with '{feature}'") == 1


def test_a_null_previous_response_id_is_no_history_on_the_server(agent):
    agent.fields |= {"previous_response_id": None, "conversation": None}
    assert marks(agent.work_until_rewritten().messages)


def test_only_what_follows_a_compaction_item_is_rewritten(agent):
    agent.history += [user("Kept by the client."), user(prose("kept", 900)), COMPACTION]
    assert plain(agent.work(14, thinking=True)[-1].messages[:3]) == agent.history[:3]
    assert rewrites(agent.exchanges)


def test_a_compaction_trigger_stays_last(agent):
    agent.work(4)
    agent.add_results(prose("big", 2500))
    agent.history.append({"type": "compaction_trigger"})
    exchange = agent.send()
    assert (exchange.action, exchange.messages[-1]) == ("rewritten", {"type": "compaction_trigger"})


def test_the_compact_route_gets_the_view_and_its_answer_passes_untouched(agent):
    before = agent.work_until_rewritten(thinking=True)
    agent.add_results("ok")
    reply = Raw(200, json.dumps({"object": "response.compaction", "output": [COMPACTION]}).encode())
    response, sent = post_to(agent, "compact", reply)
    assert (sent.path, response.content) == ("/v1/responses/compact", reply.body)
    assert plain(sent.body["input"][: len(before.messages)]) == plain(before.messages)


def test_input_tokens_counts_the_view(agent):
    before = agent.work_until_rewritten()
    agent.add_results("ok")
    _, sent = post_to(agent, "input_tokens", Raw(200, b'{"input_tokens": 1}'))
    assert plain(sent.body["input"][: len(before.messages)]) == plain(before.messages)


def test_a_zstd_body_is_read_and_sent_plain_once_rewritten(agent):
    agent.work_until_rewritten()
    agent.add_results("ok")
    exchange = agent.post(zstandard.compress(json.dumps(agent.body()).encode()), headers={"content-encoding": "zstd"})
    assert marks(exchange.messages)
    assert "content-encoding" not in exchange.sent.headers


def test_a_websocket_upgrade_gets_426(proxy, http, provider):
    response = http.get(f"{proxy.url}/v1/responses", headers={"connection": "Upgrade", "upgrade": "websocket"})
    assert response.status_code == 426
    assert not provider.side_calls


@pytest.mark.parametrize(
    "failure",
    [
        {"type": "error", **OVERFLOW},
        {"type": "response.failed", "response": {"instructions": "x" * 9000, "error": OVERFLOW}},
    ],
    ids=["error", "failed"],
)
def test_an_overflow_inside_a_200_stream_is_retried_as_one_stream(agent, failure):
    agent.work(4)
    agent.add_results("ok")
    agent.stream = True
    exchange = agent.send(streamed(CREATED, failure), Answer("Done."))
    first, second = exchange.attempts
    assert len(second.raw) < len(first.raw)
    seen = events(exchange.response.content)
    kinds = [event["type"] for event in seen]
    assert (kinds.count("response.created"), kinds[-1]) == (1, "response.completed")
    assert [event["sequence_number"] for event in seen] == list(range(len(seen)))


def test_a_failed_response_that_merely_repeats_talk_of_overflow_is_not_retried(agent):
    agent.work(4)
    agent.add_results("ok")
    agent.stream = True
    response = {"instructions": "Mind the maximum context length.", "error": {"code": "server_error", "message": "Oh."}}
    reply = streamed(CREATED, {"type": "response.failed", "response": response})
    exchange = agent.send(reply)
    assert (len(exchange.attempts), exchange.response.content) == (1, reply.body)


def test_an_overflow_after_output_reaches_the_client(agent):
    agent.work(4)
    agent.add_results("ok")
    agent.stream = True
    delta = {"type": "response.output_text.delta", "output_index": 0, "delta": "So"}
    reply = streamed(CREATED, {"type": "novel.event"}, delta, {"type": "error", **OVERFLOW})
    exchange = agent.send(reply)
    assert (len(exchange.attempts), exchange.response.content) == (1, reply.body)


def test_a_broken_stream_still_gets_a_terminal_event(agent):
    agent.stream = True
    exchange = agent.say("Hello.", Answer("Half an answer", cut_after=4))
    assert events(exchange.response.content)[-1]["type"] == "response.failed"


def test_a_refusal_of_foreign_encrypted_content_reaches_the_client_unretried(agent):
    agent.work(thinking=True)
    of_type(agent.history, "reasoning")[0]["encrypted_content"] = "Zm9yZWlnbg=="
    exchange = agent.report("ok", status=400)
    assert (len(exchange.attempts), exchange.response.content) == (1, exchange.sent.response)
    assert "invalid_encrypted_content" in exchange.response.text


def test_the_providers_own_context_options_and_codexs_headers_are_forwarded(agent):
    agent.headers = {"session-id": "one", "chatgpt-account-id": "account"}
    agent.fields |= {
        "context_management": [{"type": "compaction", "compact_threshold": 200_000}],
        "reasoning": {"context": "all_turns"},
        "truncation": "auto",
    }
    sent = agent.work_until_rewritten(thinking=True).sent
    assert agent.fields.items() <= sent.body.items()
    assert all(sent.headers[name] == value for name, value in agent.headers.items())


def test_a_request_with_its_tools_inside_the_input_gets_no_top_level_ones(agent):
    agent.tools = ()
    agent.history.append({"type": "additional_tools", "role": "developer", "tools": [agent.wire.tool("read")]})
    assert "tools" not in agent.work_until_rewritten().sent.body


def test_an_incomplete_stream_with_unknown_events_reaches_the_client_byte_for_byte(agent):
    agent.stream = True
    incomplete = {"type": "response.incomplete", "response": {"output": [], "incomplete_details": {"reason": "max"}}}
    reply = streamed(CREATED, {"type": "novel.event"}, incomplete)
    assert agent.say("Hello.", reply).response.content == reply.body
