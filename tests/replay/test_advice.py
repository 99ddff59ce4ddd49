"""Whatever the sessions, the headline, the tables and the advice tell one story."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.replay.logs import ClaudeCode, Codex
from tierwise.commands.replay import findings, running, sources, tables
from tierwise.commands.replay.page import page
from tierwise.commands.replay.simulation import Options
from tierwise.settings import Settings

BUDGETS = (4000, 8000, 96_000)
KINDS = ("saving", "losing", "short", "unpriced", "subscription")


def options(budget):
    return Options(Settings(budget=budget), BUDGETS, None, uses_times=True)


def session(kind):
    if kind == "unpriced":
        return ClaudeCode(kind, model="homemade").work(20)
    if kind == "short":
        return Codex(kind).work(2)
    if kind == "losing":  # it ends soon after a rewrite
        return ClaudeCode(kind).work(9)
    log = Codex(kind).work(40, pause=4000)
    if kind == "subscription":
        log.count(21_000, 0, rate_limits={"plan_type": "plus"})
    return log


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    found, _ = sources.found([session(kind).save(folder / f"{kind}.jsonl") for kind in KINDS])
    conversations, _ = running.replay_all(found, options(BUDGETS[0]), lambda _: None)
    return {each.name: each for each in conversations}


def findings_at(budget, conversations):
    def at_budget(row):
        outcomes = row.outcomes | {"tierwise": row.outcomes[budget]}
        return row._replace(outcomes=outcomes, unmet=row.unmet | {"tierwise": row.unmet[budget]})

    rebudgeted = [each._replace(rows=list(map(at_budget, each.rows))) for each in conversations]
    return findings.findings(rebudgeted, options(budget), [])


def percents(text):
    return [int(digits) for digits in re.findall(r"(\d+)% (?:of the (?:whole )?bill|above)", text)]


@settings(deadline=None)
@given(lengths=st.dictionaries(st.sampled_from(KINDS), st.integers(1, 40), min_size=1), budget=st.sampled_from(BUDGETS))
def test_the_advice_agrees_with_the_headline(replayed, lengths, budget):
    conversations = [replayed[kind]._replace(rows=replayed[kind].rows[:length]) for kind, length in lengths.items()]
    report = findings_at(budget, conversations).report
    headline, advice, recommended = tables.headline(report), tables.advice(report), report.recommended.budget
    [percent] = percents(headline) or [100]
    assert ("a loss" in headline) == (percent > 100)
    assert ("$" in headline) <= ("subscription" not in lengths and set(lengths) != {"unpriced"})
    if recommended is None:
        assert percent >= 100
        return
    promised, *above = percents(advice)
    followed = findings_at(recommended, conversations).report
    assert promised < 100
    assert percents(tables.headline(followed)) == [promised]
    assert followed.recommended.budget == recommended
    assert above == ([] if recommended == budget else [percent])


def test_these_sessions_do_save_and_lose(replayed):
    assert findings_at(4000, [replayed["saving"]]).report.policies["tierwise"].percent < 70
    assert "That is a loss" in tables.headline(findings_at(4000, [replayed["losing"]]).report)


def test_a_subscription_is_never_in_dollars_and_pays_for_no_summary(replayed, capsys):
    found = findings_at(4000, [replayed["subscription"]])
    tables.show(found.report)
    assert "$" not in capsys.readouterr().out + page(found)
    assert tables.by_client(found.report).rows[0][2].endswith(" tokens")
    assert found.report.policies["tierwise"].summaries == 0
    mixed = findings_at(4000, [replayed["subscription"], replayed["saving"]]).report
    metered = findings_at(4000, [replayed["saving"]]).report
    assert tables.headline(metered).partition(": ")[2] in tables.extent(mixed)
