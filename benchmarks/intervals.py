"""How often the 95% intervals of `tierwise stats` cover the truth, in seeded simulations of a holdout.

python -m benchmarks.intervals [--runs 2000]
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import click
import numpy
from scipy import stats

from benchmarks.rig.figures import Figure
from tierwise.common.intervals import FEWEST, Sample, difference

LEAST_COVERED = 93  # in 100

# What rewriting makes of a figure, from a conversation's size. That is 1 for one that is dearer than five in six.
EFFECTS: dict[str, Callable] = {
    "none": numpy.ones_like,
    "even": lambda size: numpy.full_like(size, 0.76),
    "large save": lambda size: 1 - 0.5 * size / (size + 2),
    "huge save most": lambda size: numpy.maximum(size, 1) ** -0.3,
    "large lose": lambda size: 1 + size / (size + 2),
}
_ESTIMATE_NOISE = 0.2  # the estimate of a direct call is off by about this much, and too low by as much again
_EVENTS = 0.05  # for each request, in a median conversation


class Scene(NamedTuple):
    skew: float  # the standard deviation of a cost's logarithm
    effect: str
    share: float
    held_out: int  # on average
    is_rate: bool = False  # of events for each request, and not a cost


class Coverage(NamedTuple):
    given: int  # runs that got an interval
    covered: float  # in 100 of those
    naive: float  # the same for Welch's interval of a cost's ratio


def coverage(scene: Scene, runs: int) -> Coverage:
    random = numpy.random.default_rng(list(repr(scene).encode()))
    truth = _truth(scene)
    hits, naive_hits = [], []
    for _ in range(runs):
        sample = _sample(scene, random)
        found = difference(sample)
        if found.low is not None:
            hits.append(found.low <= truth <= found.high)
            naive_hits.append(not scene.is_rate and _welch_covers(sample, truth))
    return Coverage(len(hits), 100 * numpy.mean(hits), 100 * numpy.mean(naive_hits))


def _sample(scene: Scene, random) -> Sample:
    units = round(scene.held_out / scene.share)
    is_held_out = random.random(units) < scene.share
    size = _size(scene, random.standard_normal(units))
    factor = numpy.where(is_held_out, 1, EFFECTS[scene.effect](size))
    shares = numpy.full(units, scene.share)
    if scene.is_rate:
        requests = _requests(size)
        habit = random.gamma(0.5, 2, units)  # some conversations fail far more than others
        return Sample(shares, is_held_out, random.poisson(requests * _EVENTS * habit * factor), per=requests)
    estimate = size * random.lognormal(-_ESTIMATE_NOISE, _ESTIMATE_NOISE, units)
    return Sample(shares, is_held_out, size * factor, untouched=numpy.where(is_held_out, size, estimate))


def _size(scene: Scene, normal):
    return numpy.exp(scene.skew * (normal - 1))


def _requests(size):
    """Each request is longer than the last, so a cost grows faster than their number."""
    return numpy.ceil(50 * size**0.75)


def _truth(scene: Scene) -> float:
    """Integrates over all sizes, since no sample is large enough to stand for the tail."""
    normal = numpy.linspace(-9, 12, 40_001)
    size = _size(scene, normal)
    weights = stats.norm.pdf(normal) * (_requests(size) if scene.is_rate else size)
    change = numpy.average(EFFECTS[scene.effect](size), weights=weights) - 1
    return change * _EVENTS if scene.is_rate else change


def _welch_covers(sample: Sample, truth: float) -> bool:
    rewritten, held_out = sample.amount[~sample.is_held_out], sample.amount[sample.is_held_out]
    variance = sum(side.var(ddof=1) / side.mean() ** 2 / len(side) for side in (rewritten, held_out))
    miss = numpy.log(rewritten.mean() / held_out.mean() / (1 + truth))
    return abs(miss) <= 1.97 * variance**0.5


@click.command()
@click.option("--runs", default=2000, help="For each scene.")
def main(runs: int) -> None:
    sizes = (FEWEST + 15, 500, 1500)  # the first straddles the threshold
    held = []
    for is_rate, skew, effect in itertools.product((False, True), (1.0, 1.9, 2.5), EFFECTS):
        scenes = [Scene(skew, effect, share, size, is_rate) for share in (0.1, 0.5) for size in sizes]
        found = [coverage(scene, runs) for scene in scenes]
        detail = " ".join(f"{each.covered:.1f}" for each in found)
        if not is_rate:
            detail += f"; Welch's from {min(each.naive for each in found):.1f}"
        name = f"{'rate' if is_rate else 'cost'}, log-sd {skew}, {effect}"
        held.append(Figure(name, min(each.covered for each in found), ">=", LEAST_COVERED, detail).show())
    print(f"Each row has shares of 0.1 and then 0.5, each with {sizes} held out, and begins with the worst.")
    raise SystemExit(0 if all(held) else 1)


if __name__ == "__main__":
    main()
