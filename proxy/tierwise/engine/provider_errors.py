"""A provider's error as it may be stored: its message alone, short, and with no credential."""

import re
from collections.abc import Iterable
from typing import Any

from tierwise.engine.request import Request
from tierwise_core.common.exact_json import BadJson, loads, printable
from tierwise_core.common.format2 import Failure

LONGEST_MESSAGE = 500  # characters
_MASK = "[redacted]"
_READ_CHARS = 4 * LONGEST_MESSAGE
_SHORTEST_SECRET = 4
_DEEPEST = 4
_HOLDERS = ("error", "message", "Message", "detail")
_NAMES = ("type", "status", "code")
# Providers quote a key in part too, and AWS quotes the session token of a request whose signature it refuses.
_LIKE_A_SECRET = re.compile(
    r"\b(?:sk-|gsk_|xai-|AIza|AKIA|ASIA|ABSK|ya29\.|eyJ)[\w*.+/=-]{6,}"
    r"|(?<=Bearer )[\w*.~+/=-]{12,}"
    r"|(?<![\w+/=-])(?=[\w+/=-]*\d)[\w+/=-]{40,}"
    r"|(?<=://)[^\s/@]+(?=@)",
    re.ASCII,
)


def failure_of(request: Request, status: int, error: bytes) -> Failure:
    """Describes an error. One with a status of success came inside a stream, or in the place of an answer."""
    secrets = request.proxied.secrets() if request.proxied else ()
    return Failure("refused" if status >= 400 else "in_answer", status, _message(error, secrets))


def _message(error: bytes, secrets: Iterable[str]) -> str:
    """`secrets` are masked before the text is cut, so that no start of one is left."""
    try:
        text = _said(loads(error), _DEEPEST)
    except BadJson:
        text = ""
    text = text or error.decode(errors="replace")
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _MASK)
    text = _LIKE_A_SECRET.sub(_MASK, text[:_READ_CHARS])
    return shortened(text, LONGEST_MESSAGE)


def shortened(text: str, chars: int) -> str:
    text = printable(text[: chars + 1])
    return text if len(text) <= chars else text[: chars - 1] + "…"


def _said(error: Any, depth: int) -> str:
    """Finds the message in any API's error, and puts the error's name before it."""
    if isinstance(error, str):
        return error
    if isinstance(error, list) and error and depth:  # Gemini's streams
        return _said(error[0], depth - 1)
    if not isinstance(error, dict) or not depth:
        return ""
    inner = next(filter(None, map(error.get, _HOLDERS)), None)
    if not isinstance(inner, str):
        return _said(inner, depth - 1)
    names = [name for name in map(error.get, _NAMES) if isinstance(name, str) and name not in ("", "error")]
    return ": ".join([*names[:1], inner])
