"""Guesses how many tokens a step takes at a tier, from its record alone. Rendering waits until its tier is settled."""

from collections.abc import Set

from tierwise_core.agents.actions import FILE_ROLES, Action
from tierwise_core.agents.claims import ERRORS_TOKENS, Key, keeps_call
from tierwise_core.agents.records import Record
from tierwise_core.agents.words import Kind
from tierwise_core.common.counting import CHARS_PER_TOKEN, FRAMING_TOKENS
from tierwise_core.tiers.ladder import LADDER, SUMMARY, paste_chars, shape_at

_STUB_TOKENS = 25
_LINE_TOKENS = 7  # of a line in a digest, besides its subject or its prose


def in_own_shape(record: Record, tier: int, kept: Set[Key]) -> int:
    """Guesses the size of a step that keeps its messages."""
    rung = shape_at(tier)
    tokens = FRAMING_TOKENS + record.said_tokens + record.opaque_tokens
    for kind, size in record.words.items():
        tokens += _words(kind, size, tier, kept)
    for action in record.actions:
        tokens += 2 * FRAMING_TOKENS
        tokens += _call(action, rung.argument_chars, kept)
        tokens += _result(action, rung.result_chars, kept)
    return tokens


def in_digest(record: Record, tier: int, kept: Set[Key] = frozenset()) -> int:
    """Guesses the size of a step's lines in a digest."""
    tokens = 0
    for action in record.actions:
        if ("written", action.id) in kept:
            tokens += action.written_tokens
    if tier == SUMMARY:
        return tokens
    tokens += _prose_lines(record, tier)
    return tokens + sum(map(_action_line, record.actions))


def _words(kind: Kind, size: int, tier: int, kept: Set[Key]) -> int:
    if kind == "typed" or (kind, "") in kept:
        return size
    if kind in ("aside", "media"):
        return min(size, _STUB_TOKENS)
    most = _tokens(paste_chars(tier))
    return min(size, most)


def _call(action: Action, chars: int, kept: Set[Key]) -> int:
    if keeps_call(kept, action.id):
        return action.call_tokens
    one_value = _tokens(chars) + _STUB_TOKENS
    return min(action.call_tokens, 2 * one_value)


def _result(action: Action, chars: int, kept: Set[Key]) -> int:
    if ("result", action.id) in kept:
        return action.result_tokens
    most = _STUB_TOKENS
    if ("errors", action.id) in kept:
        most = ERRORS_TOKENS
    elif action.role not in FILE_ROLES:
        most += _tokens(chars)
    if ("riders", action.id) in kept:
        most += action.rider_tokens
    return min(action.result_tokens, most)


def _prose_lines(record: Record, tier: int) -> int:
    unit = _tokens(LADDER[tier].prose_chars)
    tokens = 0
    if record.said_tokens:
        most = 3 * unit
        if record.is_answer:
            most = unit * 2 // 3
        tokens += _LINE_TOKENS + min(record.said_tokens, most)
    if record.words:
        most = 2 * unit + _STUB_TOKENS
        tokens += _LINE_TOKENS + min(record.typed_tokens, most)
    return tokens


def _action_line(action: Action) -> int:
    tokens = _tokens(len(action.subject))
    if action.paths:  # a path is written in full only once
        tokens //= 2
    if action.ending.failed:
        tokens += _STUB_TOKENS
    return _LINE_TOKENS + tokens


def _tokens(chars: int) -> int:
    return int(chars / CHARS_PER_TOKEN)
