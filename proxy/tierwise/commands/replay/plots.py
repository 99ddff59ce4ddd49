"""Lays out line plots: it turns series of values into the coordinates and ticks of an SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

# The edges of a plot's area, inside a view box of 460 by 262.
LEFT = 56
RIGHT = 440
TOP = 12
BOTTOM = 220

_FEWEST_STEPS = 5
_MOST_STEPS = 7

Points = Sequence[tuple[float, float]]
Format = Callable[[float], str]
Tick = tuple[float, str]  # a coordinate, and its label


class Plot(NamedTuple):
    title: str
    x_label: str
    lines: dict[str, str]  # each series' points, by its CSS class
    x_ticks: list[Tick]
    y_ticks: list[Tick]


class _Axis:
    """Maps values from zero up to a round number onto the coordinates from `start` to `end`."""

    def __init__(self, most: float, start: int, end: int) -> None:
        self._values = _round_numbers(most)
        self._start = start
        self._length = end - start

    def coordinate(self, value: float) -> float:
        offset = self._length * value / self._values[-1]
        return round(self._start + offset, 1)

    def ticks(self, label: Format) -> list[Tick]:
        return [(self.coordinate(value), label(value)) for value in self._values]


def plot(title: str, x_label: str, series: Mapping[str, Points], y_format: Format) -> Plot:
    """Lays out several series on the same axes, which both start at zero."""
    most_x: float = _FEWEST_STEPS
    most_y: float = 0
    for points in series.values():
        for x, y in points:
            most_x = max(most_x, x)
            most_y = max(most_y, y)

    across = _Axis(most_x, LEFT, RIGHT)
    up = _Axis(most_y or 1, BOTTOM, TOP)
    lines = {}
    for name, points in series.items():
        lines[name] = _polyline(points, across, up)
    return Plot(title, x_label, lines, across.ticks(short_count), up.ticks(y_format))


def short_count(value: float) -> str:
    """Writes 1,500 as 1.5k, and 2,000,000 as 2M."""
    if value >= 1e6:
        return f"{value / 1e6:g}M"
    if value >= 1e3:
        return f"{value / 1e3:g}k"
    return f"{value:g}"


def _polyline(points: Points, across: _Axis, up: _Axis) -> str:
    pairs = []
    for x, y in points:
        pairs.append(f"{across.coordinate(x)},{up.coordinate(y)}")
    return " ".join(pairs)


def _round_numbers(most: float) -> list[float]:
    """Returns evenly spaced round numbers, from zero to at least `most`."""
    exponent = math.floor(math.log10(most / _FEWEST_STEPS))
    for factor in (1, 2, 5, 10):
        step = factor * 10.0**exponent
        if step * _MOST_STEPS >= most:
            break
    steps = math.ceil(most / step)
    return [step * index for index in range(steps + 1)]
