"""Counts and tables, as the commands print them."""

from collections.abc import Sequence

_MOST_PADDING = 40  # a longer cell pushes its own row out, and not the whole column


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [min(_MOST_PADDING, max(map(len, column))) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
