"""Tables and untrusted text, as the commands print them."""

from collections.abc import Sequence

_MOST_PADDING = 40  # a longer cell pushes its own row out, and not the whole column


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Returns a line for each row, with the cells padded so that the columns line up."""
    columns = zip(*rows, strict=True)
    widths = [_width(column) for column in columns]
    lines = []
    for row in rows:
        cells = map(str.ljust, row, widths)
        lines.append("  ".join(cells).rstrip())
    return lines


def _width(column: Sequence[str]) -> int:
    longest = max(len(cell) for cell in column)
    return min(longest, _MOST_PADDING)


def inert(text: str) -> str:
    """Spells out each character that can't be printed, so that none can steer the terminal."""
    shown = []
    for character in text:
        if character.isprintable():
            shown.append(character)
        else:
            shown.append(ascii(character).strip("'"))
    return "".join(shown)
