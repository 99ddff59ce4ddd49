"""The figures of `tierwise stats`, in /metrics: by group and label, for subscriptions, and as a holdout measures."""

import logging
import math
import time

import pytest

from tests.monitoring.scenes import SUBSCRIPTION, add_sessions, stumble
from tests.recall.scenes import BUDGET, bury, call
from tests.support import eventually
from tierwise.archive.reports.holdout import compare
from tierwise.archive.reports.totals import totals
from tierwise.commands.launch import savings
from tierwise.common.intervals import FEWEST
from tierwise.common.metrics import MAX_LABELS
from tierwise.server import measuring

DOLLARS = "tierwise_group_cost_dollars_total"
CHANGE = "tierwise_holdout_change"
UNITS = "tierwise_holdout_units"


def test_each_label_has_the_archives_figures_side_calls_included(start_proxy):
    proxy = start_proxy(budget=BUDGET)
    stumble(proxy.agent(headers={"x-tierwise-label": "billing"}))
    call(bury(proxy.agent(headers={"x-tierwise-label": "search"})), "context_ask", question="Who rows?")
    proxy.settle()

    billing, search = totals(proxy.app.engine.parts.database, by="label")
    assert billing.signs == (1, 1, 1)
    assert search.metered.side_cost > 0
    for row in (billing, search):
        whose = {"group": "on", "label": row.key}
        assert proxy.metric(DOLLARS, **whose, kind="actual") == pytest.approx(row.metered.cost)
        assert proxy.metric(DOLLARS, **whose, kind="direct") == pytest.approx(row.metered.direct_cost)
        assert proxy.metric("tierwise_group_tokens_total", **whose, kind="sent") == row.metered.sent
        for kind, count in {"requests": row.with_signs, **row.signs._asdict()}.items():
            assert proxy.metric("tierwise_signs_total", **whose, kind=kind) == count


@pytest.mark.parametrize(("group", "settings"), [("holdout", {"holdout": 1}), ("shadow", {"shadow": True})])
def test_what_goes_out_untouched_stays_out_of_the_saving(start_proxy, group, settings):
    proxy = start_proxy(budget=BUDGET, **settings)
    proxy.agent().work(25)
    proxy.settle()

    assert {each.labels["group"] for each in proxy.samples() if each.name == DOLLARS} == {group}
    actual, direct, planned = (proxy.metric(DOLLARS, kind=kind) for kind in ("actual", "direct", "planned"))
    assert actual == pytest.approx(direct)
    assert 0 < planned != actual


def test_shadow_mode_claims_no_saving_on_a_request_that_it_could_not_plan(start_proxy):
    proxy = start_proxy(shadow=True)
    agent = proxy.agent(headers={"x-amzn-bedrock-guardrailidentifier": "strict"})
    assert agent.say("Hello.").action == "passed"
    assert proxy.metric(DOLLARS, kind="planned") == proxy.metric(DOLLARS, kind="actual") > 0


def test_only_the_first_labels_get_a_value_of_their_own(proxy, agent):
    for number in [*range(MAX_LABELS + 3), 0]:
        agent.say("Hello.", headers={"x-tierwise-label": f"team-{number}"})
    agent.say("Hello.")

    requests = [each for each in proxy.samples() if each.name == "tierwise_signs_total"]
    counts = {each.labels["label"]: each.value for each in requests if each.labels["kind"] == "requests"}
    assert len(counts) == MAX_LABELS + 2
    assert (counts["team-0"], counts["other"], counts["none"]) == (2, 3, 1)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_subscription_has_tokens_and_shares_but_no_dollars(start_proxy, caplog, log_format):
    caplog.set_level(logging.INFO, "tierwise")
    proxy = start_proxy(budget=BUDGET, subscription_side_calls=True, log_format=log_format)
    call(bury(proxy.agent(key=SUBSCRIPTION)), "context_ask", question="Who rows?")
    proxy.settle()

    [total] = totals(proxy.app.engine.parts.database)
    actual, direct = (proxy.metric("tierwise_subscription_weight_total", kind=kind) for kind in ("actual", "direct"))
    assert 1 - actual / direct == pytest.approx(total.subscription.share)
    assert proxy.metric("tierwise_group_tokens_total", payment="subscription", kind="sent") == total.subscription.sent
    assert [each for each in proxy.samples() if "dollars" in each.name and each.value] == []
    assert "$" not in caplog.text
    assert not any(hasattr(record, "cost") for record in caplog.records)

    of_the_run = savings.summary([savings.Meter(proxy.port).read()])
    assert f"{abs(1 - actual / direct):.0%} of the usage" in of_the_run
    assert "$" not in of_the_run


def test_the_measurement_is_too_few_to_tell_and_is_made_again_only_when_it_is_old(start_proxy, clock, monkeypatch):
    clock.now = time.time()
    made = []
    monkeypatch.setattr(measuring, "compare", lambda *given: made.append(given) or compare(*given))
    proxy = start_proxy(holdout=0.5)
    add_sessions(proxy.data_dir, 10)
    eventually(lambda: proxy.metric(UNITS) == 10)
    assert math.isnan(proxy.metric(CHANGE, measure="cost", bound="value"))

    add_sessions(proxy.data_dir, 2 * FEWEST)
    assert proxy.metric(UNITS) == 10
    clock.advance(seconds=measuring.FRESH_SECONDS)
    eventually(lambda: proxy.metric(UNITS) == 10 + 2 * FEWEST)
    assert len(made) == 2

    cost = compare(proxy.app.engine.parts.database).metered.measured
    shown = [proxy.metric(CHANGE, measure="cost", bound=bound) for bound in ("low", "value", "high")]
    assert shown == pytest.approx([cost.low, cost.change, cost.high])
    assert cost.low < -0.5 < cost.high < 0
    assert proxy.metric(CHANGE, measure="failed_calls", bound="low") > 0


def test_nothing_is_measured_without_a_holdout(proxy):
    add_sessions(proxy.data_dir, 10)
    proxy.samples()
    proxy.stop()
    assert b"tierwise_holdout_units{" not in proxy.app.engine.parts.metrics.page()
