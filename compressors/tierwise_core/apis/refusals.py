"""Tells from a provider's error what it may have against a request.

Providers share no codes for that, so we match their wording. Gateways pass on the errors of other vendors, so the
wording of every API is looked for, whichever API the request was in.
"""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Literal, NamedTuple

from tierwise_core.apis import APIS
from tierwise_core.apis.caching import MARKER_FIELDS

Cause = Literal[
    "overflow",  # more tokens than the window holds
    "bytes",
    "pictures",
    "thinking",  # it is tied to a history that has changed
    "reasoning",  # a call lacks its thinking
    "markers",
    "usage_option",
    "unknown",  # the request is refused, in words that we don't know
    "fault",  # the server has failed, in words of its own, perhaps over the request
    "outage",  # the server has failed, and gives no hint that the request is why
]


class Refusal(NamedTuple):
    cause: Cause
    limit: int | None = None  # of tokens or of pictures, if the provider names it
    counted: int | None = None  # the prompt's size by the provider's count

    @property
    def is_named(self) -> bool:
        return self.cause in _CAUSES


def _any_of(*patterns: Iterable[str]) -> str:
    alternatives = "|".join(chain.from_iterable(patterns))
    return f"(?:{alternatives})"


_SEARCHED_BYTES = 8192
_SHORT_CHARS = 1500  # a longer error quotes the request, in which any words may stand
_NUMBER = r"(\d[\d,]{0,11})"
_SMALLEST_WINDOW = 256
_WORDINGS = [api.refusal_wording for api in APIS.values()]

_IN_STREAM = 200
_TOO_LARGE = 413
_SERVER_FAULTS = (_IN_STREAM, 500, 501)
_BAD_GATEWAY = 502  # some wrap the refusal that they got in it
_NOT_ABOUT_THE_BODY = (401, 402, 407, 408, 425, 429, 499)

# The first cause whose words are found is the one.
_CAUSES: dict[Cause, str] = {
    "thinking": _any_of(*(wording.thinking for wording in _WORDINGS)),
    "reasoning": r"(?:thinking|reasoning).{0,60}(?:must be passed back|is missing in)",
    "pictures": _any_of(
        [
            r"too (?:many|much) (?:images|pictures|media)",
            r"(?:at most|up to|more than|maximum of) \d+ (?:image|picture)",
            r"(?:number of|max(?:imum)?) (?:of )?(?:input )?images",
            "for many-image requests",  # Claude takes large pictures only while there are few
        ]
    ),
    "overflow": _any_of(*(wording.overflow for wording in _WORDINGS)),
    "bytes": _any_of(
        [
            r"(?:request|payload|body|entity)[ _](?:is )?too[ _]large",
            r"(?:request|payload|body) size (?:exceeds|limit)",
            r"total (?:image|file) size.{0,40}exceeds",
            r"too many (?:total )?(?:text )?bytes|max bytes to request body",
        ]
    ),
    "markers": _any_of(MARKER_FIELDS, ["cache ?point", "did not allow prompt caching"]),
    "usage_option": _any_of(*(wording.usage_option for wording in _WORDINGS)),
}
_BEFORE_WINDOW = _any_of(*(wording.before_window for wording in _WORDINGS))
_BEFORE_COUNT = _any_of(*(wording.before_count for wording in _WORDINGS))
_BEFORE_PICTURES = _any_of(["at most ", "up to ", "more than ", "maximum of ", r"maximum allowed.{0,200}? is "])
# Some of these come with a 400 or a 413, and speak of too many tokens.
_THROTTLED = _any_of(
    [r"rate.?limit", "throttl", "too many requests", r"per (?:minute|hour|day)", "please wait", "overloaded"],
    ["quota", "credit balance", "resource.exhausted", "at capacity"],
)
_MODELS_SLIP = "tool_use_failed|failed_generation"  # Groq's 400 for a broken call, which another try may not make
_OUTAGE = _any_of(
    ["internal (?:server )?error", "server had an error", "error occurred", '"api_error"', "something went wrong"],
    ["unavailable", "timed? ?out", "try again", "retry", "temporar", "connection"],
)


def refusal(status: int, error: bytes) -> Refusal | None:
    """Reads an error, whose status is 200 if it came inside a stream. None means that no other body would help."""
    is_refused = 400 <= status < 500 and status not in _NOT_ABOUT_THE_BODY
    if not is_refused and status not in (*_SERVER_FAULTS, _BAD_GATEWAY):
        return None
    text = error[:_SEARCHED_BYTES].decode(errors="replace")
    if len(text) <= _SHORT_CHARS and _says(_THROTTLED, text):
        return None
    for cause, words in _CAUSES.items():
        if _says(words, text):
            return _with_numbers(cause, text)

    if status == _BAD_GATEWAY:
        return None
    if _says(_MODELS_SLIP, text):
        return Refusal("fault")
    if is_refused:
        return Refusal("bytes" if status == _TOO_LARGE else "unknown")
    is_json = text.lstrip().startswith(("{", "["))
    return Refusal("fault" if is_json and not _says(_OUTAGE, text) else "outage")


def _says(words: str, text: str) -> bool:
    return re.search(words, text, re.IGNORECASE) is not None


def _with_numbers(cause: Cause, text: str) -> Refusal:
    if cause == "pictures":
        return Refusal(cause, _number_after(_BEFORE_PICTURES, text))
    if cause != "overflow":
        return Refusal(cause)
    window = _number_after(_BEFORE_WINDOW, text)
    if window is not None and window < _SMALLEST_WINDOW:  # such as the 128 of "128k"
        window = None
    return Refusal(cause, window, _number_after(_BEFORE_COUNT, text))


def _number_after(words: str, text: str) -> int | None:
    found = re.search(words + _NUMBER, text, re.IGNORECASE)
    if found is None:
        return None
    return int(found[1].replace(",", ""))
