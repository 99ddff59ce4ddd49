"""Reads what a request's headers ask of us. A bad value is refused, since a guess might cost the caller money."""

import re
import unicodedata
from collections.abc import Mapping

from tierwise.common.errors import Rejected
from tierwise.common.scope import header_text
from tierwise.engine.request import Asked
from tierwise_core.common.policy import LABEL_RULE, SMALLEST_BUDGET, is_label

_LARGEST_BUDGET = 99_999_999
_DIGITS = re.compile(r"[0-9]{1,8}")
_LONGEST_QUOTE = 24  # characters; a longer value may be a key in the wrong header


def asked_in(headers: Mapping[str, str]) -> Asked:
    return Asked(_rewrites(headers), _budget(headers), _label(headers))


def _rewrites(headers: Mapping[str, str]) -> bool:
    name = "x-tierwise-rewrite"
    text = headers.get(name, "on").strip()
    if text.lower() not in ("on", "off"):
        raise _bad(name, "'on' or 'off'", text)
    return text.lower() == "on"


def _budget(headers: Mapping[str, str]) -> int | None:
    name = "x-tierwise-budget"
    if name not in headers:
        return None
    text = headers[name].strip()
    if not _DIGITS.fullmatch(text) or int(text) < SMALLEST_BUDGET:
        raise _bad(name, f"a number of tokens from {SMALLEST_BUDGET} to {_LARGEST_BUDGET}, in digits alone", text)
    return int(text)


def _label(headers: Mapping[str, str]) -> str | None:
    name = "x-tierwise-label"
    if name not in headers:
        return None
    text = unicodedata.normalize("NFC", header_text(headers[name]).strip())
    if not is_label(text):
        raise _bad(name, LABEL_RULE, text)
    return text


def _bad(name: str, rule: str, value: str) -> Rejected:
    quoted = repr(value) if len(value) <= _LONGEST_QUOTE else f"this value of {len(value)} characters"
    return Rejected(400, f"The header {name} must be {rule}, not {quoted}.")
