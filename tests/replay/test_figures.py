import json
import re
from functools import cache

import pytest

from tests.replay.logs import ClaudeCode, Codex
from tests.support import BUDGET, CLIENT_HEADER
from tierwise.common.catalog import token_counter
from tierwise.jobs.stand_in import summary_tokens
from tierwise.simulator import Answer, flavours, prompt


@pytest.fixture
def tokenizing_provider(monkeypatch):
    """Has the simulator count prompts with a tokenizer, as real providers do.

    Replay learns one ratio from a log. A count by length has another ratio for each kind of text.
    """
    monkeypatch.setattr(prompt, "count_tokens", cache(token_counter()))


@pytest.mark.parametrize(
    ("api", "model", "flavour"),
    [("chat", "gpt-5.4", flavours.OPENAI), ("anthropic", "claude-opus-5-5", flavours.ANTHROPIC)],
)
@pytest.mark.parametrize(("budget", "steps"), [(5000, 150), (BUDGET, 120)])
@pytest.mark.sqlite
@pytest.mark.usefixtures("tokenizing_provider")
def test_replaying_an_archive_predicts_what_the_live_proxy_did(
    start_proxy, provider, clock, replay, api, model, flavour, budget, steps
):
    proxy = start_proxy(budget=budget)
    summary = Answer(" ".join(["summary"] * summary_tokens(budget)))
    provider.flavour = flavour
    provider.improvise = lambda request: Answer("OK.") if CLIENT_HEADER in request.headers else summary
    agent = proxy.agent(
        api=api, model=model, **({"cache_control": {"type": "ephemeral"}} if api == "anthropic" else {})
    )
    for step in range(steps):
        clock.advance(hours=2 if step == 25 else 0, seconds=5)
        agent.work()
        proxy.settle()
    ours = replay(proxy.data_dir, "--budget", budget)["policies"]["tierwise"]
    [(cost, direct)] = proxy.archive.sql("SELECT SUM(cost + side_cost), SUM(direct_cost) FROM requests")
    assert ours["summaries"] == len(provider.side_calls) > 1
    assert ours["peak_tokens"] == pytest.approx(max(each.sent.usage.prompt for each in agent.exchanges), rel=0.05)
    assert ours["dollars"] == pytest.approx(cost, rel=0.05)
    assert ours["saved"] == pytest.approx(1 - cost / direct, abs=0.05)


def test_a_direct_call_is_priced_with_its_cache(tmp_path, replay):
    log, config = Codex(), tmp_path / "prices.toml"
    config.write_text('[models."gpt-5.4"]\ninput_price = 1000\noutput_price = 0\ncache_read = 0.1')
    for size in (10_000, 20_000):
        log.work(1, tokens=10_000)
        log.event("token_count", info={"last_token_usage": {"input_tokens": size}})
    direct = replay(log.save(tmp_path / "log.jsonl"), "--config", config)["policies"]["direct"]
    assert direct["dollars"] == pytest.approx(10 + 1 + 10, abs=0.02)
    assert direct["hit_rate"] == pytest.approx(1 / 3, abs=0.001)


@pytest.mark.parametrize(("reported", "billed"), [(900, 900), (1, 50), (None, 50)])
def test_an_answer_costs_what_the_log_reports_unless_that_was_counted_as_it_began(tmp_path, replay, reported, billed):
    log, config = ClaudeCode(), tmp_path / "prices.toml"
    config.write_text('[models."claude-sonnet-4-6"]\ninput_price = 0.000001\noutput_price = 1000000')
    log.usage = {"input_tokens": 10, "output_tokens": reported}
    log.answer(" ".join(["word"] * 50))
    direct = replay(log.save(tmp_path / "log.jsonl"), "--config", config)["policies"]["direct"]
    assert direct["dollars"] == pytest.approx(billed, abs=0.01)


def test_the_spread_tells_a_long_conversation_from_the_typical_one(tmp_path, command, replay):
    Codex("A long job.").work(100).save(tmp_path / "long.jsonl")
    Codex("A short job.").work(2).save(tmp_path / "short.jsonl")
    Codex("Another short job.").work(3).save(tmp_path / "shorter.jsonl")
    report = replay(tmp_path, "--budget", BUDGET)
    ours, long = report["policies"]["tierwise"], report["conversations"][0]["policies"]["tierwise"]
    assert ours["input_bill"] < ours["whole_bill"] == pytest.approx(1 - ours["saved"], abs=0.0002)
    assert report["spread"]["tierwise"] == {"typical": 1, "long": long["whole_bill"], "losers": 0, "worst": 1}
    assert report["spread"]["window"]["losers"] == 1
    shown = command(tmp_path, "--budget", BUDGET).stdout
    assert f"cost {ours['whole_bill_with_recall']:.0%} of the whole bill" in shown
    assert f"reset would have cost {report['policies']['reset']['whole_bill_with_recall']:.0%}" in shown


def test_a_cache_expires_in_a_pause_unless_it_lives_an_hour_or_times_are_ignored(tmp_path, replay):
    def hit_rate(usage, *flags):
        log = ClaudeCode()
        log.usage = usage
        path = log.work(8, tokens=1500, pause=600).save(tmp_path / "log.jsonl")
        return replay(path, *flags)["policies"]["direct"]["hit_rate"]

    assert hit_rate({}) == 0
    assert hit_rate({}, "--ignore-times") == hit_rate({"cache_creation": {"ephemeral_1h_input_tokens": 9}}) > 0.7


@pytest.mark.parametrize("client", [ClaudeCode, Codex])
def test_each_policy_has_its_own_price(tmp_path, replay, client):
    log = client().work(45, tokens=600)
    log.step({"path": "src/ledger_rounding.py"}, "It rounds too early.")
    log.work(25, tokens=600).step({"path": "src/ledger_rounding.py"}, "ok")
    policies = replay(log.save(tmp_path / "log.jsonl"), "--budget", BUDGET)["policies"]
    direct, window, masking, reset, ours = policies.values()
    assert max(each["peak_tokens"] for each in (window, reset, ours)) < BUDGET * 1.1 < direct["peak_tokens"]
    assert max(window["hit_rate"], masking["hit_rate"]) < 0.5 < ours["hit_rate"] < direct["hit_rate"]
    assert ours["dollars"] < direct["dollars"] < window["dollars"]
    assert [each["names_in_view"] for each in policies.values()] == [1, 0, 1, 0, 1]
    assert reset["summaries"] > 0 == window["summaries"]


def test_a_chat_without_tools_gets_what_automatic_recall_would_add(tmp_path, replay):
    line = "checksum = fold(quince, medlar) ^ 7741 % 13"
    log = ClaudeCode()
    log.answer("Tell me more.")
    log.say("Here is a file.")
    log.answer(f"The orchard checksum goes so.\n{line}")
    for step in range(60):
        log.say(f"Next, {step}.")
        log.answer("The ledger is in the queue. " * 30)
    log.say("How does the orchard checksum go?")
    log.answer(f"```\n{line}\n```")
    policies = replay(log.save(tmp_path / "log.jsonl"), "--budget", 4000)["policies"]
    assert (policies["window"]["lines_in_view"], policies["tierwise"]["lines_in_view"]) == (0, 1)


def test_a_sweep_recommends_the_cheapest_budget_that_keeps_enough(tmp_path, command, replay):
    report = replay(Codex().work(70).save(tmp_path / "long.jsonl"), "--sweep", "--budget", BUDGET)
    assert report["sweep"][str(BUDGET)] == report["policies"]["tierwise"]
    assert report["sweep"]["192000"]["saved"] == 0
    assert "It is the cheapest" in report["recommended"]["reason"]
    best = report["sweep"][str(report["recommended"]["budget"])]
    cheaper = [each for each in report["sweep"].values() if 1.01 * each["dollars"] < best["dollars"]]
    assert best["needs_in_view"]["read"] > 0.9
    assert all(each["needs_in_view"]["read"] < 0.9 for each in cheaper)
    assert "None of these budgets" in command(Codex().work(2).save(tmp_path / "short.jsonl"), "--sweep").stdout


def test_an_unknown_model_has_no_dollars_until_one_is_named(tmp_path, command, replay):
    path = ClaudeCode(model="homemade").work(3).save(tmp_path / "log.jsonl")
    assert "No price is known for homemade" in command(path, "--html", tmp_path / "report.html").stdout
    assert replay(path, "--model", "claude-opus-5-5")["policies"]["direct"]["dollars"] > 0


def test_text_from_logs_stays_text_and_the_page_loads_nothing(tmp_path, command):
    model = "<script>alert(1)</script>[red]\x1b[2J"
    ClaudeCode(model=model).work(3).save(tmp_path / "logs/a.jsonl")
    (tmp_path / "logs/b.json").write_text(json.dumps({"model": "gpt-5.4", "input": "Hello."}))
    shown = command(tmp_path / "logs", "--sweep", "--html", tmp_path / "report.html").stdout
    page = (tmp_path / "report.html").read_text("utf-8")
    assert r"[red]\u001b[2J" in shown
    assert "\x1b" not in shown
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", page)
    assert page.count("<polyline") == 13


def test_the_report_never_overwrites_its_log(tmp_path, command):
    path = Codex().work(1).save(tmp_path / "log.jsonl")
    assert "overwrite a log" in command(path, "--html", path, status=2).stderr


def test_replay_leaves_nothing_on_disk_and_heeds_no_setting_of_the_live_proxy(tmp_path, replay, monkeypatch):
    path = Codex().work(20).save(tmp_path / "log.jsonl")
    expected = replay(path, "--budget", BUDGET)
    for name in ("TIERWISE_DATA_DIR", "TIERWISE_MIRROR_DIR", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("TIERWISE_SHADOW", "TIERWISE_SELF_MANAGE", "TIERWISE_MEMORY"):
        monkeypatch.setenv(name, "true")
    assert replay(path, "--budget", BUDGET) == expected
    assert expected["policies"]["tierwise"]["peak_tokens"] < expected["policies"]["direct"]["peak_tokens"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("client", [ClaudeCode, Codex])
def test_system_text_that_a_log_leaves_out_is_in_tierwises_prompts_too(tmp_path, replay, client):
    log = client()
    log.usage = {"input_tokens": 20_000}
    log.work(1)
    log.usage = {}
    if client is Codex:
        log.event("token_count", info={"last_token_usage": {"input_tokens": 20_000}})
    policies = replay(log.work(30).save(tmp_path / "log.jsonl"), "--budget", BUDGET)["policies"]
    assert 20_000 < policies["tierwise"]["peak_tokens"] < policies["direct"]["peak_tokens"] - 4000
    assert policies["tierwise"]["hit_rate"] > 0.9


def test_a_typed_command_is_no_request(tmp_path, replay):
    log = Codex().work(2)
    log.answer("Done.")
    log.say("/compact")
    log.answer("I don't know that command.")
    assert replay(log.save(tmp_path / "log.jsonl"))["requests"] == 3
