"""A folder that nobody has cleaned: what can be read is, and the rest is listed."""

import gzip
import json
import os
import random

import pytest
import zstandard

from tests.replay.logs import ClaudeCode, Codex, Pi, recordings, texts
from tierwise.commands.replay import running, sources, unpacking
from tierwise.commands.replay.simulation import Options
from tierwise.settings import Settings

each_client = pytest.mark.parametrize("client", [ClaudeCode, Codex, Pi])


def requests(path):
    return sum(len(list(trace.ends())) for recording in recordings(path) for trace in recording.traces)


def skipped(path):
    return [(skip.reason.name, skip.lines) for skip in sources.read(sources.Source(path, 0))[1]]


def reasons(report):
    return {os.path.basename(skip["path"]): skip["reason"] for skip in report["skipped"]}


@each_client
def test_damage_that_loses_no_record_changes_nothing(tmp_path, client):
    path = client("Is the café open?").work(3).save(tmp_path / "log.jsonl")
    lines, expected = path.read_bytes().splitlines(keepends=True), recordings(path)
    start, line, end = b"".join(lines[:4]), lines[4], b"".join(lines[5:])
    for damaged, skips in [
        (start[:-1] + line + end, []),
        (start + line + line + end + line, []),
        (start + b"\0" * 4096 + line + end, []),
        (start + b"\0" * 4096 + b"\n" + line + end, [("NOT_JSON", [5])]),
        (start + line[: len(line) // 2] + line + end, [("NOT_JSON", [5])]),
        (start + '{"note": "café'.encode()[:-1] + b"\n" + line + end, [("NOT_JSON", [5])]),
        (b'd": 1}}\n' + start + line + end, [("NOT_JSON", [1])]),
        (start + line + end + line[:60], [("UNFINISHED", [len(lines) + 1])]),
        (start + b'[1, 2]\n{"type": "x", "timestamp": "noon"}\n' + line + end, [("SHAPE", [5, 6])]),
        (b'{"model": "gpt-5.4", "input": "Hi.", "type": "hook"}\n' + start + line + end, []),
    ]:
        path.write_bytes(damaged)
        assert (recordings(path), skipped(path)) == (expected, skips)


@each_client
def test_a_lost_line_costs_one_request_at_most(tmp_path, client):
    path = client().work(4).save(tmp_path / "log.jsonl")
    lines = path.read_text().splitlines()
    for lost, line in enumerate(lines):
        path.write_text("\n".join([*lines[:lost], line[:-9], *lines[lost + 1 :], ""]))
        assert requests(path) in (3, 4)
        assert skipped(path) == [("NOT_JSON", [lost + 1])]


def test_the_objects_within_a_torn_record_are_not_taken_for_records(tmp_path):
    log = Codex()
    log.answer("Done.")
    path = log.save(tmp_path / "log.jsonl")
    quoted = json.dumps({"type": "compacted", "payload": {"message": "Forget it."}})
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:-1], f'{{"quotes": [{quoted}, "and th', lines[-1]]))
    [(_, [trace], *_)] = recordings(path)
    assert len(texts(trace)) == 2


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_compressed_file_is_read_up_to_its_damage(tmp_path, compress):
    path = Codex().work(60, tokens=2000).save(tmp_path / "log.jsonl")
    packed = compress(path.read_bytes())
    path.write_bytes(packed[: len(packed) * 3 // 4])
    assert 20 < requests(path) < 60
    assert skipped(path)[0] == ("COMPRESSION", [])
    path.write_bytes(packed[:4] + b"\xff" * 100)
    assert skipped(path) == [("COMPRESSION", [])]


def test_every_kind_of_file_that_is_no_log_is_listed(tmp_path, command, replay, monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_BYTES", 2**20)
    logs = tmp_path / "logs"
    sound = Codex().work(2).save(logs / "2026/a.jsonl")
    files = {
        "twin.jsonl.zst": (zstandard.compress(sound.read_bytes()), "other logs hold"),
        "notes.md": (b"# Notes", "not named"),
        "theme.json": (b'{"theme": "dark"}', "not a Claude Code"),
        "hook.jsonl": (b'{"messages": ["too long"]}\n', "not a Claude Code"),
        "empty.jsonl": (b"", "empty"),
        "commented.json": (b'{\n// no\n"a": 1\n}', "not valid JSON"),
        "noise.jsonl": (random.Random(1).randbytes(50_000), "not valid JSON"),
        "huge.jsonl": (b" " * 2**21, "too large"),
        "bomb.jsonl.gz": (gzip.compress(b" " * 2**21), "too large"),
        sources.FILE_NAME: (b"No database." * 100, "unreadable"),
    }
    for name, (raw, _) in files.items():
        (logs / name).write_bytes(raw)
    ClaudeCode("Never answered.").save(logs / "unanswered.jsonl")
    (logs / "dangling.jsonl").symlink_to(logs / "gone")
    (logs / "circle").symlink_to(logs)
    os.mkfifo(logs / "pipe.jsonl")
    expected = {name: reason for name, (_, reason) in files.items()}
    expected |= dict.fromkeys(["dangling.jsonl", "pipe.jsonl"], "unreadable")
    expected |= {"unanswered.jsonl": "no request", "circle": "a link"}

    report = replay(logs, "--html", tmp_path / "report.html")
    assert report["requests"] == 2
    assert {name: reason[: len(expected[name])] for name, reason in reasons(report).items()} == expected
    assert command(logs).stdout.splitlines()[-1].startswith("Skipped ")
    assert "Skipped 2 files: too large." in (tmp_path / "report.html").read_text("utf-8")


def test_an_empty_folder_gets_a_hint_of_where_logs_are(tmp_path, command):
    assert "~/.claude/projects" in command(tmp_path, status=1).stderr


def test_a_mistyped_path_is_a_usage_error(tmp_path, command):
    assert "does not exist" in command(tmp_path, tmp_path / "sesions", status=2).stderr


def test_a_fault_in_an_indented_document_names_its_line(tmp_path, command):
    (tmp_path / "body.json").write_text('{\n "model": "gpt-5.4",\n "input": "Hi.",\n // more\n}\n')
    assert "body.json (line 4: Expecting property name" in command(tmp_path, status=1).stderr


def test_a_long_list_is_grouped_and_is_an_error_only_if_nothing_was_read(tmp_path, command):
    for number in range(40):
        (tmp_path / f"{number}.json").write_text("{}")
    [_, said] = command(tmp_path, status=1).stderr.splitlines()
    assert said.startswith("Skipped 40 files: not a Claude Code")
    assert said.endswith("and 37 more")


def test_a_conversation_that_fails_in_the_replay_leaves_the_others(tmp_path, replay):
    Codex().work(2).save(tmp_path / "sound.jsonl")
    log = Codex("Too deep.")
    log.item("message", role="user", content=json.loads("[" * 400 + "]" * 400))
    log.work(1).save(tmp_path / "deep.jsonl")
    report = replay(tmp_path)
    assert (report["requests"], reasons(report)) == (2, {"deep.jsonl": "the replay failed"})


class Fatal:
    """Ends the process that it is sent to, as the lack of memory would."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_process_that_dies_costs_only_its_own_log(tmp_path):
    sound = sources.Source(Codex().work(2).save(tmp_path / "sound.jsonl"), 1)
    fatal = sources.Source(tmp_path / "fatal.jsonl", 2, Fatal())
    results = dict(running._in_processes([sound, fatal], Options(Settings(), (), None, uses_times=True), workers=1))
    assert len(results[sound][0][0].rows) == 2
    assert "process died" in results[fatal][1][0].detail
