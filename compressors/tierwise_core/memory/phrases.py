"""Finds phrases in a text, in any of their spellings, and tells where they stand in it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property

import regex

from tierwise_core.common import folding

Span = tuple[int, int]

_PIECE = regex.compile(r"\X")
# Korean, Arabic, Tamil and others join endings and particles to a name, which is still that name.
_JOINS_ON = regex.compile(r"(?!\p{Latin})\p{L}")
_IS_JOINED_ON = regex.compile(rf"(?<={_JOINS_ON.pattern}\p{{M}}*)")


class Phrases:
    def __init__(self, phrases: Iterable[str]) -> None:
        split = (folding.normal(phrase).split() for phrase in phrases)
        patterns = {r"\s+".join(map(re.escape, pieces)) for pieces in split if pieces}
        longest_first = sorted(patterns, key=lambda pattern: (-len(pattern), pattern))
        self._pattern = re.compile("|".join(longest_first) or "(?!)")

    def are_in(self, text: str) -> bool:
        return any(self._whole_matches(_Text(text)))

    def replaced(self, text: str, by: str) -> str:
        """Returns the text with each of the phrases replaced, but not the C of C++ or the 5 of 1.5."""
        searched = _Text(text)
        kept = []
        position = 0
        for span in self._whole_matches(searched):
            start, end = searched.in_original(span)
            kept.append(text[position:start])
            position = end
        return by.join([*kept, text[position:]])

    def spelling_in(self, text: str) -> str | None:
        """Returns a phrase as the text has it. One that is only there with a word cut in two gets the whole word."""
        searched = _Text(text)
        span = next(self._whole_matches(searched), None)
        if span is None:
            found = self._pattern.search(searched.normal)
            if not found:
                return None
            span = found.span()
        start, end = searched.in_original(searched.widened(span))
        return text[start:end]

    def _whole_matches(self, text: "_Text") -> Iterator[Span]:
        position = 0
        while found := self._pattern.search(text.normal, position):
            if text.is_whole(found.span()):
                yield found.span()
                position = found.end()
            else:
                position = found.start() + 1


class _Text:
    """A text in its normal form. Spans are of that form, and the costly parts wait for a first match."""

    def __init__(self, original: str) -> None:
        self._original = original
        self.normal = folding.normal(original)

    def widened(self, span: Span) -> Span:
        start, end = span
        return self._word_around(start)[0], self._word_around(end)[1]

    def is_whole(self, span: Span) -> bool:
        start, end = span
        word_start, word_end = self.widened(span)
        if word_start < start and not _IS_JOINED_ON.match(self.normal, start):
            return False
        return word_end == end or bool(_JOINS_ON.match(self.normal, end))

    def in_original(self, span: Span) -> Span:
        if self._original.isascii():
            return span
        normal_ends, original_ends = self._piece_ends
        first = bisect_right(normal_ends, span[0]) - 1
        last = min(bisect_left(normal_ends, span[1]), len(normal_ends) - 1)
        return original_ends[first], original_ends[last]

    def _word_around(self, position: int) -> Span:
        """Returns the word that a cut here would part, or else an empty span."""
        index = bisect_left(self._words, (position, position)) - 1
        if index >= 0 and position < self._words[index][1]:
            return self._words[index]
        return position, position

    @cached_property
    def _words(self) -> list[Span]:
        return folding.word_spans(self.normal)

    @cached_property
    def _piece_ends(self) -> tuple[list[int], list[int]]:
        """Where each letter with its marks ends, in the normal form and in the original."""
        normal_ends = [0]
        original_ends = [0]
        for piece in _PIECE.finditer(self._original):
            normal_ends.append(normal_ends[-1] + len(folding.normal(piece[0])))
            original_ends.append(piece.end())
        return normal_ends, original_ends
