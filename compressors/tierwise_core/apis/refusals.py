"""Recognises the errors of a provider that we can mend.

Providers share no codes for them, so we match their wording. Gateways pass on the errors of other vendors, so the
wording of every API is looked for, whichever API the request was in.
"""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Literal, NamedTuple

from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json


class Refusal(NamedTuple):
    cause: Literal["overflow", "thinking", "usage_option"]
    window: int | None = None
    counted: int | None = None  # the prompt's size by the provider's count


def _any_of(patterns_by_api: Iterable[tuple[str, ...]]) -> str:
    alternatives = "|".join(chain.from_iterable(patterns_by_api))
    return f"(?:{alternatives})"


_SEARCHED_BYTES = 8192
_DISPENSABLE_FIELDS = ("max_output_tokens", "stream_options")  # in a request of our own
_NUMBER = r"(\d[\d,]{0,11})"
_WORDINGS = [api.refusal_wording for api in APIS.values()]

_THINKING = _any_of(wording.thinking for wording in _WORDINGS)
_OVERFLOW = _any_of(wording.overflow for wording in _WORDINGS)
_BEFORE_WINDOW = _any_of(wording.before_window for wording in _WORDINGS)
_BEFORE_COUNT = _any_of(wording.before_count for wording in _WORDINGS)
_USAGE_OPTION = _any_of(wording.usage_option for wording in _WORDINGS)


def refusal(error: bytes) -> Refusal | None:
    """Returns the cause that an error's body names, or None if it is none that we can mend."""
    text = error[:_SEARCHED_BYTES].decode(errors="replace")
    if re.search(_THINKING, text):
        return Refusal("thinking")
    if re.search(_OVERFLOW, text, re.IGNORECASE):
        window = _number_after(_BEFORE_WINDOW, text)
        counted = _number_after(_BEFORE_COUNT, text)
        return Refusal("overflow", window, counted)
    if re.search(_USAGE_OPTION, text):
        return Refusal("usage_option")
    return None


def without_refused_fields(request: Json, error: bytes) -> Json:
    """Mends a request of our own. Servers differ on the output limit's name and on `stream_options`, and say so."""
    mended = {}
    for name, value in request.items():
        if name == "max_tokens" and b"max_completion_tokens" in error:
            mended["max_completion_tokens"] = value
        elif name not in _DISPENSABLE_FIELDS or name.encode() not in error:
            mended[name] = value
    return mended


def _number_after(words: str, text: str) -> int | None:
    found = re.search(words + _NUMBER, text)
    if found is None:
        return None
    return int(found[1].replace(",", ""))
