"""Whether a fact says only what its evidence says. If not, any words at all could ride on a harmless quote."""

import re

from tierwise_core.memory.facts import words
from tierwise_core.recall.terms import STOP_WORDS

_ENDING = re.compile(r"(?<=[^\W\d]{3})(ing|ed|ers?|es|s|ly|e)$")
_DATE = re.compile(r"\b\d{4}-\d\d-0?(\d\d?)\b")
_NEGATIONS = frozenset({"no", "not", "never", "nor", "without"})
_FILLERS = (STOP_WORDS | {"s"}) - _NEGATIONS
_LONGEST_WORD = 14  # letters; a longer one may be a sentence without its spaces
_SMALL_TALK = re.compile(
    "hi|hello|hey|there|bye|goodbye|see|later|good|great|nice|fine|well|lovely|cool|perfect|awesome|morning|afternoon"
    "|evening|night|day|today|weather|thanks?|cheers|please|sorry|welcome|ok|okay|yes|yeah|sure|so|very|much|lot|all"
    "|really|just|doing|going|hope|sounds|looks|works?|job|help|helps|glad|happy|go|on|ahead|continue|m|re|s|ll|am"
)


def is_small_talk(quote: str) -> bool:
    return all(word in STOP_WORDS or _SMALL_TALK.fullmatch(word) for word in words(quote))


def foreign(text: str, evidence: str) -> list[str]:
    """The telling words that the evidence lacks, endings aside. A date may be spelled another way."""
    text = _DATE.sub(lambda date: "" if re.search(rf"(?<!\d)0?{date[1]}(?!\d)", evidence) else date[0], text)
    there = set(map(_stem, set(words(evidence))))
    return [word for word in _telling(text) if _stem(word) not in there]


def rests_on(text: str, evidence: str, untrusted: str = "") -> bool:
    """One plain word in three or more may be the model's own, unless it can have come from untrusted text."""
    added = foreign(text, evidence)
    if len(added) != 1:
        return not added
    return (
        len(_telling(text)) >= 3
        and _is_plain(added[0])
        and added[0] not in _NEGATIONS
        and not overlaps(added[0], untrusted)
    )


def is_label(attribute: str, evidence: str, untrusted: str) -> bool:
    """A model names attributes itself: in a word, or in two that no untrusted text has suggested."""
    added = foreign(attribute, evidence)
    size = sum(0.5 if len(word) == 1 and not word.isascii() else 1 for word in added)
    return all(map(_is_plain, added)) and (size <= 1 or (size <= 2 and not has_phrase(untrusted, attribute)))


def overlaps(text: str, other: str) -> bool:
    return len(foreign(text, other)) < len(_telling(text))


def has_phrase(text: str, phrase: str) -> bool:
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


def _telling(text: str) -> list[str]:
    return [word for word in words(text) if word not in _FILLERS] or words(text)


def _is_plain(word: str) -> bool:
    return word.isalpha() and len(word) <= _LONGEST_WORD


def _stem(word: str) -> str:
    return _ENDING.sub("", word)
