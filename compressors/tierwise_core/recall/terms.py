"""Words as a keyword index needs them: for prose, identifiers, paths, and scripts that have no spaces."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_HAS_HUMP = re.compile(r"[a-z][A-Z][a-z]")
_WORD = re.compile(r"[^\W_]+")
_MOST_TERMS = 48
_SNIPPET_CHARS = 300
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


def indexed(text: str) -> str:
    """The text to index: camelCase also in its parts, and unspaced runs as overlapping pairs."""
    if _HAS_HUMP.search(text):
        parts = (_HUMP.sub(" ", word) for word in dict.fromkeys(text.split()) if _HAS_HUMP.search(word))
        text = "\n".join([text, *parts])
    return text if text.isascii() else _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} {run[0][-1]} ", text)


def terms(query: str) -> list[str]:
    """Each is one word, or the words of a path or an identifier in their order."""
    found: list[str] = []
    for run in _UNSPACED.findall(query):
        found += _pairs(run) or [run]
    for piece in _UNSPACED.sub(" ", query).split():
        words = _WORD.findall(piece)
        telling = [word for word in words if word.lower() not in STOP_WORDS]
        found += [" ".join(words), *telling] if len(telling) > 1 else telling
        found += [_HUMP.sub(" ", word) for word in words if _HAS_HUMP.search(word)]
    return list(dict.fromkeys(term.lower() for term in found))[:_MOST_TERMS]


def subjects(message: str) -> list[str]:
    """The terms that say what a message is about."""
    return [term for term in terms(message) if term not in _SMALL_TALK]


def names(message: str) -> set[str]:
    """The terms that are names, identifiers or paths."""
    return {" ".join(_WORD.findall(name)).lower() for name in _NAME.findall(message)}


def is_prefix(term: str) -> bool:
    """A lone character of an unspaced script is found as the start of a pair."""
    return len(term) == 1 and bool(_UNSPACED.match(term))


def passages(text: str, chars: int = 1500) -> Iterator[tuple[int, int]]:
    """Spans that cover a text, cut between lines or words where there are any."""
    start = 0
    while len(text) - start > chars:
        cuts = (text.rfind(gap, start + chars // 2, start + chars) for gap in ("\n", " "))
        end = next((cut + 1 for cut in cuts if cut > 0), start + chars)
        yield start, end
        start = end
    yield start, len(text)


def snippet(text: str, query: str) -> str:
    """The stretch of a passage that has the most of a query in it, on one line."""
    folded = _folded(text)
    stems = {_folded(query).strip(), *(_folded(term)[: max(4, len(term) - 3)] for term in terms(query))}
    places = [(found.start(), stem) for stem in stems for found in islice(re.finditer(re.escape(stem), folded), 12)]

    def coverage(place: tuple[int, str]) -> tuple[int, int]:
        near = {stem for at, stem in places if 0 <= at - place[0] < _SNIPPET_CHARS * 2 // 3}
        return sum(map(len, near)), -place[0]

    start = max(0, max(places, key=coverage, default=(0, ""))[0] - _SNIPPET_CHARS // 4)
    end = start + _SNIPPET_CHARS
    return f"{'…' if start else ''}{' '.join(text[start:end].split())}{'…' if end < len(text) else ''}"


def _folded(text: str) -> str:
    """Without case or accents, as the index has it, and with every character in its place."""
    return text.lower() if text.isascii() else "".join(map(_bare, text))


def _bare(character: str) -> str:
    """Hangul also decomposes, but not into accents."""
    return character if _UNSPACED.match(character) else unicodedata.normalize("NFD", character.lower())[0]


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
