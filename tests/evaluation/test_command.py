"""tierwise eval, with no model and against simulated ones."""

import json
import re
import socket

import pytest
from click.testing import CliRunner

from tests.evaluation.test_cases import EXAMPLE
from tierwise.cli import main
from tierwise.simulator import Answer, Call, Raw, Simulator, flavours, reading

KEY = "sk-evaluation-test-key"


def evaluate(*arguments, status=0):
    result = CliRunner().invoke(main, ["eval", *map(str, arguments)], env={"MY_KEY": KEY}, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def buried(tmp_path, probe="Where did the snapshot go?", opening="Hello.", **fields):
    """A case whose evidence is in the middle of a long result."""
    lines = [f"job {number} ended normally after {number * 7} ms" for number in range(60)]
    result = "\n".join([*lines[:30], "the snapshot went to the blue shelf", *lines[30:]])
    turns = [
        {"user": opening, "assistant": "Hi."},
        {"user": "Check.", "tool": "log", "result": result, "assistant": "OK."},
    ]
    case = {"name": "buried", "turn": turns, "probe": probe, "expect": "blue shelf"} | fields
    (path := tmp_path / "cases.json").write_text(json.dumps({"case": [case]}))
    return path


def model(recalls):
    """It answers from what it is sent, and may search for what is not there."""

    def answer(request):
        if found := re.search(r"snapshot went to the (\w+ shelf)", reading.whole_text(request)):
            return Answer(f"To the {found[1]}.")
        if recalls and b"context_search" in request.raw:
            return Answer(thinking="I should look.", calls=[Call("context_search", {"query": "snapshot"})])
        return Answer("No idea.\x1b[2J")

    return answer


@pytest.fixture
def endpoint():
    with Simulator() as simulator:
        simulator.flags = ("--upstream", simulator.url, "--model", "some-model", "--key-env", "MY_KEY")
        yield simulator


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_without_a_model_the_shipped_cases_are_in_reach(api):
    output = evaluate("--api", api)
    assert re.search(r"pass +standing instruction +in view +10 turns", output)
    assert re.search(r"pass +changed fact +in view", output)
    assert "4 passed, 0 failed, 0 inconclusive." in output


def test_evidence_is_one_recall_away_only_if_the_probes_words_find_it(tmp_path):
    assert re.search(r"pass +buried +one recall away", evaluate(buried(tmp_path)))
    assert re.search(r"FAIL +buried +out of reach", evaluate(buried(tmp_path, "Wohin damit?"), status=1))


def test_an_old_value_in_view_without_the_new_one_fails(tmp_path):
    path = buried(tmp_path, opening="Snapshots go to the red shelf.", reject="red shelf")
    assert re.search(r"FAIL +buried +stale", evaluate(path, status=1))


def test_a_history_that_was_never_shortened_proves_nothing():
    output = evaluate(EXAMPLE, "--turns=2", status=2)
    assert output.count("too short to be rewritten") == 2


@pytest.mark.parametrize(
    ("api", "flavour", "name"),
    [
        ("chat", flavours.DEEPSEEK, "deepseek-chat"),
        ("anthropic", flavours.ANTHROPIC, "claude-sonnet-4-6"),
        ("responses", flavours.OPENAI, "gpt-5.4"),
        ("gemini", flavours.GEMINI, "gemini-3.8-flash"),
        ("converse", flavours.ANTHROPIC, "us.anthropic.claude-sonnet-4-6"),
    ],
)
def test_a_model_that_recalls_is_right_both_ways_and_is_sent_only_the_probes(tmp_path, endpoint, api, flavour, name):
    endpoint.flavour, endpoint.improvise = flavour, model(recalls=True)
    output = evaluate(buried(tmp_path), "--api", api, *endpoint.flags, "--model", name)
    assert re.search(r"pass +buried +both right", output)
    direct, proxied, after_search = endpoint.requests
    assert b"[tierwise:" not in direct.raw
    assert len(proxied.raw) < len(direct.raw) * 0.7
    assert direct.path == proxied.path
    for request in (direct, proxied, after_search):
        assert KEY in request.headers[{"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(api, "authorization")]


def test_a_model_that_is_right_only_directly_fails_and_its_words_stay_text(tmp_path, endpoint):
    endpoint.improvise = model(recalls=False)
    output = evaluate(buried(tmp_path), *endpoint.flags, status=1)
    assert re.search(r"FAIL +buried +right only directly", output)
    assert "direct: 'To the blue shelf.'\n    proxied: 'No idea.\\x1b[2J'" in output


def test_a_model_that_is_wrong_both_ways_gives_no_verdict_and_gets_no_key_unasked(tmp_path, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert "both wrong" in evaluate(buried(tmp_path), *endpoint.flags[:4], status=2)
    assert not any("authorization" in request.headers for request in endpoint.requests)


def test_a_model_that_calls_the_apps_tool_again_is_told_to_answer(tmp_path, endpoint):
    endpoint.improvise = model(recalls=True)
    endpoint.script(Answer(calls=[Call("log")]))
    assert "both right" in evaluate(buried(tmp_path), *endpoint.flags)
    assert "unavailable" in reading.newest_text(endpoint.requests[1])


@pytest.mark.parametrize(
    ("reply", "message"),
    [(Raw(401, f"bad key {KEY}".encode()), "status 401: 'bad key [redacted]'"), (Raw(200, b"<html>"), "no answer in")],
)
def test_an_endpoints_error_is_no_verdict(tmp_path, endpoint, reply, message):
    endpoint.script(reply)
    assert message in evaluate(buried(tmp_path), "--turns=2", *endpoint.flags, status=2)


def test_nor_is_an_endpoint_that_is_down(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        flags = ("--upstream", f"http://127.0.0.1:{silent.getsockname()[1]}", "--model=m", "--turns=2")
        assert "could not be reached" in evaluate(buried(tmp_path), *flags, status=2)


def test_a_probe_that_overflows_the_window_is_sent_again_smaller(tmp_path, endpoint):
    overflow = {"error": {"message": "This model's maximum context length is 2048 tokens."}}
    endpoint.improvise = model(recalls=True)
    endpoint.script(Answer("To the blue shelf."), Raw(400, json.dumps(overflow).encode()))
    assert "both right" in evaluate(buried(tmp_path), *endpoint.flags)
    _, refused, retried, *_ = endpoint.requests
    assert len(retried.raw) < len(refused.raw)


def test_the_proxys_own_settings_name_no_endpoint(tmp_path, endpoint, monkeypatch):
    monkeypatch.setenv("TIERWISE_UPSTREAM", endpoint.url)
    monkeypatch.setenv("TIERWISE_ROUTES", json.dumps([{"model": "*", "upstream": endpoint.url}]))
    assert "No model" in evaluate(buried(tmp_path))
    assert not endpoint.requests


def test_flags_that_make_no_sense_are_explained(endpoint):
    upstream = ("--upstream", endpoint.url)
    for flags, message in {
        ("--model", "gpt-5.4"): "there is no default endpoint",
        upstream: "needs --model",
        ("--upstream", "", "--model=m"): "should be an http:// or https:// URL",
        (*upstream, "--model=m", "--key-env", KEY): "this one holds none",
        ("--turns=2",): "need --turns 4 or more",
        ("missing.toml",): "missing.toml: No such file",
    }.items():
        output = evaluate(*flags, status=2)
        assert message in output
        assert KEY not in output
    assert not endpoint.requests
