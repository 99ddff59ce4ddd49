import codecs
import gzip
import json

import pytest
import zstandard

from tests.replay.logs import OPENING, ClaudeCode, Codex, Pi, recordings, result, texts, use
from tests.support.habits import chat, sending, window
from tierwise.commands.replay import running, sources
from tierwise.commands.replay.traces import load

BODY_WITH = '{"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hi.", "extra": %s}]}'


def test_split_records_are_one_answer_and_parallel_results_one_message(tmp_path):
    log = ClaudeCode()
    _, first, second = log.answer("Both.", use("a", path="a.py"), use("b", path="b.py"))
    log.last = second
    log.say([result("b", "B")])
    log.last = first
    log.say([result("a", "A")])
    log.record("progress")
    log.record("attachment", rendered=[{"content": "A reminder."}], renderedRole="user")
    log.answer("Done.")
    [(_, [trace], *_)] = recordings(log.save(tmp_path / "log.jsonl"))
    assert texts(trace) == [OPENING, "Both.+tool_use+tool_use", "tool_result+tool_result+A reminder.", "Done."]


def test_an_error_in_the_models_name_is_no_request(tmp_path, replay):
    log = ClaudeCode(model="<synthetic>")
    log.answer("API Error: overloaded")
    log.model = "claude-sonnet-4-6"
    log.say("Again.")
    log.answer("Done.")
    assert replay(log.save(tmp_path / "log.jsonl"))["requests"] == 1


def test_a_rewind_is_a_branch_whose_start_is_paid_once(tmp_path, replay):
    log = ClaudeCode()
    [fork] = log.answer("How?")
    log.say("Quickly.")
    log.answer("Broke it.")
    log.last = fork
    log.say("Slowly.")
    log.answer("Fixed.")
    [(_, traces, *_)] = recordings(path := log.save(tmp_path / "log.jsonl"))
    assert [texts(trace)[1:] for trace in traces] == [["How?", "Quickly.", "Broke it."], ["How?", "Slowly.", "Fixed."]]
    assert replay(path)["requests"] == 3


def test_claude_codes_compaction_starts_from_its_summary_and_what_it_preserved(tmp_path, replay):
    log = ClaudeCode().work(2)
    kept, log.last = log.answer("Halfway."), None
    preserved = {"anchorUuid": f"uuid-{len(log.records) + 1}", "uuids": kept}
    log.record("system", subtype="compact_boundary", compactMetadata={"preservedMessages": preserved})
    log.say("The summary.", isCompactSummary=True)
    log.say("Go on.")
    log.answer("Done.")
    [(_, [_, after], *_)] = recordings(path := log.save(tmp_path / "log.jsonl"))
    assert texts(after) == ["The summary.", "Halfway.", "Go on.", "Done."]
    assert replay(path)["requests"] == 4


def test_a_sub_agent_is_a_conversation_with_its_own_model(tmp_path, replay):
    log = ClaudeCode().work(2)
    main = log.last, log.model, False
    log.last, log.model, log.is_sidechain = None, "claude-haiku-4-5", True
    log.say("Look around.")
    log.answer("Nothing here.")
    log.last, log.model, log.is_sidechain = main
    log.answer("Done.")
    found = replay(log.save(tmp_path / "log.jsonl"))["conversations"]
    assert [(each["model"], each["requests"]) for each in found] == [("claude-sonnet-4-6", 3), ("claude-haiku-4-5", 1)]


def test_codex_rolls_back_and_compacts(tmp_path, replay):
    log = Codex()
    log.answer("How?")
    log.say("Quickly.")
    log.answer("Broke it.")
    log.event("thread_rolled_back", num_turns=1)
    log.say("Slowly.")
    log.answer("Fixed.")
    log.write(type="compacted", payload={"message": "The summary."})
    log.answer("Tested.")
    log.write(
        type="compacted", payload={"replacement_history": [{"role": "user", "content": "All.", "type": "message"}]}
    )
    log.answer("Done.")
    [(_, traces, *_)] = recordings(path := log.save(tmp_path / "log.jsonl"))
    assert list(map(texts, traces))[1:] == [
        [OPENING, "How?", "Slowly.", "Fixed."],
        [OPENING, "Slowly.", "The summary.", "Tested."],
        ["All.", "Done."],
    ]
    assert replay(path)["requests"] == 5


def test_reported_sizes_reveal_the_unlogged_prefix_and_the_tokenizer(tmp_path, replay):
    log, reported = ClaudeCode(), [20_000, 24_000, 28_000, 32_000]
    for size in reported:
        log.usage = {"input_tokens": 10, "cache_read_input_tokens": size - 10}
        log.work(1, tokens=3000)
    assert replay(log.save(tmp_path / "log.jsonl"))["policies"]["direct"]["peak_tokens"] == pytest.approx(32_000, 0.02)


@pytest.mark.parametrize("client", [ClaudeCode, Codex, Pi])
def test_how_a_log_was_saved_changes_nothing(tmp_path, replay, client):
    path = client("Why is the café\u2028closed?").work(3).save(tmp_path / "log.jsonl")
    raw, expected = path.read_bytes(), replay(path)
    for variant in (
        codecs.BOM_UTF8 + raw,
        raw.replace(b"\n", b"\r\n"),
        b"\n" + raw.replace(b"\n", b"\n \n"),
        raw.replace(b"\n", b"\r"),
        raw.decode().encode("utf-16"),
        gzip.compress(raw),
        zstandard.compress(raw[:900]) + zstandard.compress(raw[900:]),
        b"[%b]" % b",".join(raw.splitlines()),
    ):
        path.write_bytes(variant)
        assert replay(path) == expected


def test_a_resumed_copy_counts_once_also_across_processes(tmp_path, replay, monkeypatch):
    monkeypatch.setattr(running, "_WORTH_A_POOL", 0)
    log = ClaudeCode().work(3)
    log.save(tmp_path / "first.jsonl")
    log.work(2).save(tmp_path / "resumed.jsonl")
    assert [(each["name"], each["requests"]) for each in replay(tmp_path)["conversations"]] == [("resumed", 5)]


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
@pytest.mark.sqlite
def test_bodies_a_trace_the_archive_and_its_export_hold_the_same_requests(tmp_path, proxy, replay, api):
    bodies = [exchange.body for exchange in proxy.agent(api=api).work(4)]
    (tmp_path / "last.json").write_text(json.dumps(bodies[-1], indent=2))
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, bodies)))
    (tmp_path / "trace.json").write_text(json.dumps({"dialect": api, "body": bodies[-1]}))
    [(_, [guessed], *_)] = recordings(tmp_path / "last.json")
    assert guessed.api is load(tmp_path / "trace.json").api
    [source] = sources.found([proxy.data_dir])[0]
    lines = (json.dumps(record.value) for record in sources._exported(source.path, source.stored))
    (tmp_path / "export.jsonl").write_text("\n".join(lines))
    for name in ("last.json", "all.jsonl", "trace.json", "export.jsonl", "data"):
        assert replay(tmp_path / name)["requests"] == 4, name


def test_a_converse_body_is_known_by_its_blocks_and_names_its_model_as_boto3_does(tmp_path):
    messages = [{"role": "user", "content": [{"text": "Hello."}]}]
    (tmp_path / "body.json").write_text(json.dumps({"modelId": "amazon.nova-pro-v1:0", "messages": messages}))
    [(_, [trace], *_)] = recordings(tmp_path / "body.json")
    assert (trace.api.name, trace.body["model"]) == ("converse", "amazon.nova-pro-v1:0")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dialect": "morse", "body": {}}, "$.dialect"),
        ({"dialect": "chat", "body": {"messages": ["hi"]}}, "messages[0] must be an object"),
        ({"dialect": "chat", "body": {"messages": []}, "times": [1]}, "1 times for 0 entries"),
        ({"dialect": "chat", "body": {"messages": []}, "times": [float("nan")]}, "$.times[0]"),
        ({"model": "gpt-5.4", "messages": []}, "no request"),
    ],
)
def test_a_bad_trace_or_body_is_explained(tmp_path, command, fields, cause):
    (tmp_path / "bad.json").write_text(json.dumps(fields))
    assert cause in command(tmp_path / "bad.json", status=1).stderr


@pytest.mark.parametrize("value", ["9" * 30, "9" * 5000, r'"\ud83d"'], ids=["huge", "enormous", "half an emoji"])
def test_values_that_a_fast_parser_rounds_or_refuses_are_read(tmp_path, replay, value):
    (tmp_path / "body.json").write_text(BODY_WITH % value)
    assert replay(tmp_path / "body.json")["requests"] == 1


@pytest.mark.parametrize("depth", [300, 1010, 5000])
def test_deep_nesting_is_explained(tmp_path, command, depth):
    (tmp_path / "body.json").write_text(BODY_WITH % ("[" * depth + "]" * depth))
    assert "it is nested" in command(tmp_path / "body.json", status=1).stderr


def test_codexs_earliest_rollouts_have_bare_items(tmp_path, replay):
    items = [record["payload"] for record in Codex().work(3).records if record["type"] == "response_item"]
    header, state = {"id": "one", "timestamp": "2025-08-01T10:00:00Z", "instructions": None}, {"record_type": "state"}
    (tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, [header, state, items[0], state, *items[1:]])))
    (tmp_path / "object.json").write_text(json.dumps({"session": header, "items": items}, indent=2))
    for name in ("lines.jsonl", "object.json"):
        report = replay(tmp_path / name)
        assert (report["requests"], report["skipped"]) == (3, [])
        assert "had no times" in report["notes"][-1]


@pytest.mark.parametrize("pinned", [0, 2])
@pytest.mark.sqlite
def test_a_sliding_window_in_the_archive_is_replayed_as_it_was_sent(proxy, replay, pinned):
    agent = sending(proxy.agent(tools=()), window(5, pinned))
    chat(agent, 12, answered=20)
    [source] = sources.found([proxy.data_dir])[0]
    [(_, traces, *_)], _ = sources.read(source)
    replayed = [trace.entries[:end] for trace in traces for end in trace.ends()]
    assert replayed == [exchange.body["messages"] for exchange in agent.exchanges]
    assert replay(proxy.data_dir)["requests"] == 12
