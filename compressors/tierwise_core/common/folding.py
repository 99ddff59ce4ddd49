"""Which spellings of a text are the same words.

Case, width, the composition of accents, and punctuation between words make no difference. Vowel signs, accents, a
number's sign and unit, and symbols do. Format 2 hashes forgotten phrases by `words`, so a change here is a new format.
"""

import re
import unicodedata

import regex

# NFKC would turn 10² into 102, and join lone Korean letters, so raised digits, fractions and those stay as they are.
_COMPATIBLE = re.compile("[^\xb2\xb3\xb9\xbc-\xbe\u2070-\u2079\u2150-\u215e\u3131-\u318e\u3260-\u327e\uffa0-\uffdc]+")
_JOINED_EMOJI = r"\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?\u200d(?=\p{Extended_Pictographic})"
_UNSEEN = regex.compile(rf"[\p{{Default_Ignorable_Code_Point}}\u0640](?<!{_JOINED_EMOJI})")
_PLAINER = {
    **dict.fromkeys("\u2018\u2019\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2010\u2012\u2013\u2212", "-"),
    "\u200b": " ",
    "i\u0307": "i",  # what case folding makes of a Turkish İ
}
_HAS_PLAINER = re.compile("|".join(_PLAINER))

_UNSPACED = r"[[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]&&[\p{L}\p{N}]]"  # Thai, Lao, Japanese and Chinese
_SPACED = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
# A number's bound, as in "< 5". The end of an arrow or a tag is none, nor is Markdown's mark for a quotation.
_BOUND = r"(?:[<>≤≥≠±~^≈]=?|!=)(?<![-=]>|<[a-z/][^<>]{0,40}>|\n>(?= )) ?(?=[-+]?\.?\d)"
_SIGN = rf"(?:\+|(?<!{_SPACED}|[-%])-)(?=\.?\d)"  # -5, but not GPT-5
_LEADING_DOT = r"""(?<![\w.)\]"'])\."""  # .5 and .env
_IN_NUMBER = r"(?<=\d)\.(?=\d)|(?<=(?<!\d)\d{1,3}),(?=\d)"
_BODY = rf"{_SPACED}(?:{_SPACED}++|\p{{M}}|{_IN_NUMBER})*+"
_SUFFIX = rf"\+\+|[+#](?!{_SPACED})|(?<=(?<!\w)[a-z]{{1,2}})-(?![\w>-])|(?<=\d) ?[%‰]"  # C++, C#, A- and 5%
_KINDS = (
    r"[a-z]++(?=[ ,\n])",  # the next kind's most usual case, for speed
    rf"(?:{_BOUND})?(?:{_SIGN})?(?:{_LEADING_DOT})?{_BODY}(?:{_SUFFIX})?",
    rf"{_UNSPACED}\p{{M}}*",
    rf"(?<!{_SPACED})-\p{{Sc}}",  # -$5
    r"(?<=\d)[,:/](?=\d)",
    r"[-=]>",
    r"(?=[[\p{Sm}\p{Sc}\p{So}#%]--[|]])\X",  # a symbol or an emoji
)
_WORD = regex.compile(rf"(?=\S)(?:{'|'.join(_KINDS)})", regex.VERSION1)
_PLAIN = re.compile(r"[a-z0-9 ]*")


def plain(text: str) -> str:
    """Returns a text with one spelling for each character that has several, and without those that can't be seen."""
    if text.isascii():
        return text
    text = _HAS_PLAINER.sub(lambda found: _PLAINER[found[0]], _composed(text))
    return _UNSEEN.sub("", text)


def normal(text: str) -> str:
    """Returns a text plain and in lower case. Each letter with its marks comes out as it would alone."""
    return plain(_composed(text).casefold())


def words(text: str) -> list[str]:
    """Returns a text's words and symbols in their normal form. In scripts without spaces, each letter is a word."""
    text = normal(text)
    if _PLAIN.fullmatch(text):
        return text.split()
    return [word.replace(" ", "") for word in _WORD.findall(text)]


def word_spans(normal_text: str) -> list[tuple[int, int]]:
    return [found.span() for found in _WORD.finditer(normal_text)]


def _composed(text: str) -> str:
    if text.isascii():
        return text
    return _COMPATIBLE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
