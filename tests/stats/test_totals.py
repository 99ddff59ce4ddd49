"""One set of totals, which add up."""

import time
from datetime import date

import pytest

from tierwise.archive.browse import Filter
from tierwise.archive.reports.totals import Period, Totals, start_of, totals
from tierwise.simulator import Answer, Raw

pytestmark = pytest.mark.store


def totals_of(proxy, *arguments, **options):
    proxy.settle()
    return totals(proxy.app.engine.parts.store.database, *arguments, **options)


def test_an_empty_archive_has_one_row_of_zeros(proxy):
    assert totals_of(proxy) == [Totals()]
    assert totals_of(proxy, by="day") == []


def test_the_totals_are_the_metrics_with_side_calls(proxy, agent):
    agent.work(45)
    agent.finish()
    agent.say("More.", Raw(429), status=429)

    [total] = totals_of(proxy)

    side_cost = proxy.metric("tierwise_side_cost_dollars_total")
    assert (total.conversations, total.requests, total.without_usage, total.metered.requests) == (1, 47, 1, 46)
    assert total.rewrites == proxy.metric("tierwise_rewrites_total") > 0
    assert total.metered.side_cost == pytest.approx(side_cost)
    assert side_cost > 0
    assert total.metered.cost == pytest.approx(proxy.metric("tierwise_cost_dollars_total", kind="actual"))
    assert total.metered.direct_cost == pytest.approx(proxy.metric("tierwise_cost_dollars_total", kind="direct"))
    assert total.metered.sent == proxy.metric("tierwise_prompt_tokens_total", kind="sent")


def test_what_a_shadow_would_save_is_not_saved(start_proxy):
    proxy = start_proxy(shadow=True)
    proxy.agent().work(45)

    [total] = totals_of(proxy)

    assert total.metered.saved == 0
    assert total.metered.shadow.requests == 45
    assert total.metered.shadow.would_save > 0


def test_a_plan_and_a_model_without_a_price_are_kept_apart(proxy):
    proxy.agent().say("One.", Answer("Yes."))
    proxy.agent(api="anthropic", key="sk-ant-oat01-abc").say("Two.", Answer("Yes."))
    proxy.agent(model="home-made").say("Three.", Answer("Yes."))

    [total] = totals_of(proxy)

    assert [sums.requests for sums in total.by_payment.values()] == [1, 1, 1]
    assert total.unpriced.sent > 0
    assert total.unpriced.share is None


def test_a_request_goes_under_its_own_model(proxy, agent):
    first = agent.fields["model"]
    agent.work(2)
    agent.fields["model"] = "zebra"
    agent.work(1)

    assert [(row.key, row.requests) for row in totals_of(proxy, by="model")] == [(first, 2), ("zebra", 1)]
    assert totals_of(proxy)[0].conversations == 1


def test_a_filter_names_whose_requests_count(proxy):
    proxy.agent(headers={"x-tierwise-user": "ann"}).work(2)
    proxy.agent(headers={"x-tierwise-user": "bo"}).work(3)

    assert [(row.key, row.requests) for row in totals_of(proxy, by="user")] == [("ann", 2), ("bo", 3)]
    assert totals_of(proxy, whose=Filter(user="bo"))[0].requests == 3


@pytest.fixture
def central_europe(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def test_days_are_local_ones_even_when_the_clocks_change(proxy, agent, clock, central_europe):
    long_day = start_of(date(2037, 10, 25))
    for hours in (-0.5, 0, 24.5, 25, 100):
        clock.advance(seconds=long_day + hours * 3600 - clock())
        agent.work()

    days = totals_of(proxy, Period(long_day - 3600, long_day + 50 * 3600), by="day")

    assert [(day.key, day.requests) for day in days] == [("2037-10-24", 1), ("2037-10-25", 2), ("2037-10-26", 1)]
