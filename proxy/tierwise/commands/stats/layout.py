"""Sentences and tables that fit a terminal of 80 columns."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

WIDTH = 80

_GAP = "  "
_LEAST_FIRST_COLUMN = 12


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
