"""What a holdout measures, and what it refuses to."""

import time

import numpy
import pytest

from benchmarks.intervals import LEAST_COVERED, Scene, coverage
from tests.stats.scenes import add_conversation, add_drawn
from tierwise.archive.reports.holdout import compare
from tierwise.archive.reports.totals import Period
from tierwise.common.intervals import FEWEST, Sample, difference
from tierwise.simulator import Answer

pytestmark = pytest.mark.store


@pytest.mark.parametrize(
    "scene",
    [
        Scene(1.9, "none", 0.1, 215),
        Scene(1.9, "none", 0.5, 215),
        Scene(1.9, "huge save most", 0.1, 215),
        Scene(1.9, "large lose", 0.5, 500),
        Scene(1.9, "none", 0.5, 215, is_rate=True),
    ],
    ids=str,
)
def test_the_interval_covers_the_truth(scene):
    found = coverage(scene, runs=500)

    assert found.given > 300
    assert found.covered >= LEAST_COVERED


def test_a_real_saving_shows_once_there_are_enough():
    random = numpy.random.default_rng(1)
    is_held_out = random.random(60_000) < 0.5
    cost = random.lognormal(0, 1.9, 60_000) * numpy.where(is_held_out, 1, 0.76)

    found = difference(Sample([0.5] * 60_000, is_held_out, cost))

    assert found.verdict == "lower"
    assert -0.36 < found.low < -0.24 < found.high < -0.12


def test_a_changed_share_fakes_no_effect():
    """Everything got ten times dearer just when the holdout grew."""
    shares = [0.1] * 1000 + [0.5] * 1000
    is_held_out = [index % 10 == 0 for index in range(1000)] + [index % 2 == 0 for index in range(1000)]

    found = difference(Sample(shares, is_held_out, [1.0] * 1000 + [10.0] * 1000))

    assert found.change == pytest.approx(0)
    assert found.verdict == "no clear change"


def test_a_share_with_only_one_side_is_left_out():
    found = difference(Sample([0.5] * 400 + [1.0] * 50, [False, True] * 200 + [True] * 50, [1, 2] * 200 + [99] * 50))

    assert (found.held_out_units, found.change) == (200, pytest.approx(-0.5))


def test_a_harm_that_the_holdout_never_has_is_found():
    found = difference(Sample([0.5] * 400, [False, True] * 200, [1, 0, 0, 0] * 100, per=[10] * 400))

    assert (found.held_out, found.verdict) == (0, "higher")


@pytest.mark.parametrize(
    "sample",
    [
        Sample([0.5] * 398, [False, True] * (FEWEST - 1), [1, 2] * (FEWEST - 1)),
        Sample([0.5] * 400, [False] * 400, [1] * 400),
        Sample([0.5] * 400, [False, True] * 200, [1] + [0] * 399, per=[1] * 400),
        Sample([0.5] * 400, [False, True] * 200, [1] * 400, per=[0] * 400),
        Sample([0.5] * 400, [False, True] * 200, [1, 0] * 200),
    ],
    ids=["few", "one side", "rare", "no turns", "free"],
)
def test_too_few_to_tell(sample):
    found = difference(sample)

    assert (found.verdict, found.change, found.low, found.high) == ("too few to tell", None, None, None)


def test_only_what_was_drawn_is_compared(database):
    with database.write() as db:
        add_conversation(db, {"cost": 1})

    assert compare(database) is None


def test_a_session_is_one_unit(database):
    with database.write() as db:
        add_drawn(db, True, {"cost": 1}, {"cost": 1}, session="a")
        add_drawn(db, True, {"cost": 1, "side_cost": 1}, session="a")
        add_drawn(db, False, {"cost": 6})
        add_drawn(db, False, {"cost": 10})

    found = compare(database)

    assert found.metered.measured[:4] == (2, 1, pytest.approx(8), pytest.approx(4))
    assert found.units_needed == 3 * (FEWEST - 1)


def test_a_conversation_and_its_forks_are_one_unit(start_proxy):
    proxy = start_proxy(holdout=1)
    agent = proxy.agent()
    agent.work(4)
    fork = agent.fork()
    agent.work(2)
    fork.finish()
    proxy.agent().say("Something else.", Answer("Yes."))

    found = compare(proxy.app.engine.parts.database)

    assert fork.exchanges[-1].conversation != agent.exchanges[-1].conversation
    assert (found.rewritten_units, found.held_out_units) == (0, 2)
    assert found.metered.planned == pytest.approx(0, abs=0.1)


def test_a_unit_that_began_before_the_period_is_left_out_whole(database):
    since = time.time() - 3600
    old = {"cost": 1, "at": since - 1}
    with database.write() as db:
        add_drawn(db, True, old, {"cost": 1}, created=since - 1)
        add_drawn(db, True, old, created=since - 1, session="a")
        add_drawn(db, True, {"cost": 1}, session="a")
        add_drawn(db, True, {"cost": 1}, session="b")

    assert compare(database, Period(since)).held_out_units == 1
    assert compare(database).held_out_units == 3


@pytest.mark.parametrize(("direct_cost", "holds"), [(1.0, True), (2.0, False)])
def test_the_estimate_is_checked_against_real_bills(database, direct_cost, holds):
    with database.write() as db:
        for index in range(FEWEST):
            size = 1 + index % 3
            add_drawn(db, True, {"cost": size, "planned_cost": 0.75 * size})
            add_drawn(db, False, {"cost": 0.7 * size, "direct_cost": direct_cost * size})

    costs = compare(database).metered

    assert costs.measured.change == pytest.approx(-0.3)
    assert costs.planned == pytest.approx(-0.25)
    assert costs.estimate_holds is holds
