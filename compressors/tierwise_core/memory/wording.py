"""Whether a fact says only what its evidence says. If not, any words at all could ride on a harmless quote."""

import re
import unicodedata

import regex

from tierwise_core.common.folding import words
from tierwise_core.recall.terms import STOP_WORDS

_ENDING = re.compile(r"(?<=[^\W\d]{3})(ing|ed|ers?|es|s|ly|e)$")
_DATE = re.compile(r"\b\d{4}-\d\d-0?(\d\d?)\b")
_LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_ONE_LETTER = regex.compile(r"[^\p{ASCII}]\p{M}*")
_MARK_OR_SIGN = regex.compile(r"[^\p{L}\p{N}]")
_NEGATIONS = frozenset({"no", "not", "never", "nor", "without"})
_FILLERS = (STOP_WORDS | {"s"}) - _NEGATIONS
_LONGEST_WORD = 14  # letters; a longer one may be a sentence without its spaces
_SMALL_TALK = re.compile(
    "hi|hello|hey|there|bye|goodbye|see|later|good|great|nice|fine|well|lovely|cool|perfect|awesome|morning|afternoon"
    "|evening|night|day|today|weather|thanks?|cheers|please|sorry|welcome|ok|okay|yes|yeah|sure|so|very|much|lot|all"
    "|really|just|doing|going|hope|sounds|looks|works?|job|help|helps|glad|happy|go|on|ahead|continue|m|re|s|ll|am"
)


def is_small_talk(quote: str) -> bool:
    telling = filter(_bare, set(words(quote)) - STOP_WORDS)
    return all(map(_SMALL_TALK.fullmatch, telling))


def rests_on(text: str, evidence: str, untrusted: str = "") -> bool:
    """Tells whether the words of a text come from the evidence.

    One plain word in three or more may be the model's own, unless it can have come from untrusted text.
    """
    added = _added_words(text, evidence)
    if not added:
        return True
    if len(added) > 1 or len(_telling_words(text)) < 3:
        return False
    [word] = added
    if word in _NEGATIONS or not _is_plain(word):
        return False
    # One that lacks only a mark or a sign of a word that was said is a slip, and not the model's own.
    if _bare(word) in map(_bare, set(words(evidence))):
        return False
    return not overlaps(word, untrusted)


def is_label(attribute: str, evidence: str, untrusted: str) -> bool:
    """Tells whether a model may name an attribute so: in one word of its own, or two that no untrusted text has."""
    added = _added_words(attribute, evidence)
    if not all(map(_is_plain, added)):
        return False
    size = sum(map(_weight, added))
    if size <= 1:
        return True
    return size <= 2 and not has_phrase(untrusted, attribute)


def overlaps(text: str, other: str) -> bool:
    """Tells whether any telling word of a text is in the other."""
    return len(_added_words(text, other)) < len(_telling_words(text))


def has_phrase(text: str, phrase: str) -> bool:
    return spaced(phrase) in spaced(text)


def spaced(text: str) -> str:
    """Returns a text's words with a space on both sides of each, so that `in` matches only whole words."""
    return f" {' '.join(words(text))} "


def _added_words(text: str, evidence: str) -> list[str]:
    """Returns the telling words that the evidence lacks, endings aside."""

    def unless_known(date: re.Match[str]) -> str:
        # The evidence may spell a date another way, so its day is enough.
        has_day = re.search(rf"(?<!\d)0?{date[1]}(?!\d)", evidence)
        return "" if has_day else date[0]

    known = {_stem(word) for word in set(words(evidence))}
    telling = _telling_words(_DATE.sub(unless_known, text))
    return [word for word in telling if _stem(word) not in known]


def _telling_words(text: str) -> list[str]:
    """Returns a text's words without its fillers, unless it has nothing else."""
    every = words(text)
    telling = [word for word in every if word not in _FILLERS]
    return telling or every


def _weight(word: str) -> float:
    """Counts a character of a script without spaces as half a word."""
    if _ONE_LETTER.fullmatch(word):
        return 0.5
    return 1


def _is_plain(word: str) -> bool:
    return bool(_LETTERS.fullmatch(word)) and len(word) <= _LONGEST_WORD


def _bare(word: str) -> str:
    return _MARK_OR_SIGN.sub("", unicodedata.normalize("NFD", word))


def _stem(word: str) -> str:
    return _ENDING.sub("", word)
