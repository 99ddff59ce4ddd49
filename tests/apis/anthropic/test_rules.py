"""The Messages API's rules, but for thinking and cache markers. The simulator refuses whatever breaks one."""

import json

import pytest

from tests.support import assert_append_only, marks, prose, shapes, source_file, tool
from tests.support.shapes import assistant, of_type, plain, text, user
from tests.support.wires import events
from tierwise.simulator import Answer, Raw, flavours

COMPACTION = {"type": "compaction", "content": prose("summary", 200), "encrypted_content": "c2VhbGVk", "signature": "s"}


@pytest.fixture
def proxy(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    return start_proxy(budget=3000)


@pytest.fixture
def agent(proxy):
    return proxy.agent(api="anthropic", model="claude-opus-5-5")


def count_tokens(agent):
    request = agent.prepare(json.dumps(agent.body()).encode())
    request.url = request.url.join("messages/count_tokens?beta=true")
    return agent.http.send(request).raise_for_status().json()["input_tokens"]


@pytest.mark.parametrize("shape", shapes.MESSAGES)
def test_no_rewrite_breaks_an_awkward_shape(agent, shape):
    shapes.repeat(agent, shapes.MESSAGES[shape])
    intact = ("server_tool_use", "web_search_tool_result", "code_execution_tool_result")
    originals = of_type(agent.history, *intact)
    assert all(block in originals for exchange in agent.exchanges for block in of_type(exchange.messages, *intact))


def test_shortened_input_is_still_an_object_with_its_caller_and_toolset(agent):
    extra = {"caller": {"type": "direct"}, "toolset_name": "files"}
    reference = {"type": "tool_reference", "tool_name": "deploy"}
    agent.history += [
        user("Write it."),
        assistant(shapes.tool_use(1, input={"text": source_file(1, 600)}, **extra)),
        user(shapes.tool_result(1, reference)),
    ]
    call = of_type(agent.work_until_rewritten().messages, "tool_use")[0]
    assert marks(call["input"]["text"])
    assert extra.items() <= call.items()


def test_a_fallback_block_stays_in_position(agent):
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    agent.history += [user("Begin."), assistant(text("Before."), fallback, text("After."))]
    assert agent.work(16)[-1].messages[1] == agent.history[1]


def test_a_paused_turn_goes_back_last_and_whole(agent):
    agent.work(4)
    agent.add_results(source_file("big", 2500))
    agent.history.append(assistant(shapes.server_tool_use(1)))
    exchange = agent.send()
    assert exchange.action == "rewritten"
    assert exchange.messages[-1] == exchange.body["messages"][-1]


def test_only_what_follows_a_compaction_block_is_rewritten(agent):
    before = agent.work_until_rewritten(thinking=True)
    agent.history[-1]["content"].insert(1, COMPACTION)
    after = agent.work_until_rewritten(thinking=True)
    assert plain(after.messages[: len(before.messages)]) == plain(before.messages)
    assert of_type(after.messages, "compaction") == [COMPACTION]
    assert len(after.attempts) == 1


def test_a_compaction_block_sent_first_stays_first(agent):
    agent.history.append(assistant(COMPACTION))
    assert agent.work(14, thinking=True)[-1].messages[0] == assistant(COMPACTION)
    assert_append_only(agent.exchanges)


def test_a_request_for_compaction_is_made_on_the_view_that_its_thinking_is_bound_to(agent):
    agent.work_until_rewritten(thinking=True)
    agent.fields["compaction"] = {"type": "summarize"}
    exchange = agent.finish()
    assert (exchange.action, len(exchange.attempts)) == ("appended", 1)
    assert exchange.sent.body["compaction"] == {"type": "summarize"}


def test_a_continued_thread_passes_untouched(agent, caplog):
    agent.fields["thread"] = {"type": "continue", "id": "thread_1"}
    exchange = agent.say(prose("long", 5000))
    assert (exchange.action, exchange.sent.raw) == ("passed", exchange.raw)
    assert "'thread'" in caplog.text


def test_count_tokens_counts_the_view_and_changes_nothing(proxy, agent):
    agent.work_until_rewritten(thinking=True)
    fork = agent.fork()
    fork.add_results(source_file("big", 4000))
    stored = proxy.archive.sql("SELECT count(*) FROM requests")
    assert count_tokens(fork) > 4000
    agent.add_results("ok")
    counted = count_tokens(agent)
    assert proxy.archive.sql("SELECT count(*) FROM requests") == stored
    exchange = agent.send()
    assert (exchange.action, exchange.sent.usage.prompt) == ("appended", counted)


def test_betas_the_query_and_unknown_fields_are_forwarded(agent):
    agent.headers = {"anthropic-beta": "oauth-2025-04-20,context-management-2025-06-27", "anthropic-new": "1"}
    agent.fields |= {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}, "novel": [1.50]}
    agent.http.params = {"beta": "true"}
    sent = agent.work_until_rewritten().sent
    assert sent.query == "beta=true"
    assert all(sent.headers[name] == value for name, value in agent.headers.items())
    assert agent.fields.items() <= sent.body.items()


def test_the_attribution_block_stays_first_and_may_change_on_every_request(agent):
    for number in range(10):
        agent.system = [text(f"x-anthropic-billing-header: cc_version=2.1.90; cch={number};"), text("You write code.")]
        [exchange] = agent.work()
        assert exchange.sent.body["system"] == agent.system
        assert exchange.reason != "cold"
    assert marks(exchange.messages)
    assert_append_only(agent.exchanges)


def test_an_overflow_is_compacted_and_retried(agent, provider):
    agent.work(4, thinking=True)
    provider.window = agent.exchanges[-1].sent.usage.prompt + 100
    [exchange] = agent.work()
    assert [attempt.overflowed for attempt in exchange.attempts] == [True, False]


USAGE = {"input_tokens": 5, "output_tokens": 1}
OPENING_EVENTS = [
    {"type": "message_start", "message": {"usage": USAGE, "input_transformations": [{"type": "thinking_dropped"}]}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    {"type": "ping"},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "s"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "novel_event"},
]
CLOSING_EVENTS = {
    "error": [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}],
    "end of turn": [
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ],
    "tool call": [
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "t", "name": "run"}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": '{"é": 1}'}},
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ],
}


@pytest.mark.parametrize("ending", CLOSING_EVENTS)
@pytest.mark.parametrize("rewritten", [False, True], ids=["as it came", "rewritten"])
def test_a_stream_reaches_the_client_byte_for_byte(agent, rewritten, ending):
    if rewritten:
        agent.work_until_rewritten()
    else:
        agent.work()
    agent.add_results("ok")
    agent.stream = True
    stream = OPENING_EVENTS + CLOSING_EVENTS[ending]
    raw = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in stream).encode()

    exchange = agent.post(json.dumps(agent.body()).encode(), Raw(200, raw, {"content-type": "text/event-stream"}))

    assert exchange.response.content == raw


def test_a_broken_stream_can_be_asked_for_again_without_streaming(proxy, agent):
    agent.work_until_rewritten(thinking=True)
    agent.add_results("ok")
    agent.stream = True
    broken = agent.post(json.dumps(agent.body()).encode(), Answer("Half", calls=[tool("run")], cut_after=4))
    assert events(broken.response.content)[-1]["type"] == "error"
    agent.stream = False
    assert agent.send().messages == broken.messages


def test_a_system_message_that_adds_a_tool_stays_in_place(agent):
    addition = {"role": "system", "content": [{"type": "tool_addition", "tool": agent.wire.tool("deploy")}]}
    agent.work(2)
    agent.add_results("ok")
    agent.history.append(addition)
    agent.send()
    assert addition in agent.work(14)[-1].messages


def test_deferred_and_strict_tools_go_out_as_they_came_and_gain_no_marker_or_strict_company(agent):
    tools = [agent.wire.tool(f"strict_{number}") | {"strict": True} for number in range(20)]
    tools.append(agent.wire.tool("deploy") | {"defer_loading": True})
    agent.tools, agent.fields["tools"] = (), tools
    sent = agent.work_until_rewritten().sent.body
    assert sent["tools"][:21] == tools
    assert not any(tool.get("strict") for tool in sent["tools"][21:])
    assert "tool_choice" not in sent


def test_no_rewrite_leaves_empty_text_or_ends_in_a_prefill(agent):
    for exchange in agent.work(14, thinking=True):
        assert all(block["text"].strip() for block in of_type(exchange.messages, "text"))
        assert exchange.messages[-1]["role"] == "user"
    assert marks(exchange.messages)
