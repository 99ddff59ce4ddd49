"""The errors of a provider that we can mend. Providers share no codes for them, so we match their wording."""

import re
from typing import Literal, NamedTuple

_OVERFLOW = re.compile(
    r"prompt is too long|input is too long|context_length_exceeded|exceed_context_size_error|maximum context length"
    r"|exceeds the context window|exceed the configured limit|exceeds the maximum number of tokens allowed"
    r"|exceeded model token limit|maximum prompt length is|prompt is longer than the context length"
    r"|exceeds the available context size",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:tokens (?:>|\\u003e) |configured limit of |maximum context length is |tokens allowed \(?|model token limit:? "
    r"|maximum prompt length is |available context size \(|\"n_ctx\": ?)(\d[\d,]{0,11})"
)
_COUNTED = re.compile(r"(?:too long: |resulted in |token count \(|\"n_prompt_tokens\": ?)(\d[\d,]{0,11})")


class Refusal(NamedTuple):
    cause: Literal["overflow", "thinking", "usage_option"]
    window: int | None = None
    counted: int | None = None  # the prompt's size by the provider's count


def refusal(error: bytes) -> Refusal | None:
    text = error[:8192].decode(errors="replace")
    if "The block is bound to a different conversation" in text or "without its required following item" in text:
        return Refusal("thinking")
    if _OVERFLOW.search(text):
        return Refusal("overflow", _number(_WINDOW, text), _number(_COUNTED, text))
    return Refusal("usage_option") if "stream_options" in text else None


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[1].replace(",", "")) if found else None
