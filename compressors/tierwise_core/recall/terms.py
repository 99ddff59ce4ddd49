"""Splits texts and queries into search terms: prose, identifiers, paths, and scripts that have no spaces."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import regex

from tierwise_core.common import escapes, folding

_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_HAS_HUMP = re.compile(r"[a-z][A-Z][a-z]")
_WORD = regex.compile(r"[\p{L}\p{N}\p{Co}][\p{L}\p{N}\p{M}\p{Co}]*")
_SIGN_MARK = "\ue000"  # a private character, which the index takes for a letter
# The signs of C++, C#, 5%, -5, <5 and $5. Each branch begins with its sign, so that other text is skipped fast.
_SIGN = re.compile(
    r"\+(?<=\b[A-Za-z]\+)\+|#(?<=\b[A-Za-z]#)|%(?<=\d%)|\$(?=\d)"
    r"|\+(?<![\w+].)(?=\d)|-(?<![\w-].)(?=\d)|<(?<!\S.)(?=\d)|>(?<!\S.)(?=\d)"
)
_SYMBOL = regex.compile(r"[[\p{Sc}\p{Emoji_Presentation}\p{Extended_Pictographic}]--\p{ASCII}]", regex.VERSION1)
_MOST_TERMS = 48
_SNIPPET_CHARS = 300
_SNIPPET_LEAD = _SNIPPET_CHARS // 4  # shown before the first match
_SNIPPET_REACH = _SNIPPET_CHARS * 2 // 3  # matches this near to the first one count as shown with it
_PLACES_PER_STEM = 12
_SHORTEST_STEM = 4
_ENDING_CHARS = 3  # that are cut from a term, so that its other forms match too
_COMMON = """a about after again all also am an and any are as at be because been before being both but by can could d
did do does doing don for from had has have having he her here hers him his how i if in into is it its just ll m me
more most my no not of on once or other our out over re s she should so some such t than that the their them then there
these they this those to too up us ve very was we were what when where which while who whom why will with would you your
might ok okay yes yeah please thanks thank hi hey hello"""
STOP_WORDS = frozenset(_COMMON.split())
_FILLER = """awesome bye continue cool fine give go good got great help interesting know later let like make mention
mentioned nice now perfect remember remind right said say see sorry sound sounds sure talk talked tell think told"""
_SMALL_TALK = frozenset(_FILLER.split())
_NAME = re.compile(r"(?<=[\w,] )[A-Z][^\W_]+|\b[^\W_]+(?:[_/][^\W_]+)+")


class _Match(NamedTuple):
    start: int
    chars: int  # of the query, found there


def indexed(text: str) -> str:
    """Prepares a text for the index: camelCase also comes in its parts, and unspaced runs as overlapping pairs."""
    if "\\" in text:
        text = "\n".join([text, *_hidden_by_escapes(text)])
    if _HAS_HUMP.search(text):
        words = dict.fromkeys(text.split())
        text = "\n".join([text, *_split_camel_case(words)])
    text = _with_signs_spelled(folding.plain(text))
    if text.isascii():
        return text
    return _UNSPACED.sub(_spaced_pairs, text)


def _hidden_by_escapes(text: str) -> list[str]:
    """Returns the words that a text has only once JSON's escapes are undone, such as each line's first."""
    _, *inner = escapes.layers(text)
    known = set(_WORD.findall(text))
    words = dict.fromkeys(_WORD.findall("\n".join(inner)))
    return [word for word in words if word not in known]


def terms(query: str) -> list[str]:
    """Splits a query into terms. Each is one word, or the words of a path or an identifier in their order."""
    query = folding.plain(query)
    found: list[str] = []
    for run in _UNSPACED.findall(query):
        found += _pairs(run) or [run]
    spaced = _UNSPACED.sub(" ", query)
    for piece in spaced.split():
        words = _WORD.findall(piece)
        telling = [word for word in words if word.lower() not in STOP_WORDS]
        if len(telling) > 1:
            found.append(" ".join(words))
        signed = _WORD.findall(_with_signs_spelled(piece))
        if signed != words:
            found.append(" ".join(signed))
        found += telling
        found += _split_camel_case(words)
    distinct = dict.fromkeys(term.lower() for term in found)
    return list(distinct)[:_MOST_TERMS]


def subjects(message: str) -> list[str]:
    """Returns the terms that say what a message is about."""
    return [term for term in terms(message) if term not in _SMALL_TALK and _SIGN_MARK not in term]


def names(message: str) -> set[str]:
    """Returns the terms of a message that are names, identifiers or paths."""
    found = set()
    for name in _NAME.findall(message):
        words = _WORD.findall(name)
        found.add(" ".join(words).lower())
    return found


def is_prefix(term: str) -> bool:
    """Says whether a term is a lone character of an unspaced script, which the index has as the start of a pair."""
    return len(term) == 1 and bool(_UNSPACED.match(term))


def passages(text: str, chars: int = 1500) -> Iterator[tuple[int, int]]:
    """Yields spans of at most `chars` that cover a text, cut between lines or words where there are any."""
    start = 0
    while len(text) - start > chars:
        end = _last_gap(text, start + chars // 2, start + chars)
        yield start, end
        start = end
    yield start, len(text)


def _last_gap(text: str, earliest: int, latest: int) -> int:
    """Finds a place to cut: after the last line break, or else after the last space, or else at `latest`."""
    for gap in ("\n", " "):
        position = text.rfind(gap, earliest, latest)
        if position > 0:
            return position + 1
    return latest


def snippet(text: str, query: str) -> str:
    """Returns the stretch of a passage that has the most of a query in it, on one line."""
    matches = {layer: _best_match(layer, query) for layer in escapes.layers(text)}
    text = max(matches, key=lambda layer: matches[layer].chars)  # escapes stay, unless they hide what was asked for
    start = max(0, matches[text].start - _SNIPPET_LEAD)
    end = start + _SNIPPET_CHARS
    line = " ".join(text[start:end].split())
    if start > 0:
        line = "…" + line
    if end < len(text):
        line += "…"
    return line


def _best_match(text: str, query: str) -> _Match:
    """Finds the first match of a query that is closely followed by the most of that query."""
    folded = _folded(text)
    places: list[tuple[int, str]] = []
    for stem in _stems(query):
        matches = re.finditer(re.escape(stem), folded)
        for found in islice(matches, _PLACES_PER_STEM):
            places.append((found.start(), stem))

    def chars_matched(start: int) -> int:
        end = start + _SNIPPET_REACH
        near = {stem for position, stem in places if start <= position < end}
        return sum(map(len, near))

    starts = sorted(position for position, _ in places)
    best = max(starts, key=chars_matched, default=0)
    return _Match(best, chars_matched(best))


def _stems(query: str) -> set[str]:
    """Returns what to look for in a passage: the whole query, and each of its terms without its ending."""
    stems = {_folded(query).strip()}
    for term in terms(query):
        length = max(_SHORTEST_STEM, len(term) - _ENDING_CHARS)
        stems.add(_folded(term)[:length])
    return stems


def _folded(text: str) -> str:
    """Removes case and accents, as the index does, and keeps every character in its place."""
    if text.isascii():
        return text.lower()
    return "".join(map(_without_accent, text))


def _without_accent(character: str) -> str:
    if _UNSPACED.match(character):  # Hangul also decomposes, but not into accents
        return character
    return unicodedata.normalize("NFD", character.lower())[0]


def _split_camel_case(words: Iterable[str]) -> Iterator[str]:
    """Yields each of the words that is in camelCase, with spaces between its parts."""
    for word in words:
        if _HAS_HUMP.search(word):
            yield _HUMP.sub(" ", word)


def _with_signs_spelled(text: str) -> str:
    """Makes a word of each sign and emoji, which the index would drop, so that C++ ranks above C for its own name."""
    if not text.isascii():
        text = _SYMBOL.sub(_spelled, text)
    return _SIGN.sub(_spelled, text)


def _spelled(sign: "re.Match[str] | regex.Match[str]") -> str:
    return f" {_SIGN_MARK}{ord(sign[0][0])} "


def _spaced_pairs(found: re.Match[str]) -> str:
    """Spells an unspaced run as its pairs and its last character, so that each character starts a word."""
    run = found[0]
    pairs = " ".join(_pairs(run))
    return f" {pairs} {run[-1]} "


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]
