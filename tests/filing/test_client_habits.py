"""What coding agents do to their own histories must lose nothing and confuse nothing."""

import json
import uuid

import pytest

from tests.support import assert_append_only, marks, prose, source_file, text_of
from tests.support.shapes import archived, assistant, of_type, plain, tool_result, tool_use, user
from tierwise.simulator import Answer, Raw, flavours

CLIENTS = {
    "anthropic": (flavours.ANTHROPIC_BOUND_THINKING, "claude-opus-5-5"),
    "responses": (flavours.OPENAI_BREAKPOINTS, "gpt-5.6-sol"),
}


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=3000)


@pytest.fixture(params=CLIENTS)
def connect(request, provider):
    provider.flavour, model = CLIENTS[request.param]
    return lambda proxy, **options: proxy.agent(api=request.param, model=model, **options)


def test_after_a_clients_own_compaction_both_histories_are_archived(proxy, connect):
    agent = connect(proxy)
    agent.work_until_rewritten(thinking=True)
    agent.add_results("ok")
    summary = prose("summary", 100)
    asked = agent.say("Summarise our work so far.", Answer(summary))
    old, agent.history = agent.history, []
    fresh = agent.say(f"This continues an earlier conversation: {summary}")
    assert fresh.sent.raw == fresh.raw
    later = agent.work_until_rewritten(thinking=True)
    assert archived(proxy, asked.conversation) == old
    assert archived(proxy, later.conversation) == agent.history


def test_results_that_a_client_prunes_stay_archived_and_are_not_sent_again(proxy, connect):
    agent = connect(proxy)
    agent.work_until_rewritten(thinking=True)
    agent.work(thinking=True, tokens=50)
    for result in of_type(agent.history, "tool_result", "function_call_output")[:3]:
        result["content" if "content" in result else "output"] = "[Old tool result content cleared]"
    after = agent.work(6, thinking=True)
    assert not any("start of file 2\n" in text_of(exchange.messages) for exchange in after)
    assert proxy.archive.copies_of(source_file(2)) == 1
    assert archived(proxy, after[-1].conversation) == agent.history
    assert all(len(exchange.attempts) == 1 for exchange in after[1:])
    assert after[-1].conversation == agent.exchanges[0].conversation
    assert_append_only(after)


def test_a_client_that_hides_the_middle_of_its_history_gets_none_of_it_back(proxy, connect):
    agent = connect(proxy)
    agent.work_until_rewritten()
    agent.finish()
    agent.history[1:] = [user("Earlier work was hidden.")]
    [exchange] = agent.work()
    assert exchange.sent.raw == exchange.raw
    assert proxy.archive.copies_of(source_file(2)) == 1


def test_a_single_users_refreshed_token_keeps_the_view(start_proxy, connect):
    agent = connect(start_proxy(budget=3000, single_user=True))
    before = agent.work_until_rewritten(thinking=True)
    agent.key = "refreshed-token"
    [after] = agent.work(thinking=True, tokens=50)
    assert (after.action, after.conversation, len(after.attempts)) == ("appended", before.conversation, 1)
    assert "refreshed-token" in text_of(list(after.sent.headers.values()))
    assert_append_only(agent.exchanges)


def test_otherwise_a_refreshed_token_starts_a_conversation_of_its_own_with_the_whole_history(proxy, connect):
    agent = connect(proxy)
    before = agent.work_until_rewritten(thinking=True)
    agent.key = "refreshed-token"
    after = agent.work(3, thinking=True, tokens=50)
    assert after[0].conversation != before.conversation
    assert archived(proxy, after[-1].conversation) == agent.history
    assert_append_only(after)


def test_sub_agents_that_share_a_session_header_keep_their_own_views(proxy, connect):
    session = {"x-claude-code-session-id": "one", "session-id": "one"}
    agents = {name: connect(proxy, headers=session) for name in ("parent", "child")}
    for name, agent in agents.items():
        agent.say(f"You are the {name}.")
    for _ in range(9):
        for agent in agents.values():
            agent.work(thinking=True)
    for agent, other in zip(agents.values(), reversed(agents), strict=True):
        assert marks(agent.exchanges[-1].messages)
        assert other not in text_of(agent.exchanges[-1].messages)
        assert all(len(exchange.attempts) == 1 for exchange in agent.exchanges)
        assert_append_only(agent.exchanges)


def test_a_forked_sub_agent_starts_from_its_parents_view_and_leaves_it_alone(proxy, connect):
    parent = connect(proxy)
    parent.work_until_rewritten(thinking=True)
    child = parent.fork()
    assert child.report("You are a fork.").action == "appended"
    child.work_until_rewritten(thinking=True)
    [exchange] = parent.work(thinking=True, tokens=50)
    assert (exchange.action, len(exchange.attempts)) == ("appended", 1)
    assert_append_only(parent.exchanges)


def test_a_system_prompt_that_changes_keeps_the_conversation(proxy, connect):
    agent = connect(proxy)
    before = agent.work_until_rewritten(thinking=True)
    agent.system = "Today is another day."
    [after] = agent.work(tokens=50)
    assert after.conversation == before.conversation
    assert marks(after.messages)


def test_the_client_is_told_the_size_of_what_was_sent_so_that_it_does_not_compact(proxy, connect):
    exchange = connect(proxy).work_until_rewritten()
    answered = json.loads(exchange.sent.response)
    if "tools" in answered:  # Responses repeats the request's tools, and the client must see only its own
        assert exchange.response.json() == answered | {"tools": exchange.body["tools"]}
    else:
        assert exchange.response.content == exchange.sent.response


@pytest.mark.parametrize(
    "user_id",
    [
        lambda session: json.dumps({"device_id": "d1", "account_uuid": "", "session_id": session}),
        lambda session: f"user_d1_account__session_{session}",
    ],
    ids=["json", "older"],
)
def test_claude_code_resumed_under_a_new_session_id_keeps_its_view(proxy, user_id):
    agent = proxy.agent(api="anthropic", metadata={"user_id": user_id(str(uuid.UUID(int=1)))})
    agent.work_until_rewritten()
    agent.fields["metadata"] = {"user_id": user_id(str(uuid.UUID(int=2)))}
    assert agent.work(tokens=50)[0].action == "appended"


def test_claude_codes_probe_reaches_the_provider(proxy, http, provider):
    provider.improvise = lambda request: Raw(200)
    assert http.head(f"{proxy.url}/api/hello").status_code == 200
    assert [(request.method, request.path) for request in provider.side_calls] == [("HEAD", "/api/hello")]


def test_both_of_claude_codes_credentials_are_forwarded(proxy):
    sent = proxy.agent(api="anthropic", headers={"authorization": "Bearer token"}).say("Hello.").sent
    assert (sent.headers["authorization"], sent.headers["x-api-key"]) == ("Bearer token", "sk-test-key")


def test_a_side_request_on_the_same_history_leaves_the_view_alone(proxy, connect):
    agent = connect(proxy)
    agent.work_until_rewritten(thinking=True)
    side = agent.fork()
    side.headers["x-claude-code-request-class"] = "auxiliary"
    side.add_results("ok")
    side.say("Suggest a title.")
    [exchange] = agent.work(thinking=True, tokens=50)
    assert (exchange.action, len(exchange.attempts)) == ("appended", 1)
    assert "Suggest a title." not in text_of(exchange.messages)


def test_a_ping_that_keeps_the_cache_warm_sends_the_view_that_is_cached(proxy):
    agent = proxy.agent(api="anthropic")
    before = agent.work_until_rewritten()
    ping = agent.post(json.dumps(before.body | {"max_tokens": 1}).encode())
    assert ping.messages == before.messages


def test_a_history_that_has_outgrown_the_providers_32_mb_is_taken_and_sent_small(proxy):
    agent = proxy.agent(api="anthropic")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * (3 << 20)}}
    agent.history.append(user("Look at each screen."))
    for number in range(11):
        agent.history += [assistant(tool_use(number)), user(tool_result(number, image))]
    agent.history += [assistant(tool_use(11)), user(tool_result(11))]
    exchange = agent.send()
    assert len(exchange.raw) > 32 << 20 > 8 * len(exchange.sent.raw)


def test_langchain_drops_reasoning_and_respells_arguments_and_stays_in_its_conversation(proxy):
    agent = proxy.agent()
    for _ in range(10):
        agent.work(thinking=True)
        answer = agent.history[-1]
        del answer["reasoning_content"]
        for call in answer["tool_calls"]:
            call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]), indent=1)
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert_append_only(agent.exchanges)


def test_aider_moves_its_files_behind_the_history_and_the_model_sees_their_newest_text(proxy):
    agent, history = proxy.agent(tools=()), []
    for number in range(12):
        files = [user(source_file(f"edition {number}", 200)), {"role": "assistant", "content": "Ok."}]
        agent.history = [user("Here is the repo map."), {"role": "assistant", "content": "Ok."}, *history, *files]
        exchange = agent.say(f"Change {number}.", Answer(prose(number, 300)))
        assert plain(exchange.messages[-1]) == user(f"Change {number}.")
        assert files[0]["content"] in text_of(exchange.messages)
        history += agent.history[-2:]
    assert marks(exchange.messages)
