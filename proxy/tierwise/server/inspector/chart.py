"""The shapes of a conversation's chart. Each request is one unit wide, and each panel is 100 units high."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tierwise.server.inspector.figures import Sized

_LEAST_COLUMNS = 12  # so that one request is a bar, not a wall
_MOST_LABELS = 8


class Panel(NamedTuple):
    top: float  # the value at its upper edge
    areas: dict[str, str]  # SVG paths, back to front


class Chart(NamedTuple):
    columns: int
    label_every: int
    sizes: Panel
    tiers: Panel
    cached: Panel


def chart(requests: Sequence[Sized]) -> Chart:
    sizes = {"received": [each.received for each in requests], "sent": [each.planned for each in requests]}
    cached = [(each.request.cached or 0) / (each.request.sent or 1) for each in requests]
    # The oldest tiers lie lowest, so a stable prefix is a flat band.
    stacked, heights = {}, [0] * len(requests)
    for tier in sorted({tier for each in requests for tier in each.tiers}, reverse=True):
        stacked[tier] = heights = [
            below + each.tiers.get(tier, 0) for below, each in zip(heights, requests, strict=True)
        ]
    return Chart(
        max(_LEAST_COLUMNS, len(requests)),
        _round_up(len(requests) / _MOST_LABELS, (1, 2, 5, 10)),
        _panel(sizes),
        _panel(dict(reversed(stacked.items()))),
        Panel(1, {"cached": _area(cached, 1)}),
    )


def _panel(series: dict[str, list[int]]) -> Panel:
    highest = max((value for values in series.values() for value in values), default=0)
    top = _round_up(max(10, highest), (1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10))
    return Panel(top, {name: _area(values, top) for name, values in series.items()})


def _area(values: Sequence[float], top: float) -> str:
    return f"M0 100{''.join(f'V{100 - 100 * value / top:.1f}h1' for value in values)}V100z"


def _round_up(value: float, steps: Sequence[float]) -> int:
    power: int = 10 ** math.floor(math.log10(max(1, value)))
    return round(next(step * power for step in steps if step * power >= value))
