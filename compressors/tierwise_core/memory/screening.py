"""What never enters memory: secrets, text too long to be a fact, and what has been forgotten."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from tierwise_core.common import format1
from tierwise_core.common.exact_json import printable
from tierwise_core.memory.facts import Fact, Refused
from tierwise_core.tiers.placeholders import MARK

LONGEST = {"subject": 80, "attribute": 40, "value": 300, "quote": 600}
_ATTRIBUTE = re.compile(r"[\w'-]+( [\w'-]+){0,3}")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
_SECRET_NAME = (
    r"pass(word|phrase|code|wd)|(client|app|webhook|signing|jwt)[ _-]secret"
    r"|(api|access|private|secret|signing)[ _-]?key|(access|auth|api|bearer)[ _-]?token"
)
_NAMES_SECRET = re.compile(rf"({_SECRET_NAME}|secret|\btoken|\bpin|\bcvv|\bssn|card number)s?$", re.IGNORECASE)
_CODE = re.compile(r"(?!\d{4}-\d\d-\d\d$)(?=\S*\d)\S{4,}")
_SECRET = re.compile(
    "|".join(
        [
            r"\b(sk|rk|pk)[-_](?=[\w-]*[A-Z\d]|[\w-]*[a-z]{16})[\w-]{16,}|\b(gh[pousr]|github_pat|hf|npm)_\w{16,}|\b(xox[a-z]|glpat)-[\w-]{10,}",
            r"\b(AKIA|ASIA)[0-9A-Z]{16}|\bAIza[\w-]{30,}|\beyJ[\w-]{8,}\.[\w-]{8,}\.|PRIVATE KEY-----",
            r"://[^\s/:@]+:[^\s/@]+@|\bBearer [\w.~+/=-]{16,}|\b\d{3}-\d{2}-\d{4}\b",
            rf"(?i:({_SECRET_NAME}|_token|_secret)[\"']?( (for|of|to) [^.:=\n]{{1,40}}?)? ?(=|:|is |was )"
            r"(?! ?(stored|kept|in|rotated|required|set|not|managed|wrong|expired|too)\b) ?\S)",
            r"(?i:\b(secret|pin|cvv)( code| number)?[\"']? ?(=|:|is |was ) ?(?=\S*\d)\S{3,})",
            r"(?<![\w/.-])(?=[\w+=]*[A-Z])(?=[\w+=]*[a-z])(?=([A-Za-z_+=]*\d){3})[\w+=]{32,}",
        ]
    )
)
_CARD = re.compile(r"(?<![\d.-])[3-6](?:[ -]?\d){14,15}(?!\d)")


class PhraseHash(NamedTuple):
    """A phrase that can be recognised, and not read."""

    words: int
    hash: bytes


class Tombstone(NamedTuple):
    subject: PhraseHash
    value: PhraseHash
    quote: PhraseHash
    node: bytes


class Forgotten:
    def __init__(self, secret: bytes, tombstones: Iterable[Tombstone] = ()) -> None:
        self._secret, self._tombstones = secret, list(tombstones)

    def tombstone(self, fact: Fact) -> Tombstone:
        subject, value, quote = (self._print(format1.words(text)) for text in (fact.key[0], fact.value, fact.quote))
        return Tombstone(subject, value, quote, fact.source.node)

    def is_in(self, text: str, node: bytes = b"") -> bool:
        """Whether a text has a forgotten quote, or a forgotten value beside its subject or in its source."""
        if not self._tombstones:
            return False
        found = format1.words(text)
        sizes = {phrase.words for stone in self._tombstones for phrase in (stone.subject, stone.value, stone.quote)}
        prints = {self._print(found[at : at + size]) for size in sizes - {0} for at in range(len(found) - size + 1)}
        return any(
            stone.quote in prints or (stone.value in prints and (stone.subject in prints or stone.node == node != b""))
            for stone in self._tombstones
        )

    def _print(self, phrase: list[str]) -> PhraseHash:
        return PhraseHash(len(phrase), format1.phrase_hash(self._secret, phrase))


def has_secret(text: str) -> bool:
    return bool(_SECRET.search(text)) or any(map(_passes_luhn, _CARD.findall(text)))


def screened(claim: Fact, forgotten: Forgotten) -> Fact:
    """The claim with each field on one line. Raises Refused."""
    fields = {name: " ".join(_CONTROL.sub(" ", printable(getattr(claim, name))).split()) for name in LONGEST}
    for name, text in fields.items():
        if not text or len(text) > LONGEST[name]:
            raise Refused(f"the {name} must have 1 to {LONGEST[name]} characters")
    claim, whole = structs.replace(claim, **fields), "\n".join(fields.values())
    if not _ATTRIBUTE.fullmatch(claim.attribute):
        raise Refused("the attribute must be one to four plain words, such as 'owner'")
    is_the_secret = _NAMES_SECRET.search(claim.subject) and (claim.key[1] == "value" or _CODE.fullmatch(claim.value))
    if has_secret(whole) or _NAMES_SECRET.search(claim.attribute) or is_the_secret:
        raise Refused("it looks like a secret, and memory keeps none")
    if MARK.search(whole):
        raise Refused("it holds a tierwise mark")
    if claim.expires is not None and claim.expires < claim.true_from:
        raise Refused("it would end before it began")
    if claim.origin != "operator" and forgotten.is_in(whole, claim.source.node):
        raise Refused("it was forgotten on request")
    return claim


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
