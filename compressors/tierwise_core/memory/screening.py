"""What never enters memory: secrets, text too long to be a fact, and what has been forgotten."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import regex
from msgspec import structs

from tierwise_core.common import folding, format1
from tierwise_core.common.exact_json import printable
from tierwise_core.memory.facts import Fact, Refused
from tierwise_core.tiers.placeholders import MARK

LONGEST = {"subject": 80, "attribute": 40, "value": 300, "quote": 600}
_ATTRIBUTE = regex.compile(r"[\w\p{N}'-]+( [\w\p{N}'-]+){0,3}")  # this \w has vowel signs too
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
            # Keys with a vendor's prefix:
            r"\b(sk|rk|pk)[-_](?=[\w-]*[A-Z\d]|[\w-]*[a-z]{16})[\w-]{16,}",
            r"\b(gh[pousr]|github_pat|hf|npm)_\w{16,}",
            r"\b(xox[a-z]|glpat)-[\w-]{10,}",
            r"\b(AKIA|ASIA)[0-9A-Z]{16}",
            r"\bAIza[\w-]{30,}",
            # Other known forms:
            r"\beyJ[\w-]{8,}\.[\w-]{8,}\.",  # a JSON web token
            r"PRIVATE KEY-----",
            r"://[^\s/:@]+:[^\s/@]+@",  # a password in a URL
            r"\bBearer [\w.~+/=-]{16,}",
            r"\b\d{3}-\d{2}-\d{4}\b",  # a US social security number
            # A secret's name and then its value, as in "the password is …":
            rf"(?i:({_SECRET_NAME}|_token|_secret)[\"']?( (for|of|to) [^.:=\n]{{1,40}}?)? ?(=|:|is |was )"
            r"(?! ?(stored|kept|in|rotated|required|set|not|managed|wrong|expired|too)\b) ?\S)",
            r"(?i:\b(secret|pin|cvv)( code| number)?[\"']? ?(=|:|is |was ) ?(?=\S*\d)\S{3,})",
            # A long run of mixed letters and digits:
            r"(?<![\w/.-])(?=[\w+=]*[A-Z])(?=[\w+=]*[a-z])(?=([A-Za-z_+=]*\d){3})[\w+=]{32,}",
        ]
    )
)
# Format 1 took C and C++ for one word. Its hashes can't tell which was forgotten, so they still bar both.
_WORDS = {1: format1.words, 2: folding.words}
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
    format: Literal[1, 2]  # the one whose words were hashed


class Forgotten:
    """Recognises the facts that were forgotten on request, of which only keyed hashes remain."""

    def __init__(self, secret: bytes, tombstones: Iterable[Tombstone] = ()) -> None:
        self._secret = secret
        self._by_format: dict[int, list[Tombstone]] = {}
        for stone in tombstones:
            self._by_format.setdefault(stone.format, []).append(stone)

    def tombstone(self, fact: Fact) -> Tombstone:
        return Tombstone(
            subject=self._hash(folding.words(fact.key[0])),
            value=self._hash(folding.words(fact.value)),
            quote=self._hash(folding.words(fact.quote)),
            node=fact.source.node,
            format=2,
        )

    def is_in(self, text: str, node: bytes = b"") -> bool:
        """Tells whether a text has a forgotten quote, or a forgotten value beside its subject or in its source."""
        for format, stones in self._by_format.items():
            phrases = self._phrases_in(_WORDS[format](text), stones)
            for stone in stones:
                if stone.quote in phrases:
                    return True
                is_source = bool(node) and stone.node == node
                if stone.value in phrases and (is_source or stone.subject in phrases):
                    return True
        return False

    def _phrases_in(self, words: list[str], stones: Iterable[Tombstone]) -> set[PhraseHash]:
        """Hashes every run of words that is as long as some forgotten phrase."""
        sizes = set()
        for stone in stones:
            sizes |= {stone.subject.words, stone.value.words, stone.quote.words}
        sizes.discard(0)
        phrases = set()
        for size in sizes:
            for start in range(len(words) - size + 1):
                phrases.add(self._hash(words[start : start + size]))
        return phrases

    def _hash(self, phrase: list[str]) -> PhraseHash:
        digest = format1.phrase_hash(self._secret, phrase)
        return PhraseHash(len(phrase), digest)


def has_secret(text: str) -> bool:
    if _SECRET.search(text):
        return True
    return any(map(_passes_luhn, _CARD.findall(text)))


def screened(claim: Fact, forgotten: Forgotten) -> Fact:
    """Returns the claim with each field on one line. Raises Refused if it may not enter memory."""
    fields = {}
    for name, longest in LONGEST.items():
        text = _on_one_line(getattr(claim, name))
        if not text or len(text) > longest:
            raise Refused(f"the {name} must have 1 to {longest} characters")
        fields[name] = text
    claim = structs.replace(claim, **fields)
    whole = "\n".join(fields.values())
    if not _ATTRIBUTE.fullmatch(claim.attribute):
        raise Refused("the attribute must be one to four plain words, such as 'owner'")
    if has_secret(whole) or _is_named_as_secret(claim):
        raise Refused("it looks like a secret, and memory keeps none")
    if MARK.search(whole):
        raise Refused("it holds a tierwise mark")
    if claim.expires is not None and claim.expires < claim.true_from:
        raise Refused("it would end before it began")
    if claim.origin != "operator" and forgotten.is_in(whole, claim.source.node):
        raise Refused("it was forgotten on request")
    return claim


def _on_one_line(text: str) -> str:
    visible = _CONTROL.sub(" ", printable(text))
    return " ".join(visible.split())


def _is_named_as_secret(claim: Fact) -> bool:
    """Tells whether the attribute or the subject says that the value is a secret, whatever it looks like."""
    if _NAMES_SECRET.search(claim.attribute):
        return True
    if not _NAMES_SECRET.search(claim.subject):
        return False
    return claim.key[1] == "value" or bool(_CODE.fullmatch(claim.value))


def _passes_luhn(number: str) -> bool:
    """Tells whether the digits have the checksum of a payment card's number."""
    digits = filter(str.isdigit, reversed(number))
    total = 0
    for place, digit in enumerate(digits):
        value = int(digit)
        if place % 2:
            value = sum(divmod(2 * value, 10))
        total += value
    return total % 10 == 0
