"""Newer Claude models bind each thinking block to everything before it."""

import itertools
import json

import pytest

from tests.support import assert_append_only, marks, rewrites
from tests.support.shapes import assistant, of_type, plain, text, user
from tierwise.simulator import Answer, Raw, flavours

BOUND = "The block is bound to a different conversation"
THINKING = ("thinking", "redacted_thinking")


@pytest.fixture
def proxy(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    return start_proxy(budget=3000)


@pytest.fixture
def agent(proxy):
    return proxy.agent(api="anthropic", model="claude-opus-5-5")


def think_after_a_rewrite(agent):
    """Leaves the client with thinking that is bound to a history which only the proxy has."""
    agent.work_until_rewritten(thinking=True)
    agent.work(thinking=True, tokens=50)


def assert_retried_without_thinking(exchange):
    refused, accepted = exchange.attempts
    assert BOUND in refused.refusal
    assert not of_type(accepted.body["messages"], *THINKING)
    assert exchange.header("retry") == "thinking"


def explode(*arguments, **options):
    raise RuntimeError("a bug")


@pytest.mark.parametrize("model", ["opus-5-5", "sonnet-5-6", "haiku-5-5", "fable-5-2", "mythos-5-1"])
def test_a_rewrite_drops_all_thinking_for_good_and_is_never_refused(proxy, model):
    agent = proxy.agent(api="anthropic", model=f"claude-{model}")
    agent.work(14, thinking=True)
    assert len(rewrites(agent.exchanges)) >= 2
    assert not any(of_type(exchange.messages, "thinking") for exchange in rewrites(agent.exchanges))
    assert all(len(exchange.attempts) == 1 for exchange in agent.exchanges)
    assert_append_only(agent.exchanges)


def test_thinking_produced_after_a_rewrite_is_kept(agent):
    think_after_a_rewrite(agent)
    [exchange] = agent.work(thinking=True, tokens=50)
    assert of_type(exchange.messages, "thinking") == of_type(exchange.body["messages"], "thinking")[-2:]


def test_an_answer_of_thinking_alone_is_not_left_empty(agent):
    agent.say("Think.", Answer(thinking="Hm."))
    agent.work_until_rewritten()
    assert all(message["content"] for message in agent.exchanges[-1].messages)


def test_an_older_model_keeps_the_thinking_of_its_newest_step(proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    exchange = proxy.agent(api="anthropic", model="claude-sonnet-4-6").work_until_rewritten(thinking=True)
    assert exchange.messages[-2] == exchange.body["messages"][-2]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_model_not_known_to_bind_is_retried_once_and_the_thinking_stays_out(proxy, stream):
    agent = proxy.agent(api="anthropic", model="house-model", stream=stream)
    assert_retried_without_thinking(agent.work_until_rewritten(thinking=True))
    assert proxy.metric("tierwise_retries_total", cause="thinking") == 1
    assert [len(exchange.attempts) for exchange in agent.work(2, thinking=True, tokens=50)] == [1, 1]
    assert_append_only(agent.exchanges)


def test_a_client_that_changes_its_tools_is_retried(agent):
    agent.work(2, thinking=True, tokens=50)
    agent.tools += ("search",)
    assert_retried_without_thinking(*agent.work(thinking=True, tokens=50))
    assert len(agent.work(tokens=50)[0].attempts) == 1


def test_opting_out_in_mid_conversation_is_retried_and_so_is_opting_in_again(agent):
    think_after_a_rewrite(agent)
    [out] = agent.work(thinking=True, tokens=50, headers={"x-tierwise-rewrite": "off"})
    assert_retried_without_thinking(out)
    assert plain(out.messages) == plain(out.body["messages"], THINKING)
    [back] = agent.work(thinking=True, tokens=50)
    assert marks(back.messages)
    assert len(agent.work(tokens=50)[0].attempts) == 1


def test_shadow_mode_in_mid_conversation_is_retried(proxy, agent):
    think_after_a_rewrite(agent)
    proxy.restart(shadow=True)
    for exchange in agent.work(2, thinking=True, tokens=50):
        assert_retried_without_thinking(exchange)
        assert plain(exchange.messages) == plain(exchange.body["messages"], THINKING)


def test_failing_open_without_a_view_is_retried(proxy, agent):
    think_after_a_rewrite(agent)
    proxy.restart()
    agent.may_fail_open = True
    with proxy.archive.broken():
        for exchange in agent.work(2, thinking=True, tokens=50):
            assert exchange.action == "fail-open"
            assert_retried_without_thinking(exchange)
    agent.work(2, thinking=True, tokens=50)


@pytest.mark.parametrize(
    "target", ["conversation.reader.Reader.read_if_quick", "planner.advance.marking", "planner.outgoing.planned"]
)
def test_failing_open_on_a_bug_is_retried(agent, monkeypatch, target):
    think_after_a_rewrite(agent)
    monkeypatch.setattr(f"tierwise_core.{target}", explode)
    agent.may_fail_open = True
    [exchange] = agent.work(tokens=50)
    assert exchange.action == "fail-open"
    assert_retried_without_thinking(exchange)


def test_a_bug_in_the_retry_fails_open(agent, monkeypatch):
    agent.work(2, thinking=True, tokens=50)
    agent.system = "Another prompt."
    monkeypatch.setattr("tierwise_core.rewrite.thinking.without_thinking", explode)
    agent.may_fail_open = True
    [exchange] = agent.work(tokens=50)
    assert exchange.action == "fail-open"
    assert_retried_without_thinking(exchange)


def test_a_second_refusal_reaches_the_client_in_the_providers_words(agent):
    agent.work(2, thinking=True, tokens=50)
    agent.add_results("ok")
    refusal = Raw(400, json.dumps({"type": "error", "error": {"message": BOUND}}).encode())
    exchange = agent.send(refusal, refusal, status=400)
    assert (len(exchange.attempts), exchange.response.content) == (2, refusal.body)


def test_another_bad_signature_is_not_retried(agent):
    agent.work(thinking=True)
    agent.history[-1]["content"][0]["thinking"] = "Altered."
    exchange = agent.report("ok", status=400)
    assert (len(exchange.attempts), exchange.response.content) == (1, exchange.sent.response)


def test_binding_controls_are_forwarded(agent):
    agent.fields["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    agent.headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    sent = agent.work_until_rewritten(thinking=True).sent
    assert sent.body["thinking"] == agent.fields["thinking"]
    assert sent.headers["anthropic-beta"] == agent.headers["anthropic-beta"]


def test_key_order_and_layout_are_no_edit(agent):
    think_after_a_rewrite(agent)
    agent.add_results("ok")
    exchange = agent.post(json.dumps(agent.body(), sort_keys=True, indent=2).encode())
    assert (exchange.action, len(exchange.attempts)) == ("appended", 1)
    assert of_type(exchange.messages, "thinking")


def test_the_thinking_sent_is_an_unbroken_run_and_none_comes_back_after_a_restart(proxy, agent):
    dropped = 0
    for number in range(12):
        if number % 4 == 3:
            proxy.restart()
        [exchange] = agent.work(thinking=True)
        asked, sent = of_type(exchange.body["messages"], "thinking"), of_type(exchange.messages, "thinking")
        assert len(asked) - len(sent) >= dropped
        dropped = len(asked) - len(sent)
        assert sent == asked[dropped:]
    assert dropped


def test_redacted_thinking_is_dropped_like_any_other(agent):
    agent.work(2, thinking=True)
    blocks = agent.history[-1]["content"]
    blocks[0] = {"type": "redacted_thinking", "data": blocks[0]["signature"]}
    exchange = agent.work_until_rewritten()
    assert (len(exchange.attempts), of_type(exchange.messages, *THINKING)) == (1, [])


def test_thinking_without_text_is_counted_by_its_signature(agent, provider):
    def received(signature):
        thought = {"type": "thinking", "thinking": "", "signature": signature}
        agent.history = [user("Think."), assistant(thought, text("Done.")), user("Again.")]
        return agent.post(json.dumps(agent.body()).encode(), Raw(200, b"{}")).tokens("received")

    provider.flavour = flavours.Flavour(anthropic_rules=())
    assert received("s" * 4000) > received("s") + 400


def test_the_tools_that_thinking_is_bound_to_change_only_at_a_rewrite(agent):
    exchanges = agent.work(14, thinking=True)
    for earlier, later in itertools.pairwise(exchanges):
        assert later.action == "rewritten" or later.sent.body["tools"] == earlier.sent.body["tools"]
    assert rewrites(exchanges)
