"""Whatever a client's habits, it pays little more than direct at worst, and is told its true saving."""

import pytest

from tests.bills.billing import MOST_COST, MOST_ERROR, bills
from tests.bills.habits import Habits

CHOSEN = {
    "two models in turn": Habits("responses", model_changes=1, requests=36),
    "a pool of keys": Habits("chat", keys=4, retries=0.1, requests=30),
    "a pool of keys that changes models": Habits("chat with breakpoints", 26, 24, keys=4, model_changes=0.2),
    "a pool of keys that edits": Habits("chat with breakpoints", 21, 30, keys=2, edits=0.1, model_changes=0.05),
    "a window that slides away from a rewrite": Habits.drawn(81),
    "a slow user who sets no marker": Habits("anthropic", marker=None, pauses=1, requests=20),
}
DRAWN = {f"seed {seed}": Habits.drawn(seed) for seed in range(10)}
CLIENTS = CHOSEN | DRAWN


@pytest.mark.parametrize("habits", CLIENTS.values(), ids=CLIENTS)
async def test_the_bill_is_fair_and_its_figures_are_true(habits):
    found = await bills(habits)
    assert found.settled_cost <= MOST_COST
    assert found.reported_cost == pytest.approx(found.cost, abs=MOST_ERROR)
    assert found.planned_cost == pytest.approx(found.cost, abs=MOST_ERROR)


async def test_the_plan_prices_the_summaries_that_serving_buys():
    found = await bills(Habits(step_tokens=900, requests=64))
    served = found.served.reported["actual"] - sum(reply.bill.cost for reply in found.served.replies)
    planned = found.shadowed.reported["planned"] - sum(reply.bill.planned_cost for reply in found.shadowed.replies)
    assert served > 0.001
    assert planned == pytest.approx(served, rel=0.5)
