"""Whether a message holds some words, and where: in any case, inside other words, and under JSON's escapes."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tierwise.archive.text import plain
from tierwise_core.apis.api import Api
from tierwise_core.common import escapes

_EXCERPT_BEFORE = 60  # characters
_EXCERPT_AFTER = 120
_JSON = re.compile(r'(?:\[[^\n\]]*\]\s)?\s*[\[{][\s\[{]*"')  # perhaps after a label, such as a call's


def readings(api: Api, raw: bytes) -> Iterator[str]:
    """Yields each way to read a message, the easiest on the eye first."""
    parts = plain.parts(api, raw)
    exact = "\n".join(parts)
    readable = "\n".join(map(_decoded_if_json, parts))
    layers = escapes.layers(readable)
    yield next(layers)
    if exact != readable:
        yield exact
    yield from layers


def holds(api: Api, raw: bytes, words: Sequence[str]) -> bool:
    """Tells whether each word is in some reading of a message."""
    missing = {word.casefold() for word in words}
    for text in readings(api, raw):
        folded = text.casefold()
        missing = {word for word in missing if word not in folded}
        if not missing:
            return True
    return False


def best_reading(api: Api, raw: bytes, words: Sequence[str]) -> str:
    """Returns the first reading that has the most of the words."""

    def words_in(text: str) -> int:
        folded = text.casefold()
        return sum(word.casefold() in folded for word in words)

    return max(readings(api, raw), key=words_in)


def spans(text: str, words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each of the words in a text."""
    longest_first = sorted({word.casefold() for word in words if word}, key=len, reverse=True)
    if not longest_first:
        return
    folded = text.casefold()
    found = re.finditer("|".join(map(re.escape, longest_first)), folded)
    if len(folded) == len(text):
        yield from (match.span() for match in found)
        return

    ends = array("Q", accumulate(len(letter.casefold()) for letter in text))  # ß folds to two letters
    end = 0
    for match in found:
        start = max(end, bisect_right(ends, match.start()))
        end = bisect_right(ends, match.end() - 1) + 1
        yield start, end


def excerpt(text: str, words: Sequence[str]) -> str:
    """Returns the text around the first of the words. It keeps its lines, since each has a direction of its own."""
    middle, _ = next(spans(text, words), (0, 0))
    start = max(0, middle - _EXCERPT_BEFORE)
    end = middle + _EXCERPT_AFTER

    lines = [" ".join(line.split()) for line in text[start:end].splitlines()]
    shown = "\n".join(filter(None, lines))
    if start > 0:
        shown = f"…{shown}"
    if end < len(text):
        shown = f"{shown}…"
    return shown


def _decoded_if_json(part: str) -> str:
    return escapes.unescaped(part) if _JSON.match(part) else part
