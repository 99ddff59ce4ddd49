"""The shapes of a conversation's chart. Each request is one unit wide, and each panel is 100 units high."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tierwise.server.inspector.figures import SizedRequest

_LEAST_COLUMNS = 12  # so that one request is a bar, not a wall
_MOST_LABELS = 8
_LEAST_TOP = 10  # tokens
# Round numbers are one of these times a power of ten.
_LABEL_STEPS = (1, 2, 5, 10)
_TOP_STEPS = (1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10)

_Series = dict[str, list[int]]  # for each name, the tokens in each request


class Panel(NamedTuple):
    top: float  # the value at its upper edge
    areas: dict[str, str]  # SVG paths, back to front


class Chart(NamedTuple):
    columns: int
    label_every: int
    sizes: Panel
    tiers: Panel
    cached: Panel


def chart(requests: Sequence[SizedRequest]) -> Chart:
    sizes = {
        "received": [sized.received for sized in requests],
        "sent": [sized.planned for sized in requests],
    }
    cached = [sized.cached_share for sized in requests]
    return Chart(
        columns=max(_LEAST_COLUMNS, len(requests)),
        label_every=_round_up(len(requests) / _MOST_LABELS, _LABEL_STEPS),
        sizes=_panel(sizes),
        tiers=_panel(_stacked(requests)),
        cached=Panel(1, {"cached": _area(cached, 1)}),
    )


def _stacked(requests: Sequence[SizedRequest]) -> _Series:
    """Returns each tier's upper edge, highest first. The oldest tiers lie lowest, so a stable prefix is a flat band."""
    tiers: set[str] = set()
    for sized in requests:
        tiers.update(sized.tiers)
    edges = {}
    for tier in sorted(tiers):
        edges[tier] = [_height(sized, tier) for sized in requests]
    return edges


def _height(sized: SizedRequest, top_tier: str) -> int:
    """Returns a request's tokens in one tier and all that lie under it."""
    height = 0
    for tier, tokens in sized.tiers.items():
        if tier >= top_tier:
            height += tokens
    return height


def _panel(series: _Series) -> Panel:
    highest = _LEAST_TOP
    for values in series.values():
        highest = max([highest, *values])
    top = _round_up(highest, _TOP_STEPS)
    areas = {}
    for name, values in series.items():
        areas[name] = _area(values, top)
    return Panel(top, areas)


def _area(values: Sequence[float], top: float) -> str:
    """Returns an SVG path round a row of bars, from the bottom left corner."""
    path = "M0 100"
    for value in values:
        y = 100 - 100 * value / top
        path += f"V{y:.1f}h1"
    return path + "V100z"


def _round_up(value: float, steps: Sequence[float]) -> int:
    """Returns the lowest round number that is at least `value`."""
    magnitude = math.log10(max(1, value))
    power: int = 10 ** math.floor(magnitude)
    candidates = [step * power for step in steps]
    return round(min(each for each in candidates if each >= value))
