"""Our own failures cost money, never a request, and are never silent."""

import pytest

from tests.support import assert_append_only, marks, raw_messages
from tierwise_core.planner import drafts

pytestmark = pytest.mark.store

FAIL_OPENS = "tierwise_fail_open_total"


def explode(*arguments, **options):
    raise RuntimeError("a bug")


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("failure", ["broken", "full"])
def test_when_the_store_fails_the_last_view_goes_on_with_new_messages_whole(proxy, caplog, failure, stream):
    agent = proxy.agent(stream=stream)
    agent.work_until_rewritten()
    agent.may_fail_open = True
    with getattr(proxy.archive, failure)():
        during = agent.work(15)
    assert {exchange.action for exchange in during} == {"fail-open"}
    assert raw_messages(during[-1].sent.raw)[-30:] == raw_messages(during[-1].raw)[-30:]
    assert_append_only(agent.exchanges)
    assert proxy.metric(FAIL_OPENS, stage="store") == 15
    assert "fail-open (store)" in caplog.text

    [after] = agent.work()
    assert after.action == "rewritten"
    assert proxy.archive.history(after.conversation) == agent.history


def test_with_no_view_in_memory_the_clients_own_request_goes_out(proxy, agent):
    agent.work_until_rewritten()
    proxy.restart()
    agent.may_fail_open = True
    with proxy.archive.broken():
        [exchange] = agent.work()
    assert (exchange.action, exchange.sent.raw) == ("fail-open", exchange.raw)


def test_a_damaged_view_fails_open(proxy, agent):
    agent.work_until_rewritten()
    proxy.archive.sql("UPDATE blobs SET data = ? WHERE hash IN (SELECT view FROM requests)", b"\0")
    proxy.restart()
    agent.may_fail_open = True
    [exchange] = agent.work()
    assert (exchange.action, exchange.sent.raw) == ("fail-open", exchange.raw)


def test_a_bug_in_rewriting_keeps_the_last_view(proxy, agent, monkeypatch, caplog):
    agent.work_until_rewritten()
    monkeypatch.setattr(drafts, "fitted", explode)
    agent.may_fail_open = True
    last = agent.work(20)[-1]
    assert last.action == "fail-open"
    assert marks(last.messages)
    assert_append_only(agent.exchanges)
    assert proxy.metric(FAIL_OPENS, stage="plan") > 0
    assert "a bug" in caplog.text


@pytest.mark.parametrize("target", ["planner.advance.marking", "planner.outgoing.planned"])
def test_a_bug_that_leaves_no_view_to_send_forwards_the_clients_request(proxy, agent, monkeypatch, target):
    agent.work_until_rewritten()
    monkeypatch.setattr(f"tierwise_core.{target}", explode)
    agent.may_fail_open = True
    [exchange] = agent.work()
    assert (exchange.action, exchange.sent.raw) == ("fail-open", exchange.raw)
    assert proxy.metric(FAIL_OPENS) >= 1
