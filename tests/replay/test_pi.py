import pytest

from tests.replay.logs import OPENING, Pi, recordings, texts


def branches(log, tmp_path):
    [recording] = recordings(log.save(tmp_path / "log.jsonl"))
    return [texts(trace) for trace in recording.traces]


def test_a_branch_goes_on_from_its_parent_with_a_summary_of_the_one_it_left(tmp_path, replay):
    log = Pi()
    fork = log.answer("How?")
    log.say("Quickly.")
    log.answer("Broke it.")
    log.last = fork
    log.entry("branch_summary", summary="Haste failed.")
    log.entry("label", label="second try")
    log.entry("message", message={"role": "bashExecution", "command": "ls", "output": "a.py"})
    log.entry("message", message={"role": "bashExecution", "command": "env", "excludeFromContext": True})
    log.entry("custom_message", content="Be careful.")
    log.answer("Fixed.")
    assert branches(log, tmp_path)[1] == [OPENING, "How?", "Haste failed.+$ ls\na.py+Be careful.", "Fixed."]
    assert replay(tmp_path)["requests"] == 3


@pytest.mark.parametrize("version", [1, 3])
def test_a_compaction_keeps_its_summary_and_the_entries_that_it_names(tmp_path, replay, version):
    log = Pi()
    log.answer("One.")
    log.say("More.")
    kept = log.answer("Two.")
    first_kept = {"firstKeptEntryId": kept} if version == 3 else {"firstKeptEntryIndex": len(log.records) - 1}
    log.entry("compaction", summary="So far.", **first_kept)
    log.say("Go on.")
    log.answer("Three.")
    log.entry("compaction", summary="All of it.", **first_kept)
    log.say("And on.")
    log.answer("Four.")
    if version == 1:
        for record in log.records[1:]:
            del record["id"], record["parentId"]
    assert branches(log, tmp_path)[1:] == [
        ["So far.", "Two.", "Go on.", "Three."],
        ["All of it.", "Two.", "Go on.", "Three.", "And on.", "Four."],
    ]
    assert replay(tmp_path)["requests"] == 4


def test_an_answer_that_broke_off_is_not_sent_again(tmp_path):
    log = Pi()
    log.answer("", stopReason="error")
    log.answer("I will", stopReason="aborted", usage={"input": 900})
    log.say("No, wait.")
    log.answer("Waiting.")
    assert branches(log, tmp_path) == [[OPENING, "I will"], [f"{OPENING}+No, wait.", "Waiting."]]


@pytest.mark.parametrize(("model", "api"), [("claude-sonnet-4-6", "anthropic"), ("gpt-5.4", "chat")])
def test_tierwise_shortens_a_session_with_any_model(tmp_path, replay, model, api):
    path = Pi(model=model).work(30).save(tmp_path / "log.jsonl")
    policies = replay(path, "--budget", 8000)["policies"]
    assert recordings(path)[0].traces[0].api.name == api
    assert policies["tierwise"]["peak_tokens"] < 9000 < policies["direct"]["peak_tokens"]
    assert policies["direct"]["hit_rate"] > 0.9
