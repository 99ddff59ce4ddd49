"""Narrows what context_read returns to the lines that match a regular expression."""

import math
from collections.abc import Iterable, Iterator

import regex

from tierwise_core.recall.arguments import ToolError

_PATTERN_CHARS = 1000
_MOST_UNROLLED = 100_000  # items; compiling writes out each repeat, in about 300 bytes an item
_QUICK_SECONDS = 0.02  # for one text
_SLOW_SECONDS = 1.0
_MOST_SLOW = 3  # texts, beside one for each `_CHARS_PER_SLOW` that have been searched
_CHARS_PER_SLOW = 1_000_000
_AROUND_MATCH = 200  # characters of a long line
_REPEAT = regex.compile(r"(?P<group>\))?(?:\{(?P<least>[0-9]+)[,}]|\+)")
# Recursion takes memory without end, and a comment or the verbose flag could hide a repeat.
_UNBOUNDED = regex.compile(r"(?<!\\)(?:\\\\)*\(\?(?:R|[+-]?[0-9]|&|P[>&]|#|[\w-]*x)")
_TOO_SLOW = "'pattern' takes too long to match. Use a simpler one."


class Pattern:
    """One call's pattern. It may be slow on a few texts only, so that a long range doesn't multiply its time."""

    def __init__(self, pattern: str) -> None:
        self._compiled = _compile(pattern)
        self._slow_texts = 0
        self._chars = 0

    def matching_lines(self, texts: Iterable[str]) -> Iterator[str]:
        """Yields the numbered lines that match. The texts are one message's, and each begins a line."""
        number = 1
        for text in texts:
            yield from self._in_time(text, number)
            number += text.count("\n") + 1

    def _in_time(self, text: str, first_number: int) -> list[str]:
        self._chars += len(text)
        for seconds in (_QUICK_SECONDS, _SLOW_SECONDS):
            try:
                matches = self._compiled.finditer(text, timeout=seconds, concurrent=seconds == _SLOW_SECONDS)
                return _numbered(text, matches, first_number)
            except (TimeoutError, MemoryError):
                self._slow_texts += 1
            if self._slow_texts > _MOST_SLOW + self._chars // _CHARS_PER_SLOW:
                break
        raise ToolError(_TOO_SLOW)


def _compile(pattern: str) -> regex.Pattern[str]:
    """Compiles a pattern. One that is not a valid regular expression is taken as plain text."""
    if len(pattern) > _PATTERN_CHARS:
        raise ToolError(f"'pattern' may have {_PATTERN_CHARS} characters at most. Use a shorter one.")
    if _UNBOUNDED.search(pattern):
        raise ToolError("'pattern' can't have recursion, comments or the flag x. Use a simpler one.")
    if _unrolled_size(pattern) > _MOST_UNROLLED:
        raise ToolError("'pattern' repeats too much. Use smaller counts, or * for them.")
    try:
        return regex.compile(pattern, regex.IGNORECASE | regex.MULTILINE, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError):
        return regex.compile(regex.escape(pattern), regex.IGNORECASE, cache_pattern=False)


def _unrolled_size(pattern: str) -> int:
    """Returns no less than a pattern's size with its repeats written out, as if each group held all the rest."""
    size = len(pattern)
    factors = []
    for repeat in _REPEAT.finditer(pattern):
        least = int(repeat["least"] or 1)
        if repeat["group"]:
            factors.append(least + 1)
        else:
            size += least
    return size * math.prod(factors)


def _numbered(text: str, matches: Iterable[regex.Match[str]], number: int) -> list[str]:
    lines = []
    shown_to = -1  # the end of the stretch that was shown last
    for found in matches:
        if found.start() <= shown_to:
            continue
        number += text.count("\n", max(0, shown_to), found.start())
        start, end = _line_around(text, found)
        lines.append(f"{number}: {text[start:end]}")
        shown_to = end
    return lines


def _line_around(text: str, found: regex.Match[str]) -> tuple[int, int]:
    """Finds the bounds of the line in which a match starts. Of a long line, they hold only what is near the match."""
    earliest = max(0, found.start() - _AROUND_MATCH)
    latest = min(len(text), found.end() + _AROUND_MATCH)
    start = max(earliest, text.rfind("\n", earliest, found.start()) + 1)
    end = text.find("\n", found.start(), latest)
    return start, latest if end < 0 else end
