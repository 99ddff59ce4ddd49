"""The modelled direct bill beside the one that a log reports."""

import pytest

from tests.replay.logs import ClaudeCode, Codex, Pi, recordings
from tests.support import BUDGET

STEP = 1060  # about the tokens of a step whose result has 1,000


def bill_step(log, prompt, cached):
    written = prompt - cached
    if isinstance(log, ClaudeCode):
        log.usage = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written, "output_tokens": 40}
    elif isinstance(log, Pi):
        log.usage = {"cacheRead": cached, "cacheWrite": written, "output": 40}
    log.work(1, tokens=1000)
    if isinstance(log, Codex):
        log.count(prompt, cached)


def billed(log, steps, prefix=8000, warm=0, misses=(), pause=0):
    """At a miss, only the first 2,000 tokens are read from the cache."""
    cached = warm
    for step in range(steps):
        log.now += pause
        prompt = prefix + step * STEP
        bill_step(log, prompt, 2000 if step in misses else cached)
        cached = prompt
    return log


@pytest.mark.parametrize("client", [ClaudeCode, Codex, Pi])
@pytest.mark.parametrize(
    "story",
    [{}, {"prefix": 90_000, "warm": 89_900}, {"misses": (3, 7)}, {"pause": 7200}],
    ids=["plain", "in mid-conversation", "with misses", "cached for longer than promised"],
)
def test_the_direct_call_is_priced_as_it_was_billed(tmp_path, replay, client, story):
    report = replay(billed(client(), 10, **story).save(tmp_path / "log.jsonl"))
    [agreement] = report["reported"].values()
    assert agreement["requests"] == 10
    assert agreement["modelled_dollars"] == report["policies"]["direct"]["dollars"]
    assert agreement["modelled_share"] == pytest.approx(1, abs=0.02)
    assert 1 <= report["policies"]["tierwise"]["whole_bill"] < 1.03


def test_each_answer_is_priced_for_its_own_model(tmp_path, command, replay):
    log, config = ClaudeCode(model="big"), tmp_path / "prices.toml"
    config.write_text(
        "[models.big]\ninput_price = 100\noutput_price = 0\n[models.small]\ninput_price = 10\noutput_price = 0"
    )
    bill_step(log, 10_000, 0)
    log.model = "small"
    bill_step(log, 11_000, 0)
    path = log.save(tmp_path / "log.jsonl")
    agreement = replay(path, "--config", config)["reported"]["Claude Code"]
    assert agreement["reported_dollars"] == pytest.approx(1 + 0.11)
    assert agreement["modelled_share"] == pytest.approx(1, abs=0.01)
    assert "% $1.11 $1.11 2 " in " ".join(command(path, "--config", config).stdout.split())
    assert replay(path, "--model", "gpt-5.4")["reported"] == {}


def test_every_policy_meets_the_misses_that_the_direct_call_met(tmp_path, replay):
    path = billed(Codex(), 25, misses=range(25)).save(tmp_path / "log.jsonl")
    for figures in replay(path, "--budget", BUDGET)["policies"].values():
        assert figures["hit_rate"] < 2000 / 8000
    assert replay(path, "--ignore-times")["policies"]["direct"]["hit_rate"] > 0.9


def test_a_compaction_ends_the_history_that_a_log_began_without(tmp_path, replay):
    log = billed(ClaudeCode(), 4, prefix=90_000, warm=89_900)
    log.last = None
    log.say("The summary.", isCompactSummary=True)
    report = replay(billed(log, 6, warm=7000).save(tmp_path / "log.jsonl"))
    assert report["reported"]["Claude Code"]["modelled_share"] == pytest.approx(1, abs=0.02)


def test_a_log_that_begins_with_an_answer_has_its_request(tmp_path, replay):
    log = billed(ClaudeCode(), 4, prefix=90_000, warm=89_900)
    del log.records[:2]
    agreement = replay(log.save(tmp_path / "log.jsonl"))["reported"]["Claude Code"]
    assert (agreement["requests"], round(agreement["modelled_share"], 1)) == (4, 1)


@pytest.mark.parametrize("comes_first", [True, False])
def test_codexs_counts_find_their_requests_though_one_is_missing(tmp_path, comes_first):
    log = Codex()
    for size in (1000, None, 3000):
        if size and comes_first:
            log.count(size, 0)
        log.work(1)
        if size and not comes_first:
            log.count(size, 0)
    assert recordings(log.save(tmp_path / "log.jsonl"))[0].traces[0].sizes == {1: 1000, 7: 3000}


@pytest.mark.parametrize(("model", "is_dropped"), [("gpt-5.4", True), ("gpt-5.6", False)])
def test_older_models_of_openai_drop_reasoning_when_the_user_speaks(tmp_path, replay, model, is_dropped):
    log = Codex()
    log.item("reasoning", summary=[], encrypted_content="x" * 80_000)
    log.answer("Thought it over.")
    log.say("Go on.")
    log.answer("Done.")
    peak = replay(log.save(tmp_path / "log.jsonl"), "--model", model)["policies"]["direct"]["peak_tokens"]
    assert peak < 200 if is_dropped else peak > 10_000
