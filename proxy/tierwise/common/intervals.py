"""How far the two sides of a holdout differ, with a 95% interval that holds for figures as skewed as costs are.

A few huge conversations make most of a bill. A side that has met none of them yet looks both cheaper and steadier than
it is, so the usual interval is narrowest just when it is most wrong. Here each side is taken to vary as much as any
sample of it does, and has only as many degrees of freedom as its few largest values give. `benchmarks/intervals.py`
measures the result.

NumPy and SciPy load only when they are used, since most proxies have no holdout.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

FEWEST = 200  # on each side; with fewer, the interval misses too often
_FEWEST_SEEN = 20  # in which the thing has happened at all
_QUANTILE = 0.975
_ERRORS_TO_SHOW = 2.8  # an effect of this many standard errors is found four times in five

Verdict = Literal["too few to tell", "no clear change", "lower", "higher"]


class Sample(NamedTuple):
    """One entry in each sequence for each unit that was drawn."""

    share: Sequence[float]  # of the holdout under which it was drawn
    is_held_out: Sequence[bool]
    amount: Sequence[float]
    per: Sequence[float] | None = None  # what the amount is divided by; None for a mean of the units
    untouched: Sequence[float] | None = None  # a guess at its amount if held out, which can only widen the interval


class Difference(NamedTuple):
    """The rewritten side against the held-out one. `change`, `low` and `high` are None if there are too few to tell.

    For a mean they are shares, so that -0.2 is a fifth less. For a rate they are in its own unit, since it may be 0.
    """

    rewritten_units: int = 0
    held_out_units: int = 0
    rewritten: float | None = None
    held_out: float | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    error: float | None = None  # the standard error; for a mean, that of the ratio's logarithm

    @property
    def verdict(self) -> Verdict:
        if self.low is None or self.high is None:
            return "too few to tell"
        if self.high < 0:
            return "lower"
        return "higher" if self.low > 0 else "no clear change"

    def units_to_show(self, change: float) -> int | None:
        """Guesses how many more units it takes before a mean's change of this size would probably show."""
        if self.error is None or change <= -1 or change == 0:
            return None
        growth = (_ERRORS_TO_SHOW * self.error / math.log1p(change)) ** 2
        units = self.rewritten_units + self.held_out_units
        return math.ceil(units * (growth - 1)) if growth > 1 else None


class _Side(NamedTuple):
    weights: Any  # add up to 1
    value: float
    residuals: Any
    unevenness: float  # of what a rate is divided by; 1 if every unit has as much

    @property
    def spread(self) -> float:
        return float(self.weights @ self.residuals**2)

    def variance(self, least_spread: float) -> float:
        squares = self.weights**2
        return max(float(squares @ self.residuals**2), least_spread * float(squares.sum()))

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom, which fall to 2 where one unit makes all the variance."""
        parts = (self.weights * self.residuals) ** 2
        total = parts.sum()
        return float(2 / ((parts / total) ** 2).sum()) if total else len(parts)


def difference(sample: Sample) -> Difference:
    """Compares the sides within each share of the holdout, so that a change of the share can't pass for an effect."""
    import numpy

    is_held_out = numpy.asarray(sample.is_held_out, dtype=bool)
    amount = numpy.asarray(sample.amount, dtype=float)
    is_mean = sample.per is None
    per = numpy.ones_like(amount) if is_mean else numpy.asarray(sample.per, dtype=float)
    weights = _weights(numpy.asarray(sample.share), is_held_out)
    sides = [(weights > 0) & ~is_held_out, (weights > 0) & is_held_out]
    counts = [int(side.sum()) for side in sides]
    if not all(per[side].any() for side in sides):
        return Difference(int((~is_held_out).sum()), int(is_held_out.sum()))

    rewritten, held_out = (_side(weights[side], amount[side], per[side], is_mean) for side in sides)
    found = Difference(counts[0], counts[1], rewritten.value, held_out.value)
    is_seen = numpy.count_nonzero(amount * weights) >= _FEWEST_SEEN
    if min(counts) < FEWEST or not is_seen or (is_mean and not rewritten.value * held_out.value):
        return found

    # Rewriting shrinks the largest most, so only the guess shows how large the held-out side's could have been.
    untouched = amount if sample.untouched is None else numpy.asarray(sample.untouched, dtype=float)
    everyone = _side(numpy.where(is_held_out, counts[1], counts[0]) * weights, untouched, per, is_mean)
    spread = max(side.spread * max(1, everyone.unevenness / side.unevenness) for side in (rewritten, held_out))
    error, margin = _margin([rewritten, held_out], [spread, max(spread, everyone.spread)])

    if is_mean:
        ratio = rewritten.value / held_out.value
        low, high = ratio * math.exp(-margin), ratio * math.exp(margin)
        return found._replace(change=ratio - 1, low=low - 1, high=high - 1, error=error)
    change = rewritten.value - held_out.value
    return found._replace(change=change, low=change - margin, high=change + margin, error=error)


def _weights(shares: Any, is_held_out: Any) -> Any:
    """Gives both sides the same mix of shares, as Mantel and Haenszel do. A share with one side only weighs nothing."""
    import numpy

    _, stratum = numpy.unique(shares, return_inverse=True)
    held_out = (numpy.bincount(stratum, is_held_out) / numpy.bincount(stratum))[stratum]
    return numpy.where(is_held_out, 1 - held_out, held_out)


def _side(weights: Any, amount: Any, per: Any, is_mean: bool) -> _Side:
    weights = weights / weights.sum()
    mean_per = float(weights @ per)
    value = float(weights @ amount) / mean_per
    residuals = (amount - value * per) / mean_per
    if is_mean and value:
        residuals /= value
    return _Side(weights, value, residuals, float(weights @ per**2) / mean_per**2)


def _margin(sides: Sequence[_Side], spreads: Sequence[float]) -> tuple[float, float]:
    """Returns the standard error of the difference, and half the width of Welch's interval."""
    from scipy.special import stdtrit  # the quantile of Student's t, without the weight of scipy.stats

    variances = [side.variance(spread) for side, spread in zip(sides, spreads, strict=True)]
    total = sum(variances)
    if not total:
        return 0.0, 0.0
    freedom = 1 / sum((variance / total) ** 2 / side.freedom for side, variance in zip(sides, variances, strict=True))
    error = math.sqrt(total)
    return error, float(stdtrit(freedom, _QUANTILE)) * error
