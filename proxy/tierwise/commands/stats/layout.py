"""Figures, sentences and tables that fit a terminal of 80 columns."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

WIDTH = 80
NOTHING = "-"

_GAP = "  "
_LEAST_FIRST_COLUMN = 12
_UNITS = {"B": 1e9, "M": 1e6, "k": 1e3}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def dollars(amount: float) -> str:
    """An amount under a cent gets more places, or a first trial would show nothing but zeros."""
    return f"${amount:,.4f}" if 0 < round(amount, 4) < 0.01 else f"${amount:,.2f}"


def tokens(count: float) -> str:
    for unit, size in _UNITS.items():
        if round(count / size, 3) >= 1:
            return f"{count / size:.1f}{unit}"
    return f"{count:.0f}"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:z.0%}"


def paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(filter(None, sentences)), WIDTH, break_on_hyphens=False)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligns the figures on the right. A name in the first column that leaves them no room gets a line of its own."""
    first, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    room = WIDTH - sum(widths) - len(_GAP) * len(widths)
    first = min(first, max(room, _LEAST_FIRST_COLUMN))
    lines = []
    for name, *figures in rows:
        if cell_len(name) > first:
            lines.append(name)
            name = ""
        lines.append(_GAP.join([set_cell_size(name, first), *map(str.rjust, figures, widths)]).rstrip())
    return "\n".join(lines)
