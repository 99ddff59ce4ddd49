"""Retries, edits and forks are branches of one tree, and each scope has a tree of its own."""

import hashlib
import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import assert_append_only, marks, prose, rewrites, source_file, text_of, tool
from tierwise.simulator import Answer

pytestmark = pytest.mark.store


def files(proxy):
    return [path for path in proxy.data_dir.rglob("*") if path.is_file()]


def test_a_retry_is_sent_the_same_bytes(agent):
    rewritten = agent.work_until_rewritten()
    retried = agent.post(rewritten.raw)
    assert (retried.sent.raw, retried.conversation) == (rewritten.sent.raw, rewritten.conversation)


def test_a_retry_of_an_old_request_gets_its_old_view_and_leaves_the_present_alone(agent):
    agent.work(30)
    old, newest = rewrites(agent.exchanges)[0], agent.work_until_rewritten()
    assert agent.post(old.raw).sent.raw == old.sent.raw
    assert agent.work()[0].sent.usage.cached == newest.sent.usage.prompt


def test_an_edit_of_the_newest_message_keeps_the_view(agent):
    rewritten = agent.work_until_rewritten()
    agent.finish()
    agent.say("Now use tabs.")
    del agent.history[-2:]
    edited = agent.say("Now use spaces.")
    assert edited.action == "appended"
    assert "tabs" not in text_of(edited.messages)
    assert_append_only([rewritten, edited])


def test_an_edit_deep_in_the_past_leaves_no_trace_of_the_old_text(agent):
    agent.work(2)
    agent.finish()
    agent.say("The password is in old_vault.txt")
    agent.work(30)
    next(m for m in agent.history if "old_vault" in text_of(m))["content"] = "The password is in new_vault.txt"
    seen = text_of(agent.work()[0].messages)
    assert marks(seen)
    assert "new_vault" in seen and "old_vault" not in seen


def test_forks_share_their_past_and_nothing_after_it(agent):
    agent.work_until_rewritten()
    agent.finish()
    branches = {"left_only": agent, "right_only": agent.fork()}
    for name, branch in branches.items():
        assert branch.say(f"Try {name}.", Answer(calls=[tool("run", command=name)])).action == "appended"
    for _ in range(20):
        for branch in branches.values():
            branch.work()
    for name, branch in branches.items():
        assert_append_only(branch.exchanges)
        assert [other for other in branches if other in text_of(branch.exchanges[-1].messages)] == [name]


def test_look_alike_conversations_at_once_do_not_mix(proxy):
    def converse(name):
        agent = proxy.agent()
        agent.say("Find out why the totals are wrong.", Answer(calls=[tool("run", command="ls")]))
        for n in range(25):
            agent.report(source_file(f"{name}_{n}"), then=Answer(calls=[tool("read", path=f"{name}/{n}.py")]))
        return agent.exchanges

    names = ["apricot", "bramble", "cherry"]
    with ThreadPoolExecutor(len(names)) as pool:
        for name, exchanges in zip(names, pool.map(converse, names), strict=True):
            assert rewrites(exchanges)
            assert_append_only(exchanges)
            assert [other for other in names if other in text_of([e.messages for e in exchanges])] == [name]


def test_a_system_prompt_that_changes_every_time_is_still_one_conversation(agent):
    for minute in range(30):
        agent.system = f"The time is 12:{minute:02}."
        [exchange] = agent.work()
        assert exchange.messages[0]["content"] == agent.system
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
    assert marks(exchange.messages)


def test_a_history_that_is_run_again_under_other_system_text_keeps_its_own_cache(proxy, agent, clock):
    agent.work(30)
    first_run = list(agent.exchanges)
    second_run = []
    for exchange in first_run:
        clock.advance(seconds=1)
        body = exchange.body
        body["messages"][0]["content"] = "It is Tuesday now."
        second_run.append(agent.post(json.dumps(body).encode()))
    assert_append_only(second_run)
    assert [exchange.reason for exchange in second_run] == [exchange.reason for exchange in first_run]
    [conversation] = {exchange.conversation for exchange in second_run[1:]}
    assert proxy.archive.history(conversation)[:-1] == agent.history[:-1]


def test_retries_edits_forks_and_new_instructions_store_no_message_twice(proxy, agent):
    agent.work_until_rewritten()
    agent.post(agent.exchanges[3].raw)
    twin = agent.fork()
    twin.system = "It is Tuesday now."
    twin.work(3)
    agent.history[0]["content"] = "Find out why the sums are wrong."
    agent.work(3)
    shared = range(1, agent.steps - 2)  # later results answer calls with other ids, so they are other messages
    assert {proxy.archive.copies_of(source_file(step)) for step in shared} == {1}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_last_answer_is_archived_too(proxy, stream):
    agent = proxy.agent(stream=stream)
    exchange = agent.say("Hello", Answer("Let me look.", "It may be in a.py.", [tool("read", path="a.py")]))
    assert proxy.archive.history(exchange.conversation) == agent.history


def test_an_answer_and_its_echo_are_one_message(proxy, agent):
    agent.say("Hello", Answer("A singular answer.", thinking="A private thought."))
    agent.history = [drop_reasoning(message) for message in agent.history]
    agent.say("Go on.")
    assert proxy.archive.copies_of("A singular answer.") == proxy.archive.copies_of("A private thought.") == 1


def test_empty_text_may_come_back_as_null(proxy):
    agent = proxy.agent(stream=True)
    agent.say("Hello", Answer(calls=[tool("read", path="singular.py")]))
    agent.history[-1]["content"] = None
    agent.finish()
    assert proxy.archive.copies_of("singular.py") == 1


def reorder_keys(message):
    return dict(reversed(message.items()))


def wrap_text(message):
    text = message["content"]
    return message | {"content": [{"type": "text", "text": text}]} if isinstance(text, str) else message


def drop_reasoning(message):
    return {key: value for key, value in message.items() if key != "reasoning_content"}


def respace_arguments(message):
    for call in message.get("tool_calls", []):
        call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]), indent=1)
    return message


@pytest.mark.parametrize("vary", [reorder_keys, wrap_text, drop_reasoning, respace_arguments])
def test_what_clients_vary_does_not_lose_the_view(agent, vary):
    rewritten = agent.work_until_rewritten(thinking=True)
    agent.history = [vary(message) for message in agent.history]
    [after] = agent.work()
    assert (after.action, after.conversation) == ("appended", rewritten.conversation)
    assert [m for m in after.messages if marks(m)] == [m for m in rewritten.messages if marks(m)]


SCOPES = {
    "credential": lambda name: {"key": name},
    "user field": lambda name: {"user": name},
    "safety identifier": lambda name: {"safety_identifier": name},
    "user header": lambda name: {"headers": {"x-tierwise-user": name}},
    "project header": lambda name: {"headers": {"x-tierwise-project": name}},
    "user path": lambda name: {"path": f"/user/{name}"},
    "project path": lambda name: {"path": f"/project/{name}"},
    "both paths": lambda name: {"path": f"/user/same/project/{name}"},
}


@pytest.mark.parametrize("scope", SCOPES.values(), ids=SCOPES)
def test_the_same_history_in_another_scope_shares_no_view(proxy, scope):
    owner = proxy.agent(**scope("one"))
    owner.work_until_rewritten()
    owner.add_results("ok")
    again, stranger = proxy.agent(**scope("one")), proxy.agent(**scope("two"))
    again.history, stranger.history = list(owner.history), list(owner.history)
    own, other = again.send(), stranger.send()
    assert (own.action, own.conversation) == ("appended", owner.exchanges[0].conversation)
    assert other.action != "appended"
    assert other.conversation != own.conversation
    assert other.sent.path == "/v1/chat/completions"


def test_with_a_single_user_a_conversation_outlives_its_token(start_proxy):
    agent = start_proxy(single_user=True).agent(key="token-1")
    rewritten = agent.work_until_rewritten()
    agent.key = "token-2"
    [after] = agent.work()
    assert (after.action, after.conversation) == ("appended", rewritten.conversation)


def test_keys_that_the_settings_give_one_name_are_one_tenant(start_proxy):
    tenants = {"acme": [hashlib.sha256(key).hexdigest() for key in (b"old-key", b"new-key")]}
    agent = start_proxy(tenants=tenants).agent(key="old-key")
    first = agent.say("Hello")
    agent.key = "new-key"
    assert agent.say("Go on.").conversation == first.conversation
    agent.key = "unlisted-key"
    assert agent.say("Go on.").conversation != first.conversation


@pytest.mark.parametrize("trusted", [False, True])
def test_the_tenant_header_counts_only_if_the_operator_trusts_it(start_proxy, trusted):
    agent = start_proxy(trust_tenant_header=trusted).agent(key="one", headers={"x-tierwise-tenant": "acme"})
    first = agent.say("Hello")
    agent.key = "two"
    assert (agent.say("Go on.").conversation == first.conversation) == trusted


@pytest.mark.sqlite
def test_only_the_owner_can_read_the_archive(proxy, agent):
    agent.say(prose(1))
    assert files(proxy)
    assert stat.S_IMODE(proxy.data_dir.stat().st_mode) == 0o700


def test_no_credential_is_stored_or_logged(proxy, caplog, capfd):
    caplog.set_level("DEBUG", logger="tierwise")
    proxy.agent(key="sk-very-secret").work_until_rewritten()
    proxy.stop()
    assert not [path for path in files(proxy) if b"very-secret" in path.read_bytes()]
    assert "very-secret" not in caplog.text + "".join(capfd.readouterr())
