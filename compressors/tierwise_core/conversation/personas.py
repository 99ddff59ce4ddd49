"""Tells people apart by their system text. The time of day is left out of it, since it changes for everyone."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tierwise_core.common import format2, transcript
from tierwise_core.common.exact_json import dumps, loads
from tierwise_core.conversation.history import History

_CLOCK = re.compile(r"\d(?:\d{3}-\d\d-\d\d[T ]\d)?\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?")
_NAME = re.compile(r"[^\W\d]+")
_NUMBER = re.compile(r"\d+")


class Words(NamedTuple):
    names: frozenset[str]
    numbers: frozenset[str]


def text_key(texts: Iterable[str]) -> bytes:
    """Returns a hash of system text that stays the same as the time of day in it changes."""
    return format2.system_text_key(_without_clock(texts))


def system_key(history: History) -> bytes:
    """Returns what stands for a request's system text, with any that the provider keeps for it."""
    named = [history.body.value(name) for name in history.api.stored_system_fields]
    return history.preamble.text_key + dumps(named, sort=True) if any(named) else history.preamble.text_key


def words(preamble: bytes) -> Words:
    """Returns the words in the JSON that `preamble_json` packs."""
    text = _without_clock(transcript.strings(loads(preamble)))
    return Words(frozenset(_NAME.findall(text)), frozenset(_NUMBER.findall(text)))


def _without_clock(texts: Iterable[str]) -> str:
    return _CLOCK.sub(" ", "\n".join(texts))
