"""Turns that a fork, a sub-agent or a resumed session inherited are in its prompts, but are not its requests."""

import pytest

from tests.replay.logs import ClaudeCode, Codex, Pi, recordings

SPAWNED = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}


def own_requests(log, tmp_path):
    """The number of entries in each request."""
    [recording] = recordings(log.save(tmp_path / "child.jsonl"))
    return [end for trace in recording.traces for end in trace.ends()]


def codex_parent():
    parent = Codex(id="parent")
    for turn in range(3):
        parent.answer(f"Done with {turn}.")
        parent.count(1000 + turn, 0)
        parent.say("Next.")
    return parent


@pytest.mark.parametrize("header", [{"forked_from_id": "parent"}, {"source": SPAWNED}, {}])
@pytest.mark.parametrize("keeps_times", [True, False])
def test_a_rollout_that_begins_with_a_copy(tmp_path, header, keeps_times):
    child = Codex()
    child.records, child.now = [], child.now + 600
    child.write(type="session_meta", payload={"id": "child", **header})
    stamp = {} if keeps_times else {"timestamp": child.records[0]["timestamp"]}
    copied = codex_parent().records[1 if header else 0 :]
    child.records += [record | stamp | {"ordinal": number} for number, record in enumerate(copied)]
    child.answer("Mine.")
    child.count(1003, 1002)
    assert own_requests(child, tmp_path) == [7]
    assert recordings(tmp_path / "child.jsonl")[0].traces[0].sizes == {7: 1003}


def test_a_rollout_that_says_where_the_copy_ends(tmp_path):
    child = codex_parent()
    child.records[0]["payload"]["subagent_history_start_ordinal"] = len(child.records)
    child.answer("Mine.")
    child.records = [record | {"ordinal": number} for number, record in enumerate(child.records)]
    assert own_requests(child, tmp_path) == [7]


def test_a_sub_agent_that_inherited_nothing_keeps_all_its_requests(tmp_path):
    assert len(own_requests(Codex(source=SPAWNED).work(3), tmp_path)) == 3


def test_a_fork_of_pi(tmp_path):
    log = Pi().work(2)
    log.write(type="session", cwd="/srv/ledger", parentSession="parent.jsonl")
    log.records[0] = log.records.pop()
    assert own_requests(log.work(1), tmp_path) == [5]


def test_a_fork_of_claude_code(tmp_path):
    log = ClaudeCode().work(2)
    for record in log.records:
        record["forkedFrom"] = {"sessionId": "parent"}
    assert own_requests(log.work(1), tmp_path) == [5]


def test_a_forked_sub_agent_of_claude_code_opens_with_its_parents_call(tmp_path):
    log = ClaudeCode()
    log.records, log.last, log.is_sidechain = [{"type": "fork-context-ref"}], None, True
    assert own_requests(log.work(3), tmp_path) == [3, 5]


def test_a_resumed_session_that_copied_only_the_last_turns(tmp_path, replay):
    log = ClaudeCode().work(4)
    for record in log.records:
        if record["type"] == "assistant":
            record["requestId"] = f"req_{record['message']['id']}"
    log.save(tmp_path / "first.jsonl")
    del log.work(1).records[:8]
    log.save(tmp_path / "resumed.jsonl")
    assert replay(tmp_path)["requests"] == 5
