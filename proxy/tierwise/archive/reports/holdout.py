"""What a holdout has measured: the rewritten conversations against those that went out untouched."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from tierwise.archive.browse import EVERYONE, Filter
from tierwise.archive.databases.database import Database
from tierwise.archive.reports.holdout_units import Draw, draws
from tierwise.archive.reports.totals import ALWAYS, Period
from tierwise.common.intervals import FEWEST, Difference, Sample, difference


class Costs(NamedTuple):
    """The cost of a unit, as measured and as estimated. Each change is a share, and negative for a saving."""

    measured: Difference
    estimated: float | None  # from the rewritten side's bills, against our estimates of its direct calls
    planned: float | None  # from our estimates of the held-out side's views, against its real bills

    @property
    def estimate_holds(self) -> bool | None:
        """Whether the direct calls that we estimate cost what the held-out ones really did, within the interval."""
        low, high = self.measured.low, self.measured.high
        if low is None or high is None or self.estimated is None:
            return None
        return low <= self.estimated <= high


class Comparison(NamedTuple):
    """In each difference, higher is worse."""

    rewritten_units: int
    held_out_units: int
    metered: Costs | None  # None if no request was paid for in this way
    subscription: Costs | None  # show only its changes, since nobody pays its dollars
    prompt_tokens: Difference  # for each unit
    requests_per_turn: Difference
    repeated_reads: Difference  # for each request
    failed_calls: Difference

    @property
    def units_needed(self) -> int | None:
        """Roughly how many more units, split as these are, would give the cost an interval or else a verdict."""
        costs = self.metered or self.subscription
        found = costs.measured if costs else self.prompt_tokens
        fewer = min(found.rewritten_units, found.held_out_units)
        if 0 < fewer < FEWEST:
            return math.ceil((found.rewritten_units + found.held_out_units) * (FEWEST / fewer - 1))
        if costs and costs.estimated and found.verdict == "no clear change":
            return found.units_to_show(costs.estimated)
        return None


def compare(database: Database, period: Period = ALWAYS, whose: Filter = EVERYONE) -> Comparison | None:
    """Compares the two sides, or returns None if nothing was drawn. It is slow, so call it in a thread."""
    units = draws(database, period, whose)
    if not units:
        return None
    held_out = sum(unit.is_held_out for unit in units)
    return Comparison(
        rewritten_units=len(units) - held_out,
        held_out_units=held_out,
        metered=_costs(units, "cost", "direct_cost", "planned_cost"),
        subscription=_costs(units, "subscription_cost", "subscription_direct_cost", "subscription_planned_cost"),
        prompt_tokens=_difference(units, "sent", untouched="original"),
        requests_per_turn=_difference(units, "requests", per="user_turns"),
        repeated_reads=_difference(units, "repeated_reads", per="requests"),
        failed_calls=_difference(units, "failed_calls", per="requests"),
    )


def _costs(units: Sequence[Draw], cost: str, direct_cost: str, planned_cost: str) -> Costs | None:
    paying = list(filter(attrgetter(cost), units))
    if not paying:
        return None
    rewritten = [unit for unit in paying if not unit.is_held_out]
    held_out = [unit for unit in paying if unit.is_held_out]
    return Costs(
        measured=_difference(paying, cost, untouched=direct_cost),
        estimated=_change(rewritten, direct_cost, cost),
        planned=_change(held_out, cost, planned_cost),
    )


def _difference(units: Sequence[Draw], amount: str, per: str = "", untouched: str = "") -> Difference:
    sample = Sample(
        share=[unit.share for unit in units],
        is_held_out=[unit.is_held_out for unit in units],
        amount=_column(units, amount),
        per=_column(units, per) if per else None,
        untouched=_column(units, untouched) if untouched else None,
    )
    return difference(sample)


def _change(units: Sequence[Draw], before: str, after: str) -> float | None:
    total = sum(_column(units, before))
    return sum(_column(units, after)) / total - 1 if total else None


def _column(units: Sequence[Draw], name: str) -> list[float]:
    return [getattr(unit, name) for unit in units]
